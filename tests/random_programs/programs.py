"""Random programs that terminate and are well defined, with inputs for them."""

import ast
import random
import re
from dataclasses import dataclass, replace

import numpy as np
from random_programs.expressions import Expressions, Scope, SmoothExpressions

HEADER = "import math\n\nimport jax.numpy as jnp\nimport numpy as np\n\n\n"
INPUTS = 4


@dataclass(frozen=True)
class Program:
    seed: int
    source: str  # Defines `program`.
    inputs: list
    smooth: bool = False  # The result is one float, differentiable in the first two arguments.
    sparse: bool = False  # No statement in a loop touches more than a few items.
    refusal: str | None = None  # A `barejax.Error` that gives this cause is no failure.
    may_copy: bool = False  # A loop may copy an array for a store: see "Stores" in docs/capture.md.
    oracle: str = "python"  # Or "numpy" or "xla", which are exact.
    shapes: tuple | None = None  # The specs, if the sizes of the inputs differ.
    header: str = HEADER  # The start of the source, which does not shrink.

    @property
    def body(self):
        return self.source.removeprefix(self.header)

    def symbols(self, arguments):
        """The size of each symbol, in the order that exported code takes them."""
        specs = ((spec.split(", "), x) for spec, x in zip(self.shapes or (), arguments) if spec)
        sizes = (pair for names, array in specs for pair in zip(names, array.shape))
        return {name: size for name, size in sizes if name.isalpha()}


def generate(seed, smooth=False):
    writer = (SmoothWriter if smooth else Writer)(random.Random(f"{seed} {smooth}"))
    source = HEADER + ast.unparse(ast.parse("\n".join(writer.module_lines()))) + "\n"
    return Program(seed, source, [writer.arguments() for _ in range(INPUTS)], smooth)


def indented(lines):
    return ["    " + line for line in lines]


class Writer(Expressions):
    """Statements. Each program uses a few of the kinds of state, so that they meet often."""

    def __init__(self, generator):
        super().__init__(generator, generator.choice([4, 4, 5, 8, 33, 70]))
        self.budget = 0  # Statements left to write.
        self.serial = 0

    def fresh(self, stem):
        self.serial += 1
        return f"{stem}{self.serial}"

    def arguments(self):
        def array():
            return np.array([self.random.randint(-24, 24) / 8 for _ in range(self.length)])

        n, m = self.random.randint(-3, 9), self.random.randint(-9, 9)
        return self.random.randint(-24, 24) / 8, array(), n, m, self.chance(0.5), array()

    # Whole functions.

    def module_lines(self):
        scope = Scope(["n", "m"], ["x"], ["flag"], ["data"], {"data"})
        features = self.random.sample(self.features(), self.random.randint(1, 3))
        self.helpers, prelude = [], []
        for feature in features:
            self.scope = scope
            prelude += feature(scope)
        scope.result = self.result(scope)
        body = self.function_body(scope, self.random.randint(3, 7), depth=3)
        signature = "def program(x, data, n, m, flag, out):"
        return [*self.helpers, signature, *indented(prelude + body)]

    def function_body(self, scope, budget, depth):
        self.scope, self.budget = scope, budget
        lines = []
        while self.budget > 0:
            lines += self.statement(depth, loops=0)
        return [*lines, self.returned()]

    def result(self, scope):
        places = [*scope.ints, *scope.floats, *scope.bools, *scope.inexact, *scope.grids]
        places += [array for array in scope.arrays if array not in scope.read_only]
        return ", ".join(["{float}", *places])

    def returned(self):
        return "return " + self.filled(self.scope.result)

    def filled(self, template):
        writable = [array for array in self.scope.arrays if array not in self.scope.read_only]
        fields = {
            "float": lambda: self.storable(self.float(1)),
            "int": lambda: self.storable(self.int(1)),
            "array": lambda: self.pick(*writable),
        }
        return re.sub(r"\{(\w+)\}", lambda found: str(fields[found[1]]()), template)

    # Features: each adds places to the scope, and returns the lines that set them up.

    def features(self):
        return [
            self.scalars, self.widening, self.containers, self.closure, self.buffer, self.grid,
            self.written_argument, self.alias, self.helper, self.inexact,
        ]  # fmt: skip

    def scalars(self, scope):
        lines = [self.filled("k, y = {int}, {float}"), f"seen = {self.pick('False', self.bool(0))}"]
        scope.ints.append("k")
        scope.floats.append("y")
        scope.bools.append("seen")
        return lines

    def widening(self, scope):
        scope.floats += ["total", "total"]
        return [f"total = {self.pick('0', '1', 'n')}"]

    def containers(self, scope):
        whole, part, line = self.pick(
            ("state['count']", "state['sum']", "state = dict(count=0, sum=x)"),
            ("slots[0]", "slots[1]", "slots = [m, 0.0]"),
        )
        scope.ints.append(whole)
        scope.floats.append(part)
        return [line]

    def closure(self, scope):
        inner = Scope(["calls", "step"], ["level"], ["flag"], ["data"], {"data", "flag"})
        body = self.function_body(inner, 2, depth=1)
        scope.ints.append("calls")
        scope.floats.append("level")
        scope.calls.append("bump({int})")
        counted = ["nonlocal calls, level", "calls += 1", *body]
        return ["calls, level = 0, 0.5", "def bump(step):", *indented(counted)]

    def buffer(self, scope):
        start = self.pick("np.zeros({})", "jnp.ones({})", "data * 1.0", "data.copy()")
        scope.arrays.append("buffer")
        scope.rebindable.add("buffer")
        return ["buffer = " + start.format(self.length)]

    def grid(self, scope):
        scope.grids.append("grid")
        return [f"grid = {self.module()}.zeros((3, 4))"]

    def written_argument(self, scope):
        scope.arrays.append("out")
        return []

    def alias(self, scope):
        scope.arrays += ["first", "second"]
        return [f"first = {self.pick('data + 1.0', f'np.ones({self.length})')}", "second = first"]

    def helper(self, scope):
        inner = Scope(["j"], ["v"], [], ["target"])
        self.scope = inner
        body = self.item_assignment() + self.function_body(inner, 2, depth=1)
        self.helpers += ["def update(target, j, v):", *indented(body)]
        scope.arrays.append("work")
        scope.calls.append("update({array}, {int}, {float})")
        return ["work = data - 0.5"]

    def inexact(self, scope):
        scope.inexact.append("wave")
        return ["wave = 0.1"]

    # Statements.

    def block(self, depth, loops, may_leave=True):
        lines = self.statement(depth, loops)
        while self.budget > 0 and self.chance(0.4):
            lines += self.statement(depth, loops)
        if may_leave and self.chance(0.5 if loops else 0.2):
            lines.append(self.pick(self.returned(), *["break", "continue"] * 2 * bool(loops)))
        return indented(lines)

    def statement(self, depth, loops):
        self.budget -= 1
        if depth > 0 and self.budget > 0 and self.chance(0.6):
            makers = [self.branch, self.branch, self.branch, self.late_use, self.match]
            makers += [self.for_loop, self.for_loop, self.while_loop] * (2 - loops)
            return self.pick(*makers)(depth - 1, loops)
        scope = self.scope
        makers = [self.assignment, self.assignment, self.pair_assignment]
        if set(scope.arrays) - scope.read_only:
            makers += [self.item_assignment] * 3
        makers += [self.cell_assignment] * 2 * len(scope.grids)
        makers += [self.call] * len(scope.calls) + [self.drift] * len(scope.inexact)
        return self.one_of(*makers)

    def target(self, places):
        return self.pick(*(place for place in places if place not in self.scope.read_only))

    def store(self, place, value):
        if self.chance(0.4):
            return [f"{place} {self.pick('+=', '-=')} {self.increment(value)}"]
        return [f"{place} = {self.storable(value)}"]

    def assignment(self):
        scope = self.scope
        place = self.target(scope.ints + scope.floats * 2 + scope.bools + sorted(scope.rebindable))
        if place in scope.bools:
            return [f"{place} = {self.bool(1)}"]
        if place in scope.rebindable:  # Never `+=`, which is in place in NumPy and not in JAX.
            return [f"{place} = {self.storable(self.array(2, fresh=True))}"]
        return self.store(place, (self.int if place in scope.ints else self.float)(2))

    def pair_assignment(self):
        targets = f"{self.target(self.scope.ints)}, {self.target(self.scope.floats)}"
        return [self.filled(targets + " = {int}, {float}")]

    def item_assignment(self):
        array, length = self.target(self.scope.arrays), self.length
        kind = self.pick("item", "item", "item", "swap", "slice", "window", "mask")
        if kind == "item":
            return self.store(f"{array}[{self.index(length, 1)}]", self.float(1))
        if kind == "swap":
            one, other = (f"{array}[{self.index(length)}]" for _ in range(2))
            return [f"{one}, {other} = {other}, {one}"]
        if kind == "mask":
            return [f"{array}[{self.mask()}] = {self.storable(self.float(0))}"]
        if kind == "slice":
            into, source = self.pick((":", ":"), ("1:", ":-1"), (":-1", "1:"), ("::-1", ":"))
            value = self.array(1)
            return self.store(f"{array}[{into}]", replace(value, text=f"{value}[{source}]"))
        start, value = self.fresh("start"), self.array(0)
        value = self.pick(self.float(1), replace(value, text=f"{value}[:3]"))
        stored = self.store(f"{array}[{start}:{start} + 3]", value)
        return [f"{start} = {self.int(1)} % {length - 2}", *stored]

    def mask(self):
        return f"{self.array(0)} > {self.float(0)}"

    def cell_assignment(self):
        return self.store(self.cell(), self.float(1))

    def call(self):
        call = self.filled(self.pick(*self.scope.calls))
        place = self.target(self.scope.floats)
        guarded = f"{self.bool(0)} {self.pick('and', 'or')} {call} > 0.3137"
        return self.pick([call], [f"{place} = {call}"], [f"if {guarded}:", f"    {place} += 1"])

    def drift(self):
        """Rounding errors in `wave` shrink, and never reach a comparison."""
        function = self.pick("np.sin", "jnp.cos", "math.tanh", "np.arctan")
        return [f"wave = 0.5 * wave + {function}({self.increment(self.float(1))} / 3)"]

    def branch(self, depth, loops):
        lines = [f"if {self.condition(self.pick(0, 1, 2))}:", *self.block(depth, loops)]
        if self.chance(0.25):
            lines += [f"elif {self.condition(1)}:", *self.block(depth, loops)]
        if self.chance(0.4):
            lines += ["else:", *self.block(depth, loops, may_leave=self.chance(0.3))]
        return lines

    def late_use(self, depth, loops):
        """A variable that is set on one side of a branch, and read only if that side ran."""
        taken, name = self.fresh("taken"), self.fresh("maybe")
        lines = [f"if ({taken} := {self.bool(1)}):", self.filled(f"    {name} = {{float}}")]
        lines += self.statement(depth, loops)
        return [*lines, f"if {taken}:", f"    {self.target(self.scope.floats)} = {name}"]

    def match(self, depth, loops):
        cases = ["case 0 | 2:", *self.block(depth, loops)]
        last = self.pick("case _:", "case 1:", f"case 3 if {self.bool(0)}:")
        return [f"match {self.int(1)} % 4:", *indented([*cases, last, *self.block(depth, loops)])]

    def loop(self, header, depth, loops, ints=(), floats=(), first=()):
        """`ints` and `floats` are the loop's own variables, which the body only reads."""
        outer = self.scope
        self.scope = replace(
            outer,
            ints=outer.ints + [*ints] * 2,
            floats=outer.floats + [*floats] * 2,
            read_only=outer.read_only | {*ints, *floats},
        )
        lines = [*header, *indented(first), *self.block(depth, loops + 1, self.chance(0.1))]
        if self.chance(0.4):
            lines += [f"    if {self.condition(1)}:", f"        {self.pick('break', 'continue')}"]
            lines += indented(self.statement(0, loops + 1))
        self.scope = outer
        if self.chance(0.25):
            lines += ["else:", *self.block(depth, loops, self.chance(0.5))]
        return lines

    def for_loop(self, depth, loops):
        i, item = self.fresh("i"), self.fresh("item")
        low, high = (f"{self.int(0)} % 9 - 4" for _ in range(2))
        step = self.pick("2", "-1", "-2", self.divisor(0), f"{self.int(0)} % 2 * 4 - 2")
        if self.chance(0.7):
            steps = self.pick(
                f"range({self.int(1)} % 6)", f"range({low}, {high}, {step})", "range(3)",
                f"range({low}, {high}, {step})", f"reversed(range({low}, 3))",
            )  # fmt: skip
            if self.chance(0.15):  # The variable outlives the loop, which may not run at all.
                outliving = self.target(self.scope.ints)
                return self.loop([f"for {outliving} in {steps}:"], depth, loops)
            return self.loop([f"for {i} in {steps}:"], depth, loops, [i])
        items = "data[:6]" if "data" in self.scope.arrays else "np.arange(3.0)"
        if self.chance(0.5):
            return self.loop([f"for {item} in {items}:"], depth, loops, floats=[item])
        pairs = self.pick(f"enumerate({items})", f"zip(range(1, 4), {items})")
        return self.loop([f"for {i}, {item} in {pairs}:"], depth, loops, [i], [item])

    def while_loop(self, depth, loops):
        count = self.fresh("left")
        start, down = f"{count} = {self.int(1)} % 6", f"{count} -= 1"
        test, first = self.pick(
            (count, [down]),
            (f"{count} > 0 and {self.condition(1)}", [down]),
            (f"({count} := {count} - 1) >= 0", []),
            ("True", [down, f"if {count} < 0:", "    break"]),
        )
        return self.loop([start, f"while {test}:"], depth, loops, [count], first=first)


class SmoothWriter(Writer, SmoothExpressions):
    """No array has two names, so each write can be respelled with `.at` for eager `jax.grad`."""

    def features(self):
        return [self.scalars, self.widening, self.containers, self.closure, self.buffer]

    def arguments(self):
        _, _, *rest = super().arguments()
        data = np.array([self.random.uniform(-1.5, 1.5) for _ in range(self.length)])
        return self.random.uniform(-1.5, 1.5), data, *rest

    def result(self, scope):
        terms = [*scope.floats, *(f"jnp.sum(jnp.sin({array}))" for array in scope.rebindable)]
        return " + ".join(["{float}", *(f"{1 + i / 4} * {term}" for i, term in enumerate(terms))])

    def mask(self):
        return f"{self.array(0)} > 0.3137"
