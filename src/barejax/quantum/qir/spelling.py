"""Rewrites the text of LLVM IR into what QIR back ends read."""

import re

# Back ends embed older versions of LLVM, or follow the profile, and know none of these hints.
_HINTS = re.compile(
    r" (?:nuw|nsw|nusw|nneg|exact|disjoint|samesign|noundef|noalias|nonnull|readonly|writeonly|tail"
    r"|fast|contract|reassoc|nnan|ninf|nsz|arcp|afn|local_unnamed_addr"
    r"|(?:range|captures|initializes)\((?:[^()]|\([^()]*\))*\)|#\d+)(?=[\s,)]|$)"
    r"|, ![\w.]+ !\d+| +; preds = .*"
)
_NOT_PORTABLE = ("attributes ", "!", "target ", "; ", "source_filename")
_ADVICE = re.compile(r"(?:declare| +(?:tail )?call) void @llvm\.(?:lifetime|assume)\b")

_FLOAT = "(half|float|double)"
_SUBSTITUTES = {
    rf"= uitofp i1 (\S+) to {_FLOAT}$": r"= select i1 \1, \2 1.0, \2 0.0",
    rf"= sitofp i1 (\S+) to {_FLOAT}$": r"= select i1 \1, \2 -1.0, \2 0.0",
    rf"= select (i1 \S+, {_FLOAT} .*)": r"= call \2 @barejax.qir.select.\2(\1)",
    rf"= fneg {_FLOAT} ": r"= fsub \1 -0.0, ",
    r"= freeze (\w+) (.*)": r"= call \1 @barejax.qir.freeze.\1(\1 \2)",
    rf"= call {_FLOAT} @llvm\.fabs\.\w+": r"= call \1 @barejax.qir.fabs.\1",
    r"= call (i\d+) @llvm\.([su]min|[su]max|abs|expect)\.\1": r"= call \1 @barejax.qir.\2.\1",
}
_EXTREME = "(T %a, T %b) {\n%c = icmp ORDER T %a, %b\n%r = select i1 %c, T %a, T %b\nret T %r\n}"
_ORDERS = {"smin": "slt", "smax": "sgt", "umin": "ult", "umax": "ugt"}
# The parameters and the body of each function that the substitutes call, for the type T.
_HELPERS = {
    **{name: _EXTREME.replace("ORDER", order) for name, order in _ORDERS.items()},
    "select": """(i1 %c, T %a, T %b) {
        br i1 %c, label %first, label %second
        first: ret T %a
        second: ret T %b
    }""",
    "abs": """(T %a, i1 %unused) {
        %negative = icmp slt T %a, 0
        %negated = sub T 0, %a
        %r = select i1 %negative, T %negated, T %a
        ret T %r
    }""",
    "fabs": """(T %a) {
        %positive = fcmp ogt T %a, 0.0
        br i1 %positive, label %keep, label %negate
        keep: ret T %a
        negate: %negated = fsub T 0.0, %a
        ret T %negated
    }""",
    "freeze": "(T %a) { ret T %a }",
    "expect": "(T %a, T %likely) { ret T %a }",
}


def without_hints(text: str) -> str:
    """Without attributes, metadata and whatever else only informs the optimiser."""
    kept = (
        line if line.startswith("@") else _HINTS.sub("", line)
        for line in text.splitlines()
        if not line.startswith(_NOT_PORTABLE) and not _ADVICE.match(line)
    )
    return "\n".join(kept).strip() + "\n"


def with_profile_instructions(text: str) -> str:
    """Replaces the instructions that the profile lacks but can express, some by calls to inline.

    LLVM's optimiser would bring them back, so this comes after it.
    """

    def substituted(line: re.Match[str]) -> str:
        instruction = line[0]
        for pattern, substitute in _SUBSTITUTES.items():
            instruction = re.sub(pattern, substitute, instruction)
        return instruction

    text = re.sub(r"(?m)^  %.*", substituted, text)
    helpers = sorted(set(re.findall(r"@barejax\.qir\.(\w+)\.(\w+)", text)))
    return text + "".join(
        f"define {type_} @barejax.qir.{name}.{type_}{_HELPERS[name].replace('T', type_)}\n"
        for name, type_ in helpers
    )
