"""What a shot records: the labels, and the calls that end the entry point."""

import re
from collections.abc import Iterable
from urllib.parse import quote

LABELING_SCHEMA = "barejax.path"
# Until the program is one function, an output is a call of a function that has this prefix.
PLACEHOLDER = "barejax.output."
# The entry point has these lines where the outputs get their slots, and where they are recorded.
SLOTS, RECORDS = "call void @barejax.slots()", "call void @barejax.records()"

_OUTPUT = re.compile(
    rf'call void @"{re.escape(PLACEHOLDER)}(?P<kind>\w+):(?P<label>(?P<number>\d+):[^"]*)"'
    r"\((?P<type>\w+) (?P<value>.*)\)"
)


def describe(kind: str, number: int, path: Iterable[str]) -> str:
    """The kind of a record and then its label, as in "bool:2:/key/0".

    The keys are the user's, and a label may hold only printable ASCII other than `"`.
    """
    keys = (quote(key, safe="", errors="surrogatepass") for key in path)
    return f"{kind}:{number}:/{'/'.join(keys)}"


def recorded_last(text: str) -> str:
    """Moves the outputs to where nothing can fail or be computed any more.

    Each goes through a slot on the stack, so that LLVM finds the way there for its value.
    """
    slots, loads, records, labels, declarations = [], [], [], [], {}
    for output in sorted(_OUTPUT.finditer(text), key=lambda output: int(output["number"])):
        kind, label, number, type_ = output.group("kind", "label", "number", "type")
        function = f"void @__quantum__rt__{kind}_record_output"
        slots.append(f"%slot.{number} = alloca {type_}")
        loads.append(f"%output.{number} = load {type_}, ptr %slot.{number}")
        records.append(f"call {function}({type_} %output.{number}, ptr @label.{number})")
        labels.append(f'@label.{number} = internal constant [{len(label) + 1} x i8] c"{label}\\00"')
        declarations[kind] = f"declare {function}({type_}, ptr)"
    text = _OUTPUT.sub(r"store \g<type> \g<value>, ptr %slot.\g<number>", text)
    text = text.replace(SLOTS, "\n".join(slots)).replace(RECORDS, "\n".join(loads + records))
    return "\n".join([*labels, text, *declarations.values()])
