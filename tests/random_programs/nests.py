"""Random nests of scalar loops over arrays, with and without dependences between iterations."""

import random

import numpy as np
from random_programs import oracles, sizes, updates
from random_programs.programs import indented

_MOST_ITEMS = 4000  # Python runs the oracle.
_MOST_STEPS = 12_000
_TRIES = 12


def generate(seed, symbolic=False, most_items=np.inf):
    generator = random.Random(f"nests {seed}")
    items = min(sizes.scale(generator), most_items, _MOST_ITEMS)
    inputs, specs = updates.arguments(generator, items, symbolic)
    source = Writer(generator, inputs).program()
    return updates.as_program(seed, source, inputs, specs)


class Writer:
    def __init__(self, generator, inputs):
        self.random, self.inputs = generator, inputs
        self.arrays = {**dict(zip("abcuv", updates.LAYOUTS)), "out": "nm", "line": "n"}
        self.sizes = dict(zip("nm", np.max([each[0].shape for each in inputs], 0)))
        self.counters, self.scalars, self.serial = [], [], 0  # A counter comes with its size.
        self.may_fail = self.chance(0.1)  # The program may index past the end.
        self.targets, self.reads_targets = [], False
        # A nest becomes a kernel only if all of it is regular, so most have few oddities.
        self.oddity = self.pick(0, 0, 0.2, 1)

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def is_odd(self, probability):
        return self.chance(probability * self.oddity)

    def source(self, lines):
        start = "n, m = a.shape", "out, line = np.zeros_like(a), np.ones_like(u)"
        body = [*start, "total, count = u[0], 0", *lines, "return out, line, total, count"]
        return updates.HEADER + "\n".join([updates.SIGNATURE, *indented(body)]) + "\n"

    def program(self):
        lines = []
        for _ in range(self.pick(1, 1, 1, 2)):
            for _ in range(_TRIES):
                # Iterations are independent where a nest reads nothing that it writes.
                self.targets = [self.pick("a", "c", "out"), self.pick("u", "line"), "v"]
                self.reads_targets = self.chance(0.4)
                longer = lines + self.loop(1)
                if oracles.is_exact(self.source(longer), self.inputs, self.may_fail):
                    lines = longer
                    break
        return self.source(lines)

    def loop(self, steps, body=None):
        name, taken = "ijpq"[len(self.counters)], [size for _, size in self.counters]
        free = [x for x in "nm" if x not in taken]
        size = self.pick(*("nm" if not free or self.is_odd(0.5) else free))
        spans = [size] * 4 + [f"1, {size}", f"{size} - 1", f"1, {size} - 1", f"1, {size} - 1"]
        if self.is_odd(1) or self.chance(0.2):
            spans += [f"k, {size}", f"{size} - 1, -1, -1", f"{size} - 2, 0, -1"]
            spans += [f"0, {size}, 2", f"1, {size}, 3"]
        for outer in (x for x, own in self.counters if own == size):
            spans += [outer, f"{outer} + 1", f"{outer} + 1, {size}", f"{outer}, {size}"]
            spans += [f"max(0, {outer} - 2), min({size}, {outer} + 3)"]
        span, trips = self.pick(*spans), self.sizes[size]
        if steps * trips > _MOST_STEPS or (self.counters and self.is_odd(0.1)):
            span, trips = self.pick("3", "k", "1, 4"), 3
        self.counters.append((name, size))
        count = 1 + self.chance(0.25) + self.is_odd(0.5)
        lines = body(steps * trips) if body else self.block(steps * trips, count)
        self.counters.pop()
        return [f"for {name} in range({span}):", *lines]

    def block(self, steps, count):
        known, lines = len(self.scalars), []
        for _ in range(count):
            lines += self.statement(steps)
        del self.scalars[known:]
        return indented(lines)

    def statement(self, steps):
        if len(self.counters) < 3 and self.chance((0.8, 0.25)[len(self.counters) - 1]):
            return self.pick(
                self.reduction, *[self.loop] * (2, self.is_odd(1))[len(self.counters) - 1]
            )(steps)
        kinds = [self.store] * 8 + [self.scalar] * 2 + [self.branch] * 2
        kinds += [self.carry, self.jump, self.exchange] * self.is_odd(1)
        return self.pick(*kinds, self.iterate)(steps)

    def new_scalar(self):
        self.serial += 1
        return f"s{self.serial}"

    def reduction(self, steps):
        name, start = self.new_scalar(), self.pick("a.dtype.type(0)", self.item())

        def body(steps):
            term = self.expression()
            step = self.pick(*[f"{name} += {term}"] * 3, f"{name} = max({name}, {term})")
            return [*(self.block(steps, 1) if self.is_odd(0.4) else ()), f"    {step}"]

        lines = [f"{name} = {start}", *self.loop(steps, body), f"{self.target()} = {name}"]
        self.scalars.append(name)
        return lines

    def store(self, _):
        return [f"{self.target()} {self.pick('=', '=', '+=', '-=')} {self.expression()}"]

    def scalar(self, _):
        is_new = not self.scalars or self.chance(0.6)
        name, value = self.new_scalar() if is_new else self.pick(*self.scalars), self.expression()
        self.scalars += [name] * is_new
        return [f"{name} = {value}"]

    def carry(self, _):
        value = self.expression()
        forms = f"total += {value}", f"total = {value}", f"total = min(total, {value})"
        return [self.pick(*forms, "count += 1", f"count += {self.counters[-1][0]}")]

    def branch(self, steps):
        lines = [f"if {self.condition()}:", *self.block(steps, self.pick(1, 1, 2))]
        return [*lines, "else:", *self.block(steps, 1)] if self.chance(0.4) else lines

    def jump(self, _):
        return [f"if {self.condition()}:", f"    {self.pick('break', 'continue')}"]

    def exchange(self, _):
        x, y = self.target(), self.target()
        return [f"{x}, {y} = {y}, {x}"]

    def iterate(self, _):
        name, left, start = self.new_scalar(), self.new_scalar(), self.item()
        step = f"    {name}, {left} = ({name} + {self.item()}) % 7, {left} - 1"
        self.scalars.append(name)
        return [f"{name}, {left} = {start}, 5", f"while {name} != 2 and {left} > 0:", step]

    def index(self, size):
        own = [name for name, other in self.counters if other == size]
        any_ = self.pick(*self.counters)[0]
        if not own and not self.is_odd(1):
            return self.pick("0", "-1", "k")
        if not own or self.is_odd(0.12):
            other, data = self.pick(*self.counters)[0], f"int({self.pick(*'uv')}[{any_} % 4])"
            wrapped = self.pick(any_, f"{any_} + {other}", f"2 * {any_} + k", data)
            return self.pick("0", "-1", "k", f"({wrapped}) % {size}", f"({wrapped}) % {size}")
        i = self.pick(*own, own[-1])
        near = f"{i} - 1", f"{i} + 1", f"{i} - 2", f"{size} - 1 - {i}", f"{i} // 2", f"-{i}"
        if self.is_odd(0.3):
            return self.pick(*near, f"min({i} + 1, {size} - 1)")
        return self.pick(*near[:2], near[3]) if self.chance(0.15) else i

    def element(self, name):
        parts = [self.index(size) for size in self.arrays[name]]
        return f"{name}[{self.pick(', ', ', ', '][').join(parts)}]"

    def target(self):
        """Mostly an array with an axis for each counter, so each iteration has its own item."""
        letters = sorted(size for _, size in self.counters[:2])
        fitting = [name for name in self.targets if sorted(self.arrays[name]) == letters]
        return self.element(
            self.pick(*(self.targets if self.is_odd(0.5) or not fitting else fitting))
        )

    def item(self):
        others = [name for name in self.arrays if name not in self.targets]
        return self.element(self.pick(*others, *self.targets * self.reads_targets))

    def condition(self):
        i, j = self.counters[-1][0], self.counters[0][0]
        on_data = f"{self.item()} {self.pick('>', '<=', '==')} {self.pick(self.item(), 0, 3)}"
        on_place = self.pick(f"{i} % 3 == 1", f"{i} > k", f"{i} != {j}", f"{i} + {j} < n")
        return self.pick(on_data, on_data, on_place, f"{on_place} and {on_data}")

    def expression(self, depth=2):
        if depth == 0 or self.chance(0.2):
            return self.pick(*[self.item()] * 5, *self.scalars * 2, *["total"] * self.chance(0.2))
        x, y = self.expression(depth - 1), self.expression(depth - 1)
        return self.pick(
            *(f"({x} + {y})", f"({x} - {y})", f"({x} * {y})", f"({x} * {y} % 11)", f"({x} // 3)"),
            *(f"max({x}, {y})", f"abs({x})", f"({x} if {self.condition()} else {y})"),
            f"({x} + {self.pick(*self.counters)[0]} % 5)",
        )
