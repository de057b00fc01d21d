"""Random NumPy programs that update arrays in place, through views that overlap.

NumPy is the type checker: a statement stays if the program still runs on every input.
"""

import random

import numpy as np
from random_programs import oracles, sizes
from random_programs.programs import Program, indented

HEADER = "import numpy as np\n\n\n"
DTYPES = ("int64", "int64", "int32", "float64", "float32", "int8", "int16", "uint8")
LAYOUTS = ("nm", "nm", "mn", "n", "m")  # Of the arguments a, b, c, u and v.
SIGNATURE = "def program(a, b, c, u, v, k):"

# The subscripts of one family select equally many items of an axis, whatever its size.
_FAMILIES = (
    (":", ":", "::-1"),
    ("1:", ":-1", ":0:-1", "-2::-1"),
    ("2:", "1:-1", ":-2", "-2:0:-1"),
    ("::2", "::-2"),
    ("1::2", ":-1:2", "-2::-2"),
    ("2::3", "1:-1:3", ":-2:3"),
    (":2", "-2:", "1:3"),
    ("0", "-1", "1", "{i} % 2"),
    ("{i}", "-1 - {i}", "{i} - 1"),
    (":{i}", "1:{i} + 1", "-1:-1 - {i}:-1"),
    ("{i} + 1:", "{i}:-1", ":-1 - {i}", ":{i}:-1"),
    ("{i}::2", "-1 - {i}::-2"),
)
_WEIGHTS = (6, 3, 2, 1, 1, 1, 1, 2, 4, 2, 2, 1)
_TRIES = 12


def arguments(generator, items, symbolic, least=4):
    """Three inputs, and the specs for them. Only symbolic sizes differ between inputs."""
    dtype, draw = generator.choice(DTYPES), np.random.default_rng(generator.getrandbits(32))
    size = dict(zip("nm", sizes.shape(generator, 2, items, least)))
    names = {"n": "n", "m": generator.choice("m_")}
    if generator.random() < 0.3:
        size["n"] = size["m"] = min(max(size.values()), int(items**0.5) + 1)
        names["m"] = "n"
    inputs = []
    for _ in range(3):
        shapes = ([size[letter] for letter in layout] for layout in LAYOUTS)
        arrays = [draw.integers(-6, 7, shape).astype(dtype) for shape in shapes]
        inputs.append((*arrays, generator.randint(0, least - 1)))
        if symbolic:
            new = {name: sizes.size(generator, least, size[name] + 5) for name in "nm"}
            size = {letter: new.get(names[letter], size[letter]) for letter in "nm"}
    specs = [", ".join(names[letter] for letter in layout) for layout in LAYOUTS]
    return inputs, (*specs, None) if symbolic else None


def generate(seed, symbolic=False, most_items=np.inf):
    generator = random.Random(f"updates {seed}")
    items = min(sizes.scale(generator), most_items)
    inputs, specs = arguments(generator, items, symbolic)
    source = Writer(generator, inputs).program()
    return as_program(seed, source, inputs, specs)


def as_program(seed, source, inputs, specs):
    return Program(seed, source, inputs, may_copy=True, oracle="numpy", shapes=specs, header=HEADER)


class Writer:
    def __init__(self, generator, inputs):
        self.random, self.inputs, self.lines = generator, inputs, []
        self.arrays = dict(zip("abcuv", LAYOUTS))  # With a letter for the size of each axis.
        self.counters, self.serial = ["k"], 0
        self.is_large = inputs[0][0].size > 20_000

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def source(self, lines):
        made = [name for name in self.arrays if name[1:]]
        body = ["total = a.dtype.type(0)", *lines, f"return {', '.join(['total', *made])},"]
        return HEADER + "\n".join([SIGNATURE, *indented(body)]) + "\n"

    def program(self):
        for _ in range(self.random.randint(1, 3)):
            self.extend(0)
        return self.source(self.lines)

    def extend(self, depth):
        """Adds a statement at the end of the innermost open block."""
        for _ in range(_TRIES):
            if depth < 2 and self.chance(0.3):
                return self.block(depth)
            arrays = dict(self.arrays)
            kinds = [*[self.assign] * 4, *[self.augment] * 3, self.ufunc, self.masked, self.fancy]
            kinds += [self.method, self.swap, self.accumulate, *[self.name] * 2 * (depth == 0)]
            lines = [*self.lines, *("    " * depth + line for line in self.pick(*kinds)())]
            # A statement that never runs could be any nonsense.
            is_run = not oracles.is_exact(
                self.source([*lines, "    " * depth + "1 / 0"]), self.inputs
            )
            if is_run and oracles.is_exact(self.source(lines), self.inputs):
                self.lines = lines
                return None
            self.arrays = arrays
        self.lines.append("    " * depth + "pass")
        return None

    def block(self, depth):
        counter, size = "ij"[depth], "min(a.shape)" if self.chance(0.5) else "len(u)"
        is_short = self.is_large or len(self.counters) > 1
        ranges = ["3", "k", "1, k + 1", "3, 0, -1"]
        ranges += [size, f"{size} - 1", f"1, {size}", f"{size} - 2, -1, -2"] * (not is_short)
        is_loop = self.chance(0.7)
        test = self.pick(f"{self.counters[-1]} % 2 == 0", "a[1, 2] > 0", "u[-1] < v[0]")
        head = f"for {counter} in range({self.pick(*ranges)}):" if is_loop else f"if {test}:"
        self.lines.append("    " * depth + head)
        self.counters += [counter] * is_loop
        for _ in range(self.pick(1, 1, 2)):
            self.extend(depth + 1)
        if is_loop:
            self.counters.pop()
        elif self.chance(0.4):
            self.lines.append("    " * depth + "else:")
            self.extend(depth + 1)

    # A pattern has an entry for each axis of an array: its size's letter, and a family.

    def pattern(self, layout=None):
        layout = layout or self.arrays[self.pick(*self.arrays)]
        families = self.random.choices(_FAMILIES, _WEIGHTS, k=len(layout))
        counter = self.pick(*self.counters, self.counters[-1])
        return [
            (letter, [text.format(i=counter) for text in family])
            for letter, family in zip(layout, families)
        ]

    def view(self, pattern):
        """A view of some array, with the shape that `pattern` selects."""
        kept = [(letter, family) for letter, family in pattern if ":" in family[0]]
        picks = next((family for _, family in pattern if ":" not in family[0]), ["0", "-1"])
        letters, options = "".join(letter for letter, _ in kept), []
        for name, layout in self.arrays.items():
            for text, own in ((name, layout), (f"{name}.T", layout[::-1]))[: len(layout)]:
                if own == letters:
                    options += [(text, [family for _, family in kept])] * (1 + (text == name))
                elif text == name and len(letters) < len(own) and set(letters) <= set(own):
                    options.append((text, [dict(kept).get(letter, picks) for letter in own]))
        text, families = self.pick(*options)
        return f"{text}[{', '.join(self.pick(*family) for family in families)}]"

    def operand(self, pattern):
        kept = [entry for entry in pattern if ":" in entry[1][0]]
        if len(kept) == 2 and self.chance(0.2):
            return self.pick(f"{self.view(kept[:1])}[:, None]", self.view(kept[1:]))
        return self.pick("2", "total", self.view([])) if self.chance(0.15) else self.view(pattern)

    def expression(self, pattern, depth=2):
        x = self.view(pattern)
        if depth == 0 or self.chance(0.35):
            return x
        x, y = self.expression(pattern, depth - 1), self.operand(pattern)
        axis, kept = self.pick(0, -1), [entry for entry in pattern if ":" in entry[1][0]]
        summed, product = self.pattern(self.pick("n", "m")), x
        if summed[0][0] not in dict(kept):
            product = f"{self.view(kept[:1] + summed)} @ {self.view(summed + kept[1:])}"
        return self.pick(
            *(f"({x} + {y})", f"({x} - {y})", f"({y} - {x})", f"({x} * {y} % 11)", f"({x} % 7)"),
            *(f"np.maximum({x}, {y})", f"np.where({x} > {y}, {y}, {self.operand(pattern)})"),
            *(f"np.roll({x}, {self.pick(1, -2, 'k')}, {axis})", f"np.flip({x})", f"{x}.copy()"),
            *(f"np.cumsum({x}, {axis})", f"({x} - {x}.sum({axis}, keepdims=True))"),
            *[f"(({product}) % 13)"] * 2,
        )

    def assign(self):
        pattern = self.pattern()
        value = self.operand(pattern) if self.chance(0.3) else self.expression(pattern)
        return [f"{self.view(pattern)} = {value}"]

    def augment(self):
        pattern, operator = self.pattern(), self.pick("+", "+", "-", "*", "^", "//")
        target = self.pick(*[self.view(pattern)] * 4, self.pick(*self.arrays))
        return [f"{target} {operator}= {self.expression(pattern, 1) if operator != '//' else 3}"]

    def ufunc(self):
        pattern = self.pattern()
        out, x, y = self.view(pattern), self.view(pattern), self.operand(pattern)
        where = self.pick("", "", f", where={self.view(pattern)} > 0")
        name = self.pick("add", "subtract", "maximum", "multiply")
        calls = [f"np.{name}({x}, {y}, out={out}{where})"] * 2
        calls += [f"np.copyto({out}, {y}{where})", f"np.clip({x}, 1, 4, out={out})"]
        return [self.pick(*calls, f"np.cumsum({x}, {self.pick(0, -1)}, out={out})")]

    def masked(self):
        pattern = self.pattern()
        target, other = self.view(pattern), self.view(pattern)
        mask = f"{self.pick(target, self.view(pattern))} {self.pick('> 1', '% 2 == 0', '< -99')}"
        value = self.pick("3", f"{other}[mask]", f"{target}[mask] + 1", f"{other}[mask][::-1]")
        return [f"mask = {mask}", f"{target}[mask] {self.pick('=', '=', '+=')} {value}"]

    def fancy(self):
        """Indices repeat. NumPy then keeps the last value, and `+=` counts once."""
        pattern = self.pattern()
        target, other = self.view(pattern), self.view(pattern)
        line = f"np.arange({self.pick(f'len({target})', 5)}) * {self.pick(1, 2, 3, -1)} + k"
        places = self.pick(f"({line}) % len({target})", "np.array([1, 0, -1, 1])")
        value = self.pick(
            "2", f"{other}[places]", f"{other}[places[::-1]]", f"{other}[: len(places)]"
        )
        store = f"{target}[places] {self.pick('=', '+=')} {value}"
        return [
            f"places = {places}",
            self.pick(store, store, f"np.add.at({target}, places, {value})"),
        ]

    def method(self):
        target, square = self.view(self.pattern()), self.view(self.pattern("nm"))
        flat = f"{self.pick(*'abc')}.{self.pick('reshape(-1)', 'ravel()', 'flat')}"
        family, other = self.pick(*_FAMILIES[:7]), self.pick(*"abc")
        shifted = f"{flat}[{self.pick(*family)}] = {other}.ravel()[{self.pick(*family)}]"
        shifted += ".copy()" * flat.endswith("flat")  # NumPy takes no care of that overlap.
        methods = f"{target}.fill(1)", f"{target}.sort({self.pick(0, -1)})"
        functions = f"np.fill_diagonal({square}, 5)", f"np.flip({target})[1:] += 1"
        return [self.pick(*methods, *functions, shifted, shifted)]

    def swap(self):
        pattern = self.pattern()
        x, y, copy = self.view(pattern), self.view(pattern), self.pick("", ".copy()")
        return [f"{x}, {y} = {y}{copy}, {x}{copy}"]

    def accumulate(self):
        value = f"{self.expression(self.pattern(), 1)}.{self.pick('sum', 'sum', 'max')}()"
        return [f"total = (total + {value} % 7).astype(a.dtype)"]

    def name(self):
        """A new array, or a view that shows later stores."""
        source, self.serial = self.pick(*self.arrays), self.serial + 1
        layout, whole = self.arrays[source], [(x, _FAMILIES[0]) for x in self.arrays[source]]
        forms = self.view(whole), self.expression(whole), f"np.zeros_like({source})"
        self.arrays[f"t{self.serial}"] = layout
        return [f"t{self.serial} = {self.pick(*forms)}"]
