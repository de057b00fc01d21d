"""JAX's callbacks and `jax.debug.print`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_xla import check, compiled
from jax import lax
from jax.experimental import checkify, io_callback

X = np.float32([0.5, 1.5, 2.5])


def test_pure_callback_with_pytrees():
    def host(pair):
        assert isinstance(pair["x"], jax.Array)
        return np.sort(pair["x"])[::-1], np.int32(pair["n"] + 1)

    def fn(x):
        shapes = jax.ShapeDtypeStruct(x.shape, x.dtype), jax.ShapeDtypeStruct((), np.int32)
        return jax.pure_callback(host, shapes, {"x": x * 2, "n": 3})

    check(fn, X)


def test_effects_run_in_order_and_may_keep_their_arguments():
    seen = []

    def step(total, x):
        jax.debug.callback(seen.append, total)
        count = io_callback(lambda: np.int32(len(seen)), jax.ShapeDtypeStruct((), np.int32))
        return total + x, count

    _, counts = compiled(lambda x: lax.scan(step, 0.0, x))(X)
    assert counts.tolist() == [1, 2, 3]
    assert [float(total) for total in seen] == [0, 0.5, 2]


def test_a_callback_keeps_the_precision_of_its_function():
    fn = compiled(lambda x: jax.pure_callback(lambda y: y / 3, x, x), x64=True)
    assert fn(np.float64(1)) == 1 / 3


def test_an_exception_reaches_the_caller():
    def host(x):
        raise KeyError(float(x[0]))

    with pytest.raises(KeyError, match=r"0\.5"):
        compiled(lambda x: jax.pure_callback(host, x, x))(X)


def test_results_of_symbolic_size():
    def host(x):
        return np.sort(x), np.sum(x), np.repeat(x, 2) > 0, -x

    def fn(x):
        twice = jax.ShapeDtypeStruct((2 * x.shape[0],), bool)
        return jax.pure_callback(host, (x, x.sum(), twice, x), x)

    symbolic = compiled(fn, shapes=("n",))
    for size in (5, 0, 1, 40):
        x = np.arange(size, 0, -1, dtype=np.float32) - 2
        for got, want in zip(symbolic(x), host(x), strict=True):
            np.testing.assert_array_equal(got, want)
    assert symbolic.cache_info().compiles == 1


def test_debug_print_writes_what_jax_does(capsys):
    def fn(x):
        show = jax.debug.print(ordered=True)
        show("{} and {name:7.2f} {{}} {}", x, "text", name=x[1])
        jax.debug.print("no fields", x[0], x > 1, ordered=True, skip_format_check=True)
        show("{0!r} {0[1]} {0.shape} {1} {0!s:>20}", x, {"key": x[0]})
        show("{} {!s} {}", x[0] / 5, x[0] / 5, jnp.asarray(0.1))
        with np.printoptions(precision=1):
            show("{}", x / 7)

    jax.jit(fn)(X)
    jax.effects_barrier()
    want = capsys.readouterr().out
    compiled(fn)(X)
    assert capsys.readouterr().out == want


def test_checkify():
    def fn(x):
        checkify.check(x[0] > 1, "too small: {}", x[0])
        return x[5]

    error, _ = compiled(checkify.checkify(fn))(X)
    assert "too small: 0.5" in error.get()
