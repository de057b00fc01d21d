"""Random programs in which arrays that only a variable names are viewed, replaced and stored to.

A view may outlive its array's last name. Capture may refuse such a program, but never get it wrong.
"""

import ast
import random

import numpy as np
from random_programs.programs import HEADER, INPUTS, Program, indented
from random_programs.stores import StoreWriter

OWNERS, VIEWS = ("u", "v"), ("p", "q")
REFUSAL = "this assignment may or may not change another array"


def generate(seed):
    writer = AliasWriter(random.Random(f"aliases {seed}"))
    text = "\n".join(["def program(a, n, m, flag):", *indented(writer.body())])
    inputs = [writer.arguments() for _ in range(INPUTS)]
    source = HEADER + ast.unparse(ast.parse(text)) + "\n"
    return Program(seed, source, inputs, refusal=REFUSAL, may_copy=True)


class AliasWriter(StoreWriter):
    def __init__(self, generator):
        super().__init__(generator, sparse=False)
        self.length = self.pick(12, 100)  # Joins treat an array that fits in registers differently.

    def arguments(self):
        draw = np.random.default_rng(self.random.getrandbits(32))
        numbers = self.random.randint(0, 6), self.random.randint(0, 9), draw.random() < 0.5
        return draw.integers(0, 97, self.length), *numbers

    def body(self):
        first = self.pick("a", "a + 1", "a + 1", "np.ones(len(a), np.int64)")
        lines = [f"u, v, total = {first}, a * 2, 0", *map(self.viewing, VIEWS, OWNERS)]
        self.budget = self.random.randint(4, 8)
        while self.budget > 0:
            lines += self.statement(depth=3)
        names = self.random.sample([*OWNERS, *VIEWS], self.random.randint(1, 4))
        digests = (f"({name} * np.arange(len({name}))).sum()" for name in names)
        return [*lines, *self.store(), f"return total, {', '.join(digests)}"]

    def vector(self):
        return self.pick(*OWNERS, *VIEWS)

    def item(self):
        return f"{self.vector()}[({self.number()}) % 4]"

    def viewing(self, name, owner):
        start = f"({self.number()}) % 3"
        return f"{name} = {owner}" + self.pick("[1:]", "[1:]", "[::-1]", f"[{start}:]", "")

    def store(self):
        return [f"{self.item()} = ({self.item()} + {self.number()} + 1) % 97"]

    def choice(self):
        name, other = self.random.sample(self.pick(OWNERS, VIEWS), 2)
        return [self.pick(f"{name} = {other}", f"{name} = {name} if flag else {other}")]

    def swap(self):
        return [self.pick("u, v = v, u", "p, q = q, p", "u, v, p, q = v, u, q, p")]

    def view(self):
        return [self.viewing(self.pick(*VIEWS), self.pick(*OWNERS))]

    def whole(self):
        owner, view = self.pick(*zip(OWNERS, VIEWS))
        lines = [f"{owner} = ({self.pick(*OWNERS)} * 2 + 1) % 97"]
        lines += [self.viewing(view, owner)] * (self.random.random() < 0.8)
        return self.pick(lines, [f"if {self.condition()}:", *indented(lines)])
