"""What `barejax.quantize` takes, gives and refuses."""

import ctypes
import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from export import tools
from quantization.checks import INT8, each, error, normal, products, under_xla, weights

import barejax

FIRST, LAST = weights(40, 48), weights(48, 3)
X = normal(50, 40)


def mlp(x):
    hidden = jax.nn.relu(x @ FIRST)
    return hidden @ LAST


@pytest.fixture(scope="module")
def quantized():
    return barejax.quantize(mlp, X)


@pytest.fixture(scope="module")
def integer():
    return barejax.quantize(mlp, X, io="int8")


@pytest.mark.every_jax
def test_it_gives_the_same_bits_however_it_is_called(quantized):
    expected = under_xla(quantized, X)
    assert error(expected, mlp(X)) < 0.03
    np.testing.assert_array_equal(each(quantized, X), expected)
    np.testing.assert_array_equal(each(barejax.jit(quantized), X), expected)
    np.testing.assert_array_equal(barejax.jit(jax.vmap(quantized))(X), expected)
    np.testing.assert_array_equal(quantized(x=X[0]), expected[0])
    with jax.enable_x64():
        np.testing.assert_array_equal(jax.jit(quantized)(X[0].astype(float)), expected[0])


@pytest.mark.every_jax
def test_it_needs_no_xla_and_keeps_no_float_weights():
    events = []

    def note(event, *_, **__):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        quantized = barejax.quantize(lambda x: jnp.tanh(x @ jnp.sin(FIRST)) @ LAST, X)
        quantized(X[0])
    finally:
        jax.monitoring.unregister_event_duration_listener(note)
    assert events and not any("backend_compile" in event for event in events)
    matrices = [x for x in jax.make_jaxpr(quantized)(X[0]).consts if x.ndim == 2]
    assert [(x.shape, x.dtype) for x in matrices] == [(FIRST.shape, "int8"), (LAST.shape, "int8")]


def test_the_report_names_each_layers_line(quantized):
    report, start = quantized.report, inspect.getsourcelines(mlp)[1]
    assert [(x.file, x.line - start, x.shape) for x in report.layers] == [
        (__file__, 1, (48,)),
        (__file__, 2, (3,)),
    ]
    assert all(0.001 < layer.error < 0.03 for layer in report.layers)
    assert report.error == pytest.approx(error(each(quantized, X), mlp(X)), rel=1e-3)
    assert f"test_interface.py:{start + 1}  dense" in str(report)


def test_the_ends_can_be_integers(integer):
    (scale,), (zero_point,) = integer.input_scales, integer.input_zero_points
    given = np.clip(np.rint(X / scale) + zero_point, -128, 127).astype(np.int8)
    result = each(integer, given)
    assert result.dtype == np.int8
    floats = (result.astype(int) - integer.output_zero_points) * integer.output_scales
    assert error(floats, mlp(X)) < 0.03
    with pytest.raises(barejax.Error, match="argument x must be int8"):
        integer(X[0])


def test_exported_code_has_the_same_integers_and_no_floats(integer, tmp_path):
    tools.program("cc")
    (given,) = integer.quantize_inputs(X)
    built = barejax.export(integer, given[0], name="mlp", out=tmp_path, kind="shared")
    library, result = ctypes.CDLL(str(built.files[0])), np.zeros((50, 3), np.int8)
    workspace = np.zeros(built.workspace_bytes + 1, np.uint8)
    size = ctypes.c_size_t(workspace.size)
    for x, y in zip(given, result):
        assert library.mlp(x.ctypes, y.ctypes, workspace.ctypes, size) == 0
    np.testing.assert_array_equal(result, under_xla(integer, given))
    built = barejax.export(integer, given[0], name="mlp", out=tmp_path, kind="mlir")
    assert "f32" not in built.files[0].read_text()


def test_pytrees_integers_and_weights_as_arguments():
    def net(inputs, w, row):
        return {"y": (inputs["a"] + inputs["b"]) @ w, "row": row + 1, "fixed": jnp.ones(2)}

    stacks = {"a": X, "b": X[::-1].astype(float)}, np.stack([FIRST] * 50), np.arange(50)
    quantized = barejax.quantize(net, *stacks)
    assert error(under_xla(quantized, *stacks)["y"], under_xla(net, *stacks)["y"]) < 0.03
    assert products(quantized, *jax.tree.map(lambda x: x[0], stacks)) == [INT8]
    assert "The same in every sample: argument w" in str(quantized.report)
    assert quantized.input_scales == ({"a": None, "b": None}, None, None)


@pytest.mark.sweep
@pytest.mark.parametrize("wrap", [lambda fn: fn, barejax.njit])
def test_a_function_written_in_numpy(wrap):
    first, last = FIRST.astype(float), LAST.astype(float)

    def net(x):
        return np.maximum(x @ first, 0) @ last

    x = X.astype(float)
    quantized = barejax.quantize(wrap(net), x)
    assert error(each(quantized, x), net(x)) < 0.03
    assert error(under_xla(quantized, x), net(x)) < 0.03


def test_a_function_without_products_says_so():
    report = barejax.quantize(lambda x: jnp.sin(x), X).report
    assert report.error == 0 and "No matrix product" in str(report)


def with_nan():
    x = X.copy()
    x[7, 3] = np.nan
    return x


def shift(window):
    window[:-1] = window[1:]
    return window @ FIRST


@pytest.mark.parametrize(
    ("fn", "samples", "options", "message"),
    [
        (None, [X], {}, "takes a function"),
        (mlp, [X], {"io": "int4"}, 'io must be "float" or "int8"'),
        (mlp, [], {}, "needs samples"),
        (mlp, [X[:0]], {}, "no samples of argument x"),
        (mlp, [1.0], {}, "are a single float"),
        (mlp, [np.array(["a"])], {}, "have dtype"),
        (mlp, [X, X], {}, "does not take 2 stacks"),
        (mlp, [with_nan()], {}, "sample 7 of argument x holds NaN"),
        (lambda w, x: x @ w, [FIRST, X], {}, "w has 40 samples, but argument x has 50"),
        (lambda x: jnp.log(x) @ FIRST, [X], {}, "sample 0 leads to NaN"),
        (lambda x: x @ (FIRST * np.nan), [X], {}, "weights hold NaN"),
        (shift, [X], {}, "changes argument window in place"),
        (barejax.jit(mlp, static_argnums=0), [X], {}, "static argument"),
    ],
)
def test_bad_input_is_refused(fn, samples, options, message):
    with pytest.raises(barejax.Error, match=message):
        barejax.quantize(fn, *samples, **options)


def test_bad_calls_are_refused(quantized):
    with pytest.raises(barejax.Error, match=r"shape \(50, 40\), but each of its samples had"):
        quantized(X)
    with pytest.raises(barejax.Error, match="too many"):
        quantized(X[0], X[0])
    with pytest.raises(barejax.Error, match="structure"):
        quantized([X[0]])
    with pytest.raises(barejax.Error, match="complex"):
        quantized(X[0] * 1j)
    with pytest.raises(barejax.Error, match="cannot be traced"):
        jax.jit(lambda x: barejax.quantize(mlp, X)(x))(X[0])
