"""Random expressions whose values cannot depend on how they are compiled.

Each carries a bound on its size and on its binary places, and an operation is used only where its
result is exact in 64 bits. So nothing overflows, and neither a fused multiply-add nor a reordered
sum can flip a comparison. Indices are reduced into range, and divisors are kept from zero.
"""

from dataclasses import dataclass, field

BOUND = 2**16  # Of a variable. An assignment may add STEP, and EXACT leaves room for 2**14 of them.
STEP = 64
PLACES = 3  # Binary places of a float variable.
EXACT = 2**42


@dataclass(frozen=True)
class Value:
    text: str
    bound: float = BOUND
    places: int = 0

    def __str__(self):
        return self.text


@dataclass
class Scope:
    """The places that code may use, as source text, by kind."""

    ints: list = field(default_factory=list)
    floats: list = field(default_factory=list)
    bools: list = field(default_factory=list)
    arrays: list = field(default_factory=list)
    read_only: set = field(default_factory=set)
    rebindable: set = field(default_factory=set)  # Arrays that have no other name.
    grids: list = field(default_factory=list)
    inexact: list = field(default_factory=list)  # Floats that never reach a comparison.
    calls: list = field(default_factory=list)  # Templates of calls with side effects.
    result: str = "{float}"  # The template of what `return` gives.


def either(template, *parts):
    """A value that is no larger and no finer than the largest and finest of `parts`."""
    bound, places = max(p.bound for p in parts), max(p.places for p in parts)
    return Value(template.format(*parts), bound, places)


class Expressions:
    """Python, NumPy and JAX agree on each of these. They do not on `True + True`, say."""

    def __init__(self, random, length):
        self.random = random
        self.length = length
        self.scope = Scope()

    def pick(self, *options):
        return self.random.choice(options)

    def one_of(self, *makers):
        return self.random.choice(makers)()

    def chance(self, probability):
        return self.random.random() < probability

    def module(self):
        return self.pick("np", "jnp")

    def arithmetic(self, left, right):
        symbol = self.pick("+", "-", "*")
        product = Value(f"({left} * {right})", left.bound * right.bound, left.places + right.places)
        if symbol == "*" and product.bound * 2**product.places < EXACT / 2**8:
            return product
        symbol = symbol.replace("*", "+")
        places = max(left.places, right.places)
        return Value(f"({left} {symbol} {right})", left.bound + right.bound, places)

    def selection(self, make, depth):
        template = self.pick(
            "min({}, {})", "max({}, {})", "({} or {})", "({} and {})",
            f"({{}} if {self.condition(depth)} else {{}})",
            f"({{}} if {self.condition(depth)} else {{}})",
        )  # fmt: skip
        return either(template, make(depth), make(depth))

    def index(self, length, depth=0):
        position = f"{self.int(depth)} % {length}"
        return self.pick(
            position, position, f"-1 - {position}", str(self.random.randrange(-length, length))
        )

    def int(self, depth):
        if depth <= 0 or self.chance(0.2):
            if self.scope.ints and self.chance(0.8):
                return Value(self.pick(*self.scope.ints))
            return Value(str(self.random.randint(0, 7)), 7)
        depth -= 1
        return self.one_of(
            lambda: self.arithmetic(self.int(depth), self.int(depth)),
            lambda: self.arithmetic(self.int(depth), self.int(depth)),
            lambda: self.selection(self.int, depth),
            lambda: either(
                self.pick("abs({})", "(-{})", "({} // 2)", "({} >> 1)"), self.int(depth)
            ),
            lambda: either(f"({{}} // {self.divisor(depth)})", self.int(depth)),
            lambda: Value(f"({self.int(depth)} % {self.divisor(depth)})", 4),
            lambda: Value(f"({self.int(depth)} & 7 ^ {self.random.randint(1, 7)})", 7),
            lambda: Value(f"int({self.bool(depth)})", 1),
            lambda: self.int_from_floats(depth),
        )

    def divisor(self, depth):
        return f"({self.int(depth)} % 3 {self.pick('+ 1', '- 3')})"

    def int_from_floats(self, depth):
        if self.scope.arrays and self.chance(0.4):
            array = self.array(depth)
            counted = self.pick(f"sum({array} > {self.float(0)})", f"argmax({array})")
            return Value(f"{self.module()}.{counted}", self.length)
        value = self.float(depth)
        return Value(f"{self.pick('int', 'round', 'math.floor')}({value})", value.bound + 1)

    def constant(self):
        return Value(repr(self.random.randint(-12, 12) / 4).replace("-0.0", "0.0"), 3, 2)

    def float(self, depth):
        if depth <= 0 or self.chance(0.2):
            if self.scope.floats and self.chance(0.8):
                return Value(self.pick(*self.scope.floats), BOUND, PLACES)
            return self.constant()
        depth -= 1
        return self.one_of(
            lambda: self.arithmetic(self.float(depth), self.float(depth)),
            lambda: self.arithmetic(self.float(depth), self.int(depth)),
            lambda: self.arithmetic(Value(self.bool(depth), 1), Value("1.5", 2, 1)),
            lambda: self.selection(self.float, depth),
            lambda: either(self.pick("abs({})", "(-{})", "float({})"), self.float(depth)),
            lambda: self.halved(self.int(depth)),
            lambda: self.element(depth),
            lambda: self.element(depth),
            lambda: self.reduction(depth),
        )

    def halved(self, value):
        return Value(f"({value} / 2)", value.bound, value.places + 1)

    def element(self, depth):
        if self.scope.grids and self.chance(0.5):
            return Value(self.cell(), BOUND, PLACES)
        if not self.scope.arrays:
            return self.float(depth)
        array = self.pick(*self.scope.arrays)
        return Value(f"{array}[{self.index(self.length, depth)}]", BOUND, PLACES)

    def cell(self):
        template = self.pick("{}[{}, {}]", "{}[{}][{}]")
        return template.format(self.pick(*self.scope.grids), self.index(3), self.index(4))

    def reduction(self, depth):
        if not self.scope.arrays:
            return self.float(depth)
        array, xp = self.array(depth), self.module()
        text = self.pick(
            f"{xp}.sum({array})", f"{xp}.max({array})", f"{array}.min()", f"{array}[1::2].sum()",
            f"sum(item for item in {array}[:3])", f"{xp}.dot({array}, {xp}.ones({self.length}))",
        )  # fmt: skip
        return Value(text, array.bound * self.length, array.places)

    def array(self, depth, fresh=False):
        """A `fresh` one shares no memory with a variable: NumPy's views are copies in JAX."""
        if not fresh and (depth <= 0 or self.chance(0.2)):
            return Value(self.pick(*self.scope.arrays), BOUND, PLACES)
        depth, xp = depth - 1, self.module()
        template = self.pick("abs({})", "roll({}, 1)", "clip({}, -2.0, 3.0)", "floor({})")
        where = f"{xp}.where({self.array(0)} > {self.float(0)}, {{}}, {{}})"
        return self.one_of(
            lambda: self.arithmetic(self.array(depth), self.array(depth)),
            lambda: self.arithmetic(self.array(depth), self.float(depth)),
            lambda: either(f"{xp}.{template}", self.array(depth)),
            lambda: either(f"{xp}.maximum({{}}, {{}}[::-1])", self.array(depth), self.array(0)),
            lambda: either(where, self.array(depth), self.float(0)),
        )

    def comparison(self, depth):
        make = self.pick(self.int, self.int, self.float)
        text = str(make(depth))
        for _ in range(self.pick(1, 1, 1, 2)):
            text += f" {self.pick('<', '<=', '>', '>=', '<', '>', '==', '!=')} {make(depth - 1)}"
        return f"({text})"

    def bool(self, depth):
        if depth <= 0 or self.chance(0.3):
            if self.scope.bools and self.chance(0.25):
                return self.pick(*self.scope.bools)
            return self.comparison(depth)
        depth -= 1
        return self.one_of(
            lambda: f"({self.bool(depth)} {self.pick('and', 'or')} {self.bool(depth)})",
            lambda: f"({self.bool(depth)} {self.pick('and', 'or')} {self.bool(depth)})",
            lambda: f"(not {self.condition(depth)})",
            lambda: f"({self.int(depth)} % {self.pick(2, 3)} == 0)",
            lambda: self.array_test(depth),
        )

    def array_test(self, depth):
        if not self.scope.arrays:
            return self.bool(depth)
        return f"{self.module()}.{self.pick('any', 'all')}({self.array(depth)} < {self.float(0)})"

    def condition(self, depth):
        """Anything that has a truth value."""
        return f"({self.int(depth)} % 3)" if self.chance(0.15) else self.bool(depth)

    def storable(self, value, limit=BOUND + STEP):
        """`value`, or something made from it that is small and coarse enough for a variable."""
        if value.places > PLACES:
            value = Value(f"({self.module()}.floor({value} * 8) / 8)", value.bound + 1, PLACES)
        if value.bound > limit:
            modulus = self.pick(7, 13, 32)
            value = Value(f"({value} % {modulus} - {modulus // 2})", modulus, value.places)
        return value

    def increment(self, value):
        return self.storable(value, STEP)


class Integer(Value):
    """An integer of a smooth program, which stays exact."""


class SmoothExpressions(Expressions):
    """Floats are differentiable and inexact, so they are compared only with unlikely constants."""

    def int(self, depth):
        value = super().int(depth)
        return Integer(value.text, value.bound)

    def int_from_floats(self, depth):
        return self.int(depth)

    def float(self, depth):
        if depth <= 0 or self.chance(0.15):
            usual = self.scope.floats and self.chance(0.85)
            return Value(self.pick(*self.scope.floats)) if usual else self.constant()
        depth -= 1
        return self.one_of(
            lambda: self.arithmetic(self.float(depth), self.float(depth)),
            lambda: self.arithmetic(self.float(depth), self.float(depth)),
            lambda: self.curved(self.float(depth)),
            lambda: Value(f"({self.float(depth)} if {self.bool(depth)} else {self.float(depth)})"),
            lambda: Value(f"({self.float(depth)} / {self.divisor(0)})"),
            lambda: self.element(depth),
            lambda: self.reduction(depth),
        )

    def arithmetic(self, left, right):
        if isinstance(left, Integer):
            return super().arithmetic(left, right)
        return Value(f"({left} {self.pick('+', '-', '*')} {right})", left.bound + right.bound)

    def curved(self, value):
        template = self.pick(
            "{0}.sin({1})", "{0}.tanh({1})", "{0}.exp({0}.cos({1}))", "{0}.arctan({1})",
            "{0}.log(1.5 + {0}.sin({1}))", "(1.0 / {0}.sqrt(1.0 + ({1}) ** 2))",
        )  # fmt: skip
        return Value(template.format(self.module(), value), 3)

    def reduction(self, depth):
        if not self.scope.arrays:
            return self.float(depth)
        return Value(f"{self.module()}.mean({self.array(depth)})")

    def array(self, depth, fresh=False):
        if not fresh and (depth <= 0 or self.chance(0.2)):
            return Value(self.pick(*self.scope.arrays))
        return self.one_of(
            lambda: self.arithmetic(self.array(depth - 1), self.float(depth - 1)),
            lambda: self.arithmetic(self.array(depth - 1), Value(f"{self.array(0)}[::-1]")),
            lambda: self.curved(self.array(depth - 1)),
        )

    def comparison(self, depth):
        if self.chance(0.4):
            return f"({self.int(depth)} {self.pick('<', '>=', '!=')} {self.int(0)})"
        threshold = round(self.random.uniform(-1, 1), 2) + 0.00137
        chained = f"{threshold - 1:.5f} < " if self.chance(0.2) else ""
        return f"({chained}{self.float(depth)} < {threshold:.5f})"

    def array_test(self, depth):
        return self.comparison(depth)

    def storable(self, value, limit=BOUND + STEP):
        if isinstance(value, Integer):
            return super().storable(value, limit)
        return self.curved(value) if value.bound > limit else value
