"""Seeded random networks, of the layers that run on microcontrollers."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


class _Builder:
    """Draws layers. Each is a function of the activations, whose type it follows."""

    def __init__(self, seed, dtype):
        self.random, self.dtype = np.random.default_rng(seed), np.dtype(dtype)
        self.rank = self.pick(1, 2, 2, 2)
        self.channels_last = self.pick(True, True, False)
        axes = "HW"[: self.rank]
        self.layout = f"N{axes}C" if self.channels_last else f"NC{axes}"
        self.orders = self.layout, self.pick(f"{axes}IO", f"OI{axes}"), self.layout
        self.wide = np.dtype(np.float32 if self.dtype.kind == "f" else np.int32)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def items(self, shape, dtype):
        if dtype.kind == "f":
            return self.random.uniform(-1, 1, shape).astype(dtype)
        limits = np.iinfo(dtype)
        return self.random.integers(limits.min, limits.max, shape, dtype, endpoint=True)

    def spread(self, batch, spatial, channels):
        return (batch, *spatial, channels) if self.channels_last else (batch, channels, *spatial)

    def finish(self, shape, terms):
        """From sums to activations."""
        if self.dtype.kind == "f":
            bias, squash = self.items(shape, self.dtype), self.pick(jax.nn.relu, jnp.tanh)
            return lambda total: squash(total / terms**0.5 + bias)
        bias = self.random.integers(-3000, 3000, shape, np.int32)
        factor = self.random.integers(2**30, 2**31, shape, np.int32)
        shift = self.random.integers(4, 7, shape, np.int32) + int(np.log2(terms) / 2)
        limits = np.iinfo(self.dtype)
        return lambda total: jnp.clip(
            (lax.mulhi(total + bias, jnp.broadcast_to(factor, total.shape)) >> shift) + 3,
            limits.min,
            limits.max,
        ).astype(self.dtype)

    def weights(self, shape):
        return self.items(shape, self.dtype if self.dtype.kind == "f" else np.dtype(np.int8))

    def convolution(self, x, keeps_shape=False):
        inputs = x.shape[self.layout.index("C")]
        groups = self.pick(1, 1, inputs)
        outputs = inputs if keeps_shape or groups > 1 else self.pick(3, 8, 16, 21)
        window = [self.pick(1, 1, 2, 3, 3, 5) for _ in range(self.rank)]
        strides = [1 if keeps_shape else self.pick(1, 1, 2, 3) for _ in window]
        dilation = [self.pick(1, 1, 1, 2) for _ in window]
        sizes = {"I": inputs // groups, "O": outputs, **dict(zip("HW", window))}
        kernel = self.weights([sizes[name] for name in self.orders[1]])
        edges = []
        for size, step in zip(window, dilation):
            reach = (size - 1) * step
            before = self.random.integers(reach + 1).item()
            edges.append((before, reach - before + (0 if keeps_shape else self.pick(0, 0, 2))))
        # `jax.jit` folds zeros into an integer convolution, and then differs from JAX's single
        # operations on some narrow images.
        filler = self.dtype.type(self.pick(0 if self.dtype.kind == "f" else 125, 7))
        finish = self.finish(self.spread(1, [1] * self.rank, outputs), kernel.size // outputs)

        def layer(x):
            padded = jnp.pad(x, self.spread((0, 0), edges, (0, 0)), constant_values=filler)
            wide = (padded, kernel)
            if kernel.dtype != x.dtype:
                wide = padded.astype(self.wide), kernel.astype(self.wide)
            options = {"feature_group_count": groups, "preferred_element_type": self.wide}
            total = lax.conv_general_dilated(
                *wide, strides, "VALID", None, dilation, self.orders, **options
            )
            return finish(total)

        return layer

    def residual(self, x):
        inner = [self.convolution(x, keeps_shape=True) for _ in range(self.pick(1, 2))]

        def layer(x):
            y = x
            for each in inner:
                y = each(y)
            return jnp.maximum(x, y) if self.dtype.kind == "f" else x // 2 + y // 2

        return layer

    def pooling(self, x):
        size, step = self.pick((2, 2), (3, 2), (3, 1))
        window, strides = (self.spread(1, [n] * self.rank, 1) for n in (size, step))
        least = -np.inf if self.dtype.kind == "f" else np.iinfo(self.dtype).min
        start = np.array(least, self.dtype)
        return lambda x: lax.reduce_window(x, start, lax.max, window, strides, "SAME")

    def head(self, x):
        axes = tuple(k for k, name in enumerate(self.layout) if name in "HW")
        is_pooled = self.pick(True, False)
        terms = x.shape[self.layout.index("C")] if is_pooled else x.size // x.shape[0]
        matrix, finish = self.weights((terms, self.pick(2, 7, 12))), self.finish((), terms)

        def layer(x):
            if is_pooled:
                x = (
                    x.sum(axes, self.wide) / 64
                    if self.dtype.kind == "f"
                    else x.sum(axes, self.wide) >> 6
                ).astype(x.dtype)
            flat = x.reshape(len(x), -1)
            return finish(lax.dot(flat, matrix, preferred_element_type=self.wide))

        return layer


def network(seed, dtype):
    """A function, and an argument for it."""
    builder = _Builder(seed, dtype)
    spatial = [builder.pick(9, 16, 25), builder.pick(5, 8)] if builder.rank == 2 else [61]
    shape = builder.spread(builder.pick(1, 1, 1, 2), spatial, builder.pick(1, 3, 16))
    example = builder.items(shape, builder.dtype)
    kinds = [builder.convolution] * 3 + [builder.residual, builder.pooling]
    makers = [builder.convolution, *(builder.pick(*kinds) for _ in range(builder.pick(1, 3, 4)))]
    layers, x = [], example
    for make in makers + [builder.head] * builder.pick(0, 1):
        layers.append(make(x))
        x = jax.eval_shape(layers[-1], x)

    def run(x):
        for layer in layers:
            x = layer(x)
        return x

    return run, example
