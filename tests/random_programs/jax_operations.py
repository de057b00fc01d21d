"""The operations of the JAX array programs, each as the text of an expression.

One need not suit its operands: the writer drops what JAX refuses.
"""

import math
from dataclasses import dataclass

LONGEST_SYMBOLIC = 300  # No symbolic axis is longer.


@dataclass(frozen=True)
class Value:
    text: str
    shape: tuple = ()
    bound: float = 9  # No item is larger. Floats are exact only while this is small.

    def __str__(self):
        return self.text

    @property
    def rank(self):
        return len(self.shape)

    def length(self, axis):
        size = self.shape[axis]
        return size if isinstance(size, int) else 4 * LONGEST_SYMBOLIC

    @property
    def items(self):
        return math.prod(map(self.length, range(self.rank)))


class Operations:
    """Each method takes a value, and gives the text of a new one and its bound."""

    def __init__(self, generator):
        self.random = generator
        self.values, self.counters = [], ["k"]

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def operand(self):
        """Mostly a recent value, so that operations form chains."""
        return self.random.choice(self.values[-self.pick(1, 1, 2, 4, 99) :])

    def partner(self, x, like=None):
        """A value with the shape of `x`, or of the expression `like`."""
        same = [y for y in self.values if y.shape == x.shape and y is not x]
        if same and not like and self.chance(0.8):
            return self.random.choice(same)
        y = self.random.choice(self.values)
        return Value(f"fit({y}, {like or x})", x.shape, y.bound)

    def axis(self, x):
        return self.random.randrange(x.rank)

    def axes(self, x):
        return tuple(sorted(self.random.sample(range(x.rank), self.random.randint(1, x.rank))))

    def number(self):
        """A run-time integer, which may be negative or past the end of an axis."""
        counter = self.pick(*self.counters)
        return self.pick(counter, counter, f"{counter} - 2", f"3 * {counter} + 1", f"{counter} % 3")

    def condition(self, x):
        return self.pick(f"({self.number()}) % 2 == 0", f"{self.number()} > 2", f"first({x}) > 0")

    def cut(self):
        start, stop = self.pick("", "", 1, 2, 3), self.pick("", "", -1, -2, -3)
        step = self.pick(1, 1, 2, 2, 3, 4, -1, -1, -2, -3)
        if self.chance(0.15):
            start, stop = self.pick(("", self.random.randint(1, 17)), (-self.pick(1, 3, 8), ""))
        return f"{stop}:{start}:{step}" if step < 0 else f"{start}:{stop}:{step}"

    def subscript(self, x):
        parts = (self.pick(self.cut(), self.cut(), ":") for _ in range(x.rank))
        return ", ".join(self.pick(0, -1, 1).__str__() if self.chance(0.08) else p for p in parts)

    def places(self, x, axis):
        """Indices along an axis, with repeats, and some out of range."""
        size, step = f"{x}.shape[{axis}]", self.pick(1, 2, 3, 7, -1)
        count = self.pick(size, size, self.random.randint(1, 18))
        line = f"jnp.arange({count}) * {step} + {self.number()}"
        return self.pick(f"({line}) % {size}", f"({line}) % {size}", line, f"whole({self.line()})")

    def line(self):
        return f"{self.random.choice(self.values)}.ravel()[:{self.random.randint(1, 40)}]"

    # Layout.

    def slice(self, x):
        return f"{x}[{self.subscript(x)}]", x.bound

    def pad(self, x):
        def edges():
            low, high = (self.pick(0, 0, 1, 2, 3, -1, -2) for _ in range(2))
            return self.pick((0, 0, 0), (low, high, 0), (low, high, self.pick(1, 1, 2, 3)))

        fill = f"{x}.dtype.type({self.pick(0, 0, 1, 5)})"
        return f"lax.pad({x}, {fill}, {[edges() for _ in range(x.rank)]})", x.bound + 5

    def border(self, x):
        widths = [(self.random.randint(0, 3), self.random.randint(0, 3)) for _ in range(x.rank)]
        mode = self.pick("constant", "edge", "reflect", "wrap", "symmetric")
        return f"jnp.pad({x}, {widths}, {mode!r})", x.bound

    def flip(self, x):
        return f"jnp.flip({x}, {self.axes(x)})", x.bound

    def transpose(self, x):
        return f"{x}.transpose({self.random.sample(range(x.rank), x.rank)})", x.bound

    def reshape(self, x):
        group = self.pick(2, 3, 4, 8)
        split = f"{x}[: len({x}) // {group} * {group}].reshape(-1, {group}, *{x}.shape[1:])"
        others = f"{x}.ravel()", f"{x}.reshape({x}.shape[::-1])", f"{x}.reshape(len({x}), -1)"
        return self.pick(split, f"{x}.reshape(-1, {x}.shape[-1])", *others), x.bound

    def repeat(self, x):
        axis, count = self.axis(x), self.random.randint(2, 4)
        widened = f"jnp.broadcast_to({x}[..., None], (*{x}.shape, {count}))"
        tiled = f"jnp.tile({x}, {tuple(count if k == axis else 1 for k in range(x.rank))})"
        return self.pick(f"jnp.repeat({x}, {count}, {axis})", widened, tiled), x.bound

    def roll(self, x):
        return f"jnp.roll({x}, {self.pick(1, -1, 3, self.number())}, {self.axis(x)})", x.bound

    def join(self, x):
        axis, others = self.axis(x), [self.partner(x) for _ in range(self.pick(1, 1, 2, 3))]
        parts, bound = [x, *others], max(y.bound for y in (x, *others))
        self.random.shuffle(parts)
        if self.chance(0.25):
            return f"jnp.stack([{', '.join(map(str, parts))}], {self.pick(axis, -1)})", bound
        cuts = (f"{y}[{':, ' * axis}{self.cut()}]" if self.chance(0.5) else str(y) for y in parts)
        return f"jnp.concatenate([{', '.join(cuts)}], {axis})", bound

    def constant(self, x):
        """Upstream has folds for operations on filled arrays and on literals."""
        shape = tuple(
            self.pick(f"{x}.shape[{k}]", self.random.randint(1, 9)) for k in range(x.rank)
        )
        shape = f"({', '.join(map(str, shape))},)"
        ramp = f"jnp.asarray(np.arange(math.prod({shape})).reshape({shape}) % 7, {x}.dtype)"
        return self.pick(f"jnp.full({shape}, {self.pick(0, 0, 1, 5)}, {x}.dtype)", ramp), 7

    def embed(self, x):
        steps = [self.pick(1, 1, 2, 3) for _ in x.shape]
        starts = [self.random.randint(0, 3) for _ in x.shape]
        ends = [f"{a} + {n} * {x}.shape[{k}]" for k, (a, n) in enumerate(zip(starts, steps))]
        index = ", ".join(map("{}:{}:{}".format, starts, ends, steps))
        blank = f"jnp.full(({' + 2, '.join(ends)},), {self.pick(0, 0, 1, 5)}, {x}.dtype)"
        return f"{blank}.at[{index}].set({x})", x.bound + 5

    def triangle(self, x):
        return f"jnp.{self.pick('tril', 'triu', 'diagonal')}({x}, {self.pick(0, 1, -2)})", x.bound

    # Arithmetic.

    def combine(self, x):
        y = self.partner(x)
        if self.chance(0.25):
            y = Value(
                f"{y}[{', '.join(self.pick(':1', '-1:', ':') for _ in x.shape)}]", (), y.bound
            )
        if self.chance(0.25):
            return f"{x} * {y}", 2 * x.bound * y.bound
        form = self.pick("{} + {}", "{} - {}", "{} - 2 * {}", "jnp.maximum({}, {})")
        return form.format(x, y), x.bound + 2 * y.bound

    def unary(self, x):
        forms = "{} + 1", "-{}", "3 * {}", "{} % 5", "{} // 3", "jnp.clip({}, 1, 6)", "tame({})"
        return self.pick(*forms, "jnp.zeros_like({})").format(x), 3 * x.bound + 9

    def convert(self, x):
        other = self.pick("int8", "uint8", "int16", "int32", "int64", "float32", "float16", "bool")
        return f"(whole({x}) % 50).astype({other!r}).astype({x}.dtype) + {x}", x.bound + 50

    def select(self, x):
        y, axis = self.partner(x), self.axis(x)
        place = f"lax.broadcasted_iota('int32', {x}.shape, {axis})"
        masks = f"{place} < {self.number()}", f"{place} % 3 == 1", f"{x}.real > {y}.real"
        chosen = self.pick(x, f"2 * {x}")
        mask = self.pick(*masks, self.condition(y))
        return f"jnp.where({mask}, {chosen}, {self.pick(y, y, x, 0)})", 2 * x.bound + y.bound

    # Gathers and scatters.

    def gather(self, x):
        axis, mode = self.axis(x), self.pick("'clip'", "'wrap'", "'fill', fill_value=7")
        along = f"whole({self.partner(x)}) % {x}.shape[{axis}]"
        pairs = f"jnp.arange(len({x}))"
        return self.pick(
            f"jnp.take({x}, {self.places(x, axis)}, {axis}, mode={mode})",
            f"{x}[{':, ' * axis}{self.places(x, axis)}]",
            f"jnp.take_along_axis({x}, {along}, {axis})",
            f"{x}[{pairs}, ({pairs} * 3 + {self.number()}) % {x}.shape[1]]",
        ), x.bound + 7

    def window(self, x):
        sizes = [
            self.pick(1, 2, 3, f"{x}.shape[{k}]", f"{x}.shape[{k}] - 1") for k in range(x.rank)
        ]
        return f"lax.dynamic_slice({x}, {self.starts(x)}, [{', '.join(map(str, sizes))}])", x.bound

    def starts(self, x):
        return f"starts({', '.join(self.pick('0', '1', self.number()) for _ in x.shape)})"

    def put(self, x):
        y = self.pick(x, self.partner(x))
        cuts = (self.pick(":1", "1:", ":-1", ":", "::2", "::-1", "-3:") for _ in x.shape)
        part = f"{y}[{', '.join(cuts)}]{self.pick('', ' + 1')}"
        return f"lax.dynamic_update_slice({x}, {part}, {self.starts(x)})", x.bound + y.bound + 1

    def update(self, x):
        index = self.subscript(x)
        y = self.pick(Value("3"), *[self.partner(x, f"{x}[{index}]")] * 3)
        return f"{x}.at[{index}].{self.pick('set', 'set', 'add', 'max')}({y})", x.bound + y.bound

    def scatter(self, x):
        axis, method = self.axis(x), self.pick("add", "add", "min", "max", "set")
        places = self.places(x, axis)
        if method == "set":  # JAX does not say which of two updates of one item wins.
            places = f"jnp.arange({x}.shape[{axis}])[{self.cut()}] + ({self.number()}) % 3"
        index = f"{':, ' * axis}{places}"
        y = self.partner(x, f"{x}[{index}]")
        return f"{x}.at[{index}].{method}({y})", x.bound + y.bound * (x.length(axis) + 40)

    # Reductions.

    def reduce(self, x):
        axes, keep = self.axes(x), self.pick("", ", keepdims=True")
        if self.chance(0.5):
            count = math.prod(map(x.length, axes))
            return f"{x}.sum({axes}, {x}.dtype{keep})", x.bound * count
        place = f"{x}.{self.pick('argmax', 'argmin')}({axes[0]}{keep}).astype({x}.dtype)"
        some = f"({x} > 3).{self.pick('any', 'all')}({axes}{keep}).astype({x}.dtype)"
        extreme = f"{x}.{self.pick('max', 'min')}({axes}{keep})"
        return self.pick(extreme, extreme, place, some), x.bound + x.length(axes[0])

    def centre(self, x):
        axis = self.axis(x)
        total = self.pick(f"sum({axis}, {x}.dtype", f"max({axis}")
        return f"{x} - {x}.{total}, keepdims=True)", x.bound * (x.length(axis) + 1)

    def accumulate(self, x):
        name, axis = self.pick("cumsum", "cumsum", "cummax", "cummin"), self.axis(x)
        bound = x.bound * (x.length(axis) if name == "cumsum" else 1)
        return f"lax.{name}({x}, {axis}, reverse={self.chance(0.4)})", bound

    def pool(self, x):
        def each(*options):
            return tuple(self.pick(*options) for _ in x.shape)

        start, name = self.pick(("0", "add"), ("0", "add"), ("lowest", "max"), ("highest", "min"))
        start = f"{x}.dtype.type(0)" if start == "0" else f"{start}({x})"
        window, padding = each(1, 2, 3, 3, 5), self.pick("SAME", "VALID", each((0, 0), (1, 2)))
        dilations = f", {each(1, 1, 2)}, {each(1, 1, 2)}" if self.chance(0.3) else ""
        pooled = f"{x}, {start}, lax.{name}, {window}, {each(1, 1, 2, 3)}, {padding!r}{dilations}"
        if name == "add":
            return f"lax.reduce_window({pooled})", x.bound * math.prod(window)
        return f"jnp.clip(lax.reduce_window({pooled}), -99, 99)", 99

    def sort(self, x):
        axis = self.axis(x)
        order = f"jnp.argsort({x}, {axis}).astype({x}.dtype)"
        best = f"lax.top_k({x}, {self.pick(1, 2, 3)})[0]"
        return self.pick(f"jnp.sort({x}, {axis})", order, best), x.bound + x.length(axis)

    # Products.

    def product(self, x):
        left, width = "abcd"[: x.rank], self.pick(1, 2, 3, 4, 7, 8, 9, 16, 17, 33, 65)
        summed = self.pick(*left)
        kept, axis = left.replace(summed, ""), left.index(summed)
        if self.chance(0.3):
            y, right = self.partner(x), left.replace(self.pick(*left), "z")
            result = kept + "z"
        else:
            right = self.pick(summed, summed + "z", "z" + summed)
            sizes = ", ".join(str(width) if c == "z" else f"{x}.shape[{axis}]" for c in right)
            y, result = self.partner(x, f"jnp.empty(({sizes},))"), kept + right.replace(summed, "")
        result = "".join(self.random.sample(result, len(result))) if self.chance(0.3) else result
        bound = 2 * x.bound * y.bound * x.length(axis)
        return f"jnp.einsum('{left},{right}->{result}', {x}, {y})", bound

    def convolve(self, x):
        spatial = self.random.randint(max(x.rank - 2, 1), min(x.rank, 2))
        missing, is_last = spatial + 2 - x.rank, self.chance(0.5)
        image = (
            f"{x}[{self.pick('None, ' * missing, 'None, ' * missing + '...')}]" if missing else x
        )

        def each(*options):
            return tuple(self.pick(*options) for _ in range(spatial))

        letters, window = "HW"[:spatial], each(1, 2, 3, 3, 5)
        layout = f"N{letters}C" if is_last else f"NC{letters}"
        channels = f"{image}.shape[{-1 if is_last else 1}]"
        is_depthwise = self.chance(0.25)
        sizes = f"1, {channels}" if is_depthwise else f"{channels}, {self.pick(1, 2, 3, 8, 17)}"
        y = self.partner(x, f"jnp.empty((*{window}, {sizes}))")
        padding = self.pick("SAME", "VALID", each((1, 1), (0, 2), (2, -1)))
        dilation = each(1, 1, 2) if isinstance(padding, tuple) else None
        options = f"{each(1, 1, 2, 3)}, {padding!r}, {dilation}, {each(1, 1, 2)}"
        options += f", {(layout, f'{letters}IO', layout)}, {channels if is_depthwise else 1}"
        terms = math.prod(window) * max(map(x.length, range(x.rank)))
        return f"lax.conv_general_dilated({image}, {y}, {options})", 2 * x.bound * y.bound * terms


# By how often each is tried.
WEIGHTS = {
    **dict.fromkeys(("slice", "combine"), 8),
    **dict.fromkeys(("pad", "join", "select", "update", "put"), 5),
    **dict.fromkeys(("flip", "transpose", "reshape", "gather", "scatter", "reduce"), 3),
    **dict.fromkeys(("accumulate", "pool", "product", "convolve", "unary", "window"), 3),
    **dict.fromkeys(("border", "repeat", "roll", "triangle", "convert", "centre", "sort"), 1),
    **dict.fromkeys(("constant", "embed"), 2),
}
