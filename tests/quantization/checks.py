"""Seeded data, and comparisons of a quantised function with the float one and with XLA."""

import jax
import numpy as np

import barejax
from barejax.autodiff.reading import all_equations


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def weights(*shape, seed=0):
    return normal(*shape, seed=seed) * np.float32(np.prod(shape[:-1]) ** -0.5)


def error(actual, exact):
    actual, exact = (
        np.concatenate([np.ravel(x) for x in jax.tree.leaves(tree)]).astype(float)
        for tree in (actual, exact)
    )
    return np.linalg.norm(actual - exact) / np.linalg.norm(exact)


def under_xla(fn, *stacks):
    return jax.jit(jax.vmap(lambda *arguments: fn(*arguments)))(*stacks)


def each(fn, *stacks):
    results = [fn(*sample) for sample in zip(*stacks)]
    return jax.tree.map(lambda *leaves: np.stack(leaves), *results)


def check(fn, shape, tolerance, io="float", count=100):
    """Quantises `fn`, and compares it with `fn` on samples that it has not seen."""
    quantized = barejax.quantize(fn, normal(count, *shape), io=io)
    unseen = normal(20, *shape, seed=1)
    (given,) = quantized.quantize_inputs(unseen)
    result = under_xla(quantized, given)
    if io == "int8":
        jax.tree.map(np.testing.assert_array_equal, each(quantized, given), result)
    assert error(quantized.dequantize_outputs(result), under_xla(fn, unseen)) < tolerance
    assert quantized.report.error < tolerance
    return quantized


def equations(fn, *arguments):
    return list(all_equations(jax.make_jaxpr(fn)(*arguments)))


def products(fn, *arguments):
    """The dtypes of the operands and the result of each product, at any depth."""
    return [
        tuple(x.aval.dtype.name for x in (*equation.invars, *equation.outvars))
        for equation in equations(fn, *arguments)
        if equation.primitive.name in ("dot_general", "conv_general_dilated")
    ]


def kinds(quantized):
    return [layer.kind for layer in quantized.report.layers if layer.dtype == "int8"]


INT8 = "int8", "int8", "int32"
