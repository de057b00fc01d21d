"""Random programs that store through views, swaps and choices of large arrays.

In a *sparse* one no statement touches more than a few items, so no loop may either.
"""

import ast
import random

import numpy as np
from random_programs.programs import HEADER, INPUTS, Program, indented

LENGTH, ROWS, COLUMNS = 150, 70, 90  # Each row and column is too large for registers.
ROOTS = ("a", "b", "c", "d")
VECTORS = ("u", "v", "w")
PRELUDE = """\
def put(target, k, value):
    target[k % len(target)] = value % 97


def either(first, second, k):
    if k % 3 == 1:
        return first
    return second


def program(a, b, grid, n, m, flag):
    c, d, total = np.zeros(len(a), np.int64), a + b, 0
"""


def generate(seed):
    sparse = seed % 2 == 0
    writer = StoreWriter(random.Random(f"stores {seed}"), sparse)
    text = PRELUDE + "\n".join(indented(writer.body()))
    inputs = [writer.arguments() for _ in range(INPUTS)]
    source = HEADER + ast.unparse(ast.parse(text)) + "\n"
    return Program(seed, source, inputs, sparse=sparse, may_copy=not sparse)


class StoreWriter:
    def __init__(self, generator, sparse):
        self.random, self.sparse = generator, sparse
        self.counters, self.budget = [], 0
        # Most programs keep to whole arrays, as most real ones do.
        self.has_views = generator.random() < 0.55

    def pick(self, *options):
        return self.random.choice(options)

    def arguments(self):
        draw = np.random.default_rng(self.random.getrandbits(32))
        arrays = [draw.integers(0, 97, shape) for shape in (LENGTH, LENGTH, (ROWS, COLUMNS))]
        return *arrays, self.random.randint(0, 6), self.random.randint(0, 9), draw.random() < 0.5

    def body(self):
        starts = self.random.sample([*ROOTS, "a * 2", "b + 1", "np.ones(len(b), np.int64)"], 3)
        starts[2] = self.pick(starts[2], starts[2], "a")
        lines = [f"u, v, w, g = {', '.join(starts)}, {self.pick('grid', 'grid + 1')}"]
        self.budget = self.random.randint(4, 9)
        while self.budget > 0:
            lines += self.statement(depth=3)
        return [*lines, self.returned()]

    def returned(self):
        # The tiles of a sum would be a loop too.
        digest = "{0}[1], {0}[-2], len({0})" if self.sparse else "({0} * np.arange(len({0}))).sum()"
        digests = [*map(digest.format, VECTORS), "g[1, 2]" if self.sparse else "g.sum()"]
        return f"return total, c, d, {', '.join(digests)}"

    def number(self):
        return self.pick("n", "m", "total", "3", *self.counters * 2, f"n + {self.pick(1, 5, 140)}")

    def condition(self):
        return self.pick("flag", f"({self.number()}) % 3 == 1", f"{self.item()} % 2 == 0")

    def vector(self):
        return self.pick(*VECTORS * 3, *ROOTS)

    def item(self):
        if self.random.random() < 0.2:
            row, column = f"({self.number()}) % g.shape[0]", f"({self.number()}) % g.shape[1]"
            return self.pick(f"g[{row}, {column}]", f"g[{row}][{column}]")
        name = self.vector()
        return f"{name}[{self.pick(f'({self.number()}) % len({name})', '-1', '0', '2')}]"

    def block(self, depth):
        lines = self.statement(depth)
        while self.budget > 0 and self.random.random() < 0.6:
            lines += self.statement(depth)
        return indented(lines)

    def statement(self, depth):
        self.budget -= 1
        if depth and self.budget > 0 and self.random.random() < (0.45 if self.counters else 0.7):
            return self.pick(self.branch, self.loop, self.loop if depth > 1 else self.branch)(
                depth - 1
            )
        makers = [self.store] * 3 + [self.choice, self.swap, self.read, self.leave]
        makers += [self.view] * 3 * self.has_views + [self.whole] * 3 * (not self.sparse)
        return self.pick(*makers)()

    def branch(self, depth):
        lines = [f"if {self.condition()}:", *self.block(depth)]
        return lines + (["else:", *self.block(depth)] if self.random.random() < 0.4 else [])

    def loop(self, depth):
        name = f"i{len(self.counters)}"
        header = self.pick(
            [f"for {name} in range(n):"],
            [f"for {name} in range({self.pick(3, 80)}):"]
            if not self.counters
            else [f"for {name} in range(m % 4):"],
            [f"{name} = m % 5", f"while {name} > 0:", f"    {name} -= 1"],
        )
        self.counters.append(name)
        lines = [*header, *self.block(depth)]
        self.counters.pop()
        return lines

    def leave(self):
        exits = ["raise ValueError('stop')", *["break", "continue"] * bool(self.counters)]
        return [f"if ({self.number()}) % 5 == 4:", f"    {self.pick(*exits)}"]

    def read(self):
        return [f"total = (total * 3 + {self.item()}) % 1009"]

    def store(self):
        item, root, value = (
            self.item(),
            self.pick(*ROOTS),
            f"({self.item()} + {self.number()}) % 97",
        )
        start = f"k = ({self.number()}) % 100"
        return self.pick(
            [f"{item} = {value}"],
            [f"{item} = {value}"],
            [f"{item} += 1"],
            [f"put({self.vector()}, {self.number()}, {self.item()} + 1)"],
            [f"old = {item}", f"{item} = {value}", f"if {self.condition()}:", f"    {item} = old"],
            [
                start,
                f"{root}[k : k + 6] = {value}",
                *self.read(),
                f"{root}[k : k + 6] += {root}[3]",
            ],
            [start, f"{root}[k : k + 40 : 8] = {self.pick(*ROOTS)}[141:146]"],
            [f"{self.vector()}[np.array([0, 3]) + n % 2] = {value}"],
        )

    def swap(self):
        return [self.pick("u, v = v, u", "u, v = v, u", "v, w = w, v", "u, v, w = v, w, u")]

    def choice(self):
        first, second, third = (self.vector() for _ in range(3))
        chosen = self.pick(
            first,
            f"{first} if {self.condition()} else {second}",
            f"[{first}, {second}, {third}][(m + {self.number()}) % 3]",
            f"either({first}, {second}, {self.number()})",
        )
        return [f"{self.pick(*VECTORS)} = {chosen}"]

    def view(self):
        name, source, k = self.pick(*VECTORS), self.vector(), f"({self.number()})"
        part = self.pick(
            "1:", f"{k} % 5 :", f": len({source}) // 2", "::2", f"-{k} % 3 :: 1 + m % 2"
        )
        return self.pick(
            [f"if len({source}) > 20:", f"    {name} = {source}[{part}]"],
            [f"if len({source}) > 20:", f"    {name} = {source}[{part}]"],
            [f"{name} = " + self.pick(f"{source}[::-1]", f"np.flip({source})", f"{source}[:]")],
            [f"{name} = " + self.pick(f"g[{k} % g.shape[0]]", f"g[:, {k} % g.shape[1]]")],
            [f"{name} = " + self.pick("grid.reshape(-1)", f"grid[{k} % 70].reshape(9, 10)[:, 2]")],
            ["g = " + self.pick("g.T", "g[::-1]", "grid[1:, 2:]", "grid.reshape(90, 70)")],
        )

    def whole(self):
        name, source = self.pick(*VECTORS), self.vector()
        return self.pick(
            [f"{name} = ({source} + {self.item()}) % 97"],
            [f"{name} = ({name} * 2 + 1) % 97"],
            [f"{name} = {source}.copy()"],
            [f"{source}[:] = ({source}[::-1] + 1) % 97"],
            [f"{source}[1:] = {source}[:-1]"],
            [f"{source}[{source} > 50] = {self.number()}"],
            [f"total = (total + {source}.sum()) % 1009"],
            [f"{self.pick(*ROOTS)}[:] = {self.pick(*ROOTS)}"],
        )
