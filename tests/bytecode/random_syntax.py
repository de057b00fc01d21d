"""Random functions over all the syntax that is decompiled, whose every step is logged.

`python -m bytecode.random_syntax COUNT [SEED]`, from `tests`, does a long run.
"""

import ast
import contextlib
import random
import re
import sys
import warnings

from bytecode.round_trip import define, outcome, rebuilt

from barejax.capture.convert.bytecode import decompile

EXPRESSIONS = [
    "({e} and {e})", "({e} or {e})", "({e} and {e} or {e})", "(({e} or {e}) and {e})",
    "(not {e})", "(not not {e})", "({e} if {e} else {e})", "({e} < {e})", "({e} < {e} <= {e})",
    "({e} != {e} < {e} >= {e})", "({e} + {e})", "(-{e})", "({e} is None)", "({e} is not None)",
    "({e} in (1, 2))", "({e} not in [{e}, {e}])", "log({e}, {e})", "log({e}, k={e})",
    "log(*[{e}], {e}, **{{'k': {e}}}, j={e})", "box.get({e})", "xs[{e} % 3]",
    "len(xs[{e}:{e}])",
    "log(f'{{a!r:>{{n()}}}}-{{b if n() else c}}')", "log({{{e}: {e}, **{{1: {e}}}}})",
    "log([{e}, *xs, {e}], ({e}, {e}), {{{e}, 2}})", "{walrus}", "{scope}", "{scope}",
]  # fmt: skip
SCOPES = [
    "log([{e} for {v} in range({o} % 3) if {filter}])",
    "sum({e} for {v} in xs if {filter} if {filter})",
    "log({{{e}: {e} for {v}, _ in enumerate(xs) for {v} in range({o} % 3)}})",
    "log({{{e} for {v} in xs for {v} in [{o}] if {filter}}})",
    "(lambda {v}, k={o}: {e})({o})",
]
SIMPLE = [
    "{v} = {e}", "{v} = {e}", "{v} += {e}", "{v}, {v} = {e}, {e}", "{v} = {v} = {e}", "{e}",
    "{v}, xs[{e} % 3], {v} = {e}, {e}, {e}", "xs[{e} % 3] -= {e}", "box.value += {e}",
    "xs[{e} % 2:2] += []", "({v}, *_), {v} = xs, {e}", "box.value = {v} = {e}", "pass",
    "assert {e} or n(), {e}",
]  # fmt: skip
COMPOUND = [
    "if {e}:{b}", "if {e}:{b}", "if {e}:{b}\nelse:{b}", "if {e}:{b}\nelif {e}:{b}\nelse:{b}",
    "for {v} in range({e} % 4):{loop}", "for {v} in (1, 2):{loop}\nelse:{b}",
    "while {e}:{loop}", "while {e}:{loop}\nelse:{b}", "while True:{loop}",
]  # fmt: skip
RARE = [
    "with manager({e}) as {v}:{b}", "with manager({e}), manager(0):{b}",
    "try:{b}\nexcept KeyError:{b}", "try:{b}\nfinally:{b}",
    "try:{b}\nexcept (KeyError, AssertionError) as error:{b}\nexcept Exception:{b}\nelse:{b}",
    "try:{b}\nexcept Exception:{b}\nfinally:{b}",
    "match {e}:\n    case 0 | 1:{case}\n    case {v} if {e}:{case}\n    case _:{case}",
    "match {e}, {e}:\n    case 1, {v}:{case}\n    case [_, int(2 | 3)] if {e}:{case}",
    "def inner(k={e}):\n    nonlocal a\n    a += k\n    return {e}\n{v} = inner()",
]  # fmt: skip


class Writer:
    """Fills the fields of the templates above, each at random."""

    def __init__(self, seed, rare):
        self.random = random.Random(seed)
        self.compound = COMPOUND * 2 + RARE if rare else COMPOUND

    def expression(self, depth, walrus=True):
        if depth <= 0 or self.random.random() < 0.25:
            return self.random.choice(["a", "b", "c", "n()", "n()", "n()", "n()", "1", "0"])
        return self.fill(self.random.choice(EXPRESSIONS), depth - 1, walrus=walrus)

    def block(self, depth, in_loop, indent="\n    "):
        lines = []
        for _ in range(self.random.randint(1, 3)):
            compound = depth > 0 and self.random.random() < 0.5
            template = self.random.choice(self.compound if compound else SIMPLE)
            lines.append(self.fill(template, self.random.choice([0, 1, 1, 2, 3]), depth, in_loop))
        if self.random.random() < 0.35:
            exits = ["return {e}", "return", "raise KeyError({e})"]
            lines.append(self.fill(self.random.choice(exits + ["break", "continue"] * 3 * in_loop)))
        return "".join(indent + line for text in lines for line in text.split("\n"))

    def fill(self, template, size=1, depth=0, in_loop=False, walrus=True):
        choose = self.random.choice
        fields = {
            "e": lambda: self.expression(size, walrus),
            "o": lambda: self.expression(size, walrus=False),
            "filter": lambda: re.sub(r"\b[01]\b(?![,:])", "n()", self.expression(size, walrus)),
            "v": lambda: choose("abc"),
            "walrus": lambda: f"({'d :=' * walrus} {self.expression(size, walrus)})",
            "scope": lambda: self.fill(choose(SCOPES), size, walrus=walrus),
            "b": lambda: self.block(depth - 1, in_loop),
            "case": lambda: self.block(depth - 1, in_loop, "\n        "),
            "loop": lambda: "\n    tick()" + self.block(depth - 1, True),
        }
        return template.format_map(_Fields(fields))

    def function(self):
        body = self.block(3, False)
        return f"def f(a, b, c, xs):\n    d = 0{body}\n    return a, b, c, d, xs\n"


class _Fields(dict):
    def __getitem__(self, name):
        return super().__getitem__(name)()


class OutOfFuel(BaseException):
    pass


class World:
    """The globals of a random function. They record all that it does."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.events = []
        self.value = 0

    def tick(self):
        self.events.append("tick")
        if len(self.events) > 150:
            raise OutOfFuel

    def log(self, *args, **kwargs):
        self.events.append(repr((args, kwargs)))
        return self.random.choice([0, 0, 1, 2, 3])

    get = log

    @contextlib.contextmanager
    def manager(self, suppress):
        try:
            yield self.log("enter")
        except KeyError:
            if not suppress:
                raise
        finally:
            self.log("exit")

    def run(self, function):
        function.__globals__.update(
            n=self.log, log=self.log, tick=self.tick, manager=self.manager, box=self
        )
        try:
            result = outcome(function, self.log(), self.log(), self.log(), [1, 0, 2])
        except OutOfFuel:
            result = None
        return result, self.events, self.value


def check(seed, rare=True):
    """Compares one random function with its twin, and returns the decompiled text."""
    source = Writer(seed, rare).function()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SyntaxWarning)  # Such as `1 is None`.
        function = define(source)
        try:
            twin = rebuilt(function)
        except Exception as error:
            error.add_note(f"seed {seed}:\n{source}")
            raise
    text = ast.unparse(decompile(function.__code__))
    for run in range(8):
        assert World(run).run(function) == World(run).run(twin), f"seed {seed}:\n{source}\n{text}"
    return text


if __name__ == "__main__":
    first = int(sys.argv[2]) if len(sys.argv) > 2 else 0
    for seed in range(first, first + int(sys.argv[1])):
        check(seed)
