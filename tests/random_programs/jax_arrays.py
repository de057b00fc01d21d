"""Random JAX programs on arrays of small integers, so that `jax.jit` is an exact oracle.

JAX's own shape rules are the type checker: each statement is tried with `jax.eval_shape`.
"""

import random
import re
from collections import Counter

import jax
import numpy as np
from random_programs import oracles, sizes
from random_programs.jax_operations import LONGEST_SYMBOLIC, WEIGHTS, Operations, Value
from random_programs.programs import Program, indented

PRELUDE = """\
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

grad = jax.grad  # Under barejax, this is barejax.grad.


def fit(x, like):
    while x.ndim > like.ndim:
        x = x[-1]
    x = x[(None,) * (like.ndim - x.ndim)]
    x = lax.pad(x, x.dtype.type(2), [(0, n - own, 0) for n, own in zip(like.shape, x.shape)])
    return x + (lax.broadcasted_iota("int32", x.shape, 0) % 3).astype(x.dtype) if x.ndim else x


def tame(x):
    if x.dtype.kind == "c":
        return lax.complex(tame(x.real), tame(x.imag))
    return x - 16 * jnp.floor(x / 16) - 8 if x.dtype.kind == "f" else x


def whole(x):
    return x.real.astype("int32")


def first(x):
    return x[(0,) * x.ndim].real


def starts(*numbers):
    return [jnp.int32(number) for number in numbers]


def lowest(x):
    return x.dtype.type(-np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min)


def highest(x):
    return x.dtype.type(np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).max)


"""
DTYPES = ("int32", "int32", "float32", "float32", "float64", "int8", "int64", "int16", "uint8")
LEAST = 4  # Of a symbolic size.
_EXACT = 2**22
_TRIES = 8
_ON_SIZES = {"floordiv": int.__floordiv__, "mod": int.__mod__}  # In the text of a symbolic size.


def generate(seed, symbolic=False, most_items=np.inf):
    generator = random.Random(f"jax {seed}")
    items = min(sizes.scale(generator), most_items)
    with jax.enable_x64():
        writer = Writer(generator, items, symbolic)
        source = PRELUDE + "\n".join(writer.program()) + "\n"
    return Program(
        seed,
        source,
        writer.inputs,
        may_copy=True,
        oracle="xla",
        shapes=writer.specs,
        header=PRELUDE,
    )


class Writer(Operations):
    def __init__(self, generator, items, symbolic):
        super().__init__(generator)
        self.is_gradient = self.chance(0.3)
        choices = ("float32", "float64") if self.is_gradient else (*DTYPES, "complex")
        name = self.pick(*choices)
        self.dtype = np.dtype(self.pick("complex64", "complex128") if name == "complex" else name)
        self.most_items, self.serial, self.budget = 4 * items + 200, 0, 0
        self.namespace = oracles.namespace(PRELUDE)
        # Folds need particular operations in a row, which are likelier where there are few kinds.
        self.operations = list(WEIGHTS)
        if self.chance(0.5):
            self.operations = self.random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=4)
        self.copies = 1  # Of the statement at hand, that `vmap` and `scan` make.
        self._choose_arguments(items, symbolic)

    def _choose_arguments(self, items, symbolic):
        rank = self.pick(1, 2, 2, 2, 3)
        shape = sizes.shape(self.random, rank, items, LEAST if symbolic else 1)
        names = [str(n) for n in shape]
        for axis in self.random.sample(range(rank), self.random.randint(1, rank)) * symbolic:
            names[axis] = "nmp"[axis]
        layouts = [range(rank), range(rank), range(rank)[::-1], [self.random.randrange(rank)]]
        specs = [", ".join(names[axis] for axis in layout) for layout in layouts]
        self.specs = (*specs, None) if symbolic else None
        limits = [f"{name} >= {LEAST}" for name in names if name.isalpha()]
        scope = jax.export.SymbolicScope(limits)
        self.sample = {name: n for name, n in zip(names, shape) if name.isalpha()}
        for name, spec in zip("abcd", specs):
            self.values.append(Value(name, jax.export.symbolic_shape(spec, scope=scope)))
        self.random.shuffle(self.values)
        draw, self.inputs = np.random.default_rng(self.random.getrandbits(32)), []
        for _ in range(2):
            arrays = [self._array(draw, [shape[axis] for axis in layout]) for layout in layouts]
            self.inputs.append((*arrays, np.int32(draw.integers(0, 8))))
            shape = [
                sizes.size(self.random, LEAST, min(n + 9, LONGEST_SYMBOLIC))
                if name.isalpha()
                else n
                for name, n in zip(names, shape)
            ]

    def _array(self, draw, shape):
        real, imaginary = draw.integers(-6, 7, (2, *shape))
        return (real + 1j * imaginary if self.dtype.kind == "c" else real).astype(self.dtype)

    def program(self):
        self.budget = self.random.randint(2, 9)
        lines = self.statements(self.budget, depth=0)
        words = Counter(re.findall(r"\w+", "\n".join(lines)))
        unread = [x for x in self.values[4:] if words[x.text] == 1]
        results = dict.fromkeys([*unread, self.random.choice(self.values)])
        head = "def program(a, b, c, d, k):"
        if not self.is_gradient:
            return [head, *indented([*lines, f"return {', '.join(map(str, results))},"])]
        total = " + ".join(f"({x} * {self.partner(x)}).sum()" for x in results)
        loss = ["def loss(a, b, c, d, k):", *indented([*lines, f"return {total}"]), "", ""]
        return [*loss, head, "    return grad(loss, (0, 1, 2, 3))(a, b, c, d, k)"]

    def fresh(self, stem="v"):
        self.serial += 1
        return f"{stem}{self.serial}"

    def statements(self, count, depth):
        lines = []
        for _ in range(count):
            if self.budget <= 0:
                break
            self.budget -= 1
            for _ in range(_TRIES):
                if attempt := self.statement(depth):
                    lines += attempt
                    break
        return lines

    def statement(self, depth):
        x = self.operand()
        if depth < 2 and self.chance(0.22):
            structure = self.pick(self.loop, self.scan, self.branch, self.vmap, self.derivative)
            return structure(x, depth + 1)
        if not x.rank:
            return None
        (name,) = self.random.choices(self.operations, [WEIGHTS[x] for x in self.operations])
        text, bound = getattr(self, name)(x)
        if bound > _EXACT and self.dtype.kind in "fc":
            return self.define([], f"tame({x})", [9])
        return self.define([], text, [bound])

    def define(self, definitions, text, bounds):
        """The lines that give new names to what `text` makes, unless JAX refuses that."""
        names = [self.fresh() for _ in bounds]
        lines = [*definitions, f"{', '.join(names)} = {text}"]
        types = self.types_after(lines, names)
        if types is None or not all(map(self.is_suitable, types)):
            return None
        self.values += [Value(*each) for each in zip(names, (x.shape for x in types), bounds)]
        return lines

    def is_suitable(self, x):
        # JAX takes minutes to compare symbolic sizes that are many slices deep.
        is_plain = x.ndim <= 4 and all(str(n).count("(") <= 2 for n in x.shape)
        has_room = 0 < self.count(x.shape) * self.copies <= self.most_items
        return x.dtype == self.dtype and is_plain and has_room

    def count(self, shape):
        return int(
            np.prod([eval(str(n).replace("^", "**"), {**_ON_SIZES, **self.sample}) for n in shape])
        )

    def types_after(self, lines, names):
        given = {str(x): jax.ShapeDtypeStruct(x.shape, self.dtype) for x in self.values}
        given |= dict.fromkeys(self.counters, np.int32(0))
        head = f"def trial({', '.join(given)}):"
        exec("\n".join([head, *indented([*lines, f"return {', '.join(names)},"])]), self.namespace)
        try:
            return jax.eval_shape(self.namespace["trial"], *given.values())
        except Exception:
            return None

    def function(self, depth, parameters, returns, counter=None, over=()):
        """A nested function's name and lines, and the values that `returns` picks to return."""
        name, outer = self.fresh("f"), (list(self.values), list(self.counters))
        self.values += parameters
        self.counters += [counter] * bool(counter)
        self.copies *= self.count(over)
        body = self.statements(self.random.randint(1, 4), depth)
        self.copies //= self.count(over)
        results = returns()
        self.values, self.counters = outer
        head = ", ".join([*[counter] * bool(counter), *map(str, parameters)])
        lines = [
            f"def {name}({head}):",
            *indented([*body, f"return {', '.join(map(str, results))}"]),
        ]
        return name, lines, results

    def like(self, x, bound=None):
        """The latest value of the shape of `x`, or now and then an earlier one."""
        same = [y for y in self.values if y.shape == x.shape]
        y = self.random.choice(same[-self.pick(1, 1, 1, 1, 2, 4) :])
        if self.values[-1].shape != x.shape and self.chance(0.85):
            y = Value(f"fit({self.values[-1]}, {x})", x.shape, self.values[-1].bound + 4)
        return Value(f"tame({y})", x.shape) if bound and y.bound > bound else y

    def carried(self, x):
        """Values for a loop to start from, and its parameters. Their bound holds throughout."""
        initial = [x, *(self.random.choice(self.values) for _ in range(self.pick(0, 0, 1, 2)))]
        return initial, [Value(self.fresh(), y.shape, max(y.bound, 100)) for y in initial]

    def loop(self, x, depth):
        initial, state = self.carried(x)
        name, lines, _ = self.function(
            depth, state, lambda: [self.like(y, y.bound) for y in state], self.fresh("i")
        )
        count = self.pick(2, 3, 5, "k % 4")
        if len(state) == 1:
            call = f"lax.fori_loop({self.pick(0, 1)}, {count}, {name}, {x})"
        else:
            step, start = f"lambda i, state: {name}(i, *state)", ", ".join(map(str, initial))
            call = f"lax.fori_loop(0, {count}, {step}, ({start}))"
        if len(state) == 1 and self.chance(0.3):
            test = "lambda s: (s[0] < k % 5) & (first(s[1]) != 3)"
            call = f"lax.while_loop({test}, lambda s: (s[0] + 1, {name}(*s)), (k * 0, {x}))[1]"
        # XLA's own gradients cannot go through a loop whose count is a run-time value.
        if self.is_gradient and ("while_loop" in call or "k % 4" in call):
            return None
        return self.define(lines, call, [y.bound for y in state])

    def scan(self, x, depth):
        if not x.rank:
            return None
        start, row = self.random.choice(self.values), Value(self.fresh(), x.shape[1:], x.bound)
        if self.chance(0.7) or self.count(start.shape) * self.count(x.shape[:1]) > self.most_items:
            start = Value(f"{x}[0]", row.shape, x.bound)
        state = Value(self.fresh(), start.shape, max(start.bound, 100))
        name, lines, (_, out) = self.function(
            depth,
            [state, row],
            lambda: [self.like(state, state.bound), self.values[-1]],
            over=x.shape[:1],
        )
        call = f"lax.scan({name}, {start}, {x}, reverse={self.chance(0.3)})"
        return self.define(lines, call, [state.bound, out.bound])

    def branch(self, x, depth):
        names, lines, bound = [], [], x.bound
        for _ in range(self.pick(1, 2, 2, 3)):
            inner = Value(self.fresh(), x.shape, x.bound)
            name, more, (result,) = self.function(depth, [inner], lambda: [self.like(inner)])
            names, lines, bound = [*names, name], lines + more, max(bound, result.bound)
        names += ["lambda same: same"] * (len(names) == 1)
        call = f"lax.switch({self.number()}, [{', '.join(names)}], {x})"
        if len(names) == 2:
            call = f"lax.cond({self.condition(x)}, {', '.join(names)}, {x})"
        return self.define(lines, call, [bound])

    def vmap(self, x, depth):
        if not x.rank:
            return None
        axis = self.axis(x)
        row = Value(self.fresh(), (*x.shape[:axis], *x.shape[axis + 1 :]), x.bound)
        name, lines, (result,) = self.function(
            depth, [row], lambda: [self.values[-1]], self.fresh("i"), [x.shape[axis]]
        )
        places = f"jnp.arange({x}.shape[{axis}], dtype='int32')"
        call = f"jax.vmap({name}, (0, {axis}), {self.pick(0, 0, -1)})({places}, {x})"
        return self.define(lines, call, [result.bound])

    def derivative(self, x, depth):
        """Slopes are not bounded, and ties make fractions. The oracle says where that matters."""
        if self.dtype.kind != "f":
            return None
        inner, was_gradient = Value(self.fresh(), x.shape, x.bound), self.is_gradient
        self.is_gradient = True
        name, lines, _ = self.function(depth, [inner], lambda: [self.values[-1]])
        self.is_gradient = was_gradient
        forward = f"jax.jvp({name}, ({x},), ({self.partner(x)},))[1]"
        backward = f"{self.pick('grad', 'jax.grad')}(lambda x: ({name}(x) ** 2).sum())({x})"
        return self.define(lines, f"tame({self.pick(forward, backward)})", [9])
