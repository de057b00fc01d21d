"""What cannot be compiled is refused at its line, with the cause and a remedy."""

import time
import traceback

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_python import refused
from jax import lax

import barejax

X = np.float32([1, -2, 3])
STATE = {"total": 0.0}
LAST = None


@refused(1.0, match="the keys of a dict")
def test_new_key(x):
    seen = {}
    if x > 0:
        seen["x"] = x  # here
    return len(seen)


@refused(X, match=r"`x` is float32\[1, 3\] on one run-time path and float32\[3\] on")
def test_shapes_differ(x):
    if x[0] > 0:  # here
        x = x[None]
    return x.sum()


@refused(1.0, match="'up' on one run-time path and 'down' on another", semantics="jax")
def test_strings_differ(x):
    return "up" if x > 0 else "down"  # here


@refused(-1.0, match="the result is None on the path taken", semantics="jax")
def test_none_on_the_path_taken(x):
    if x > 0:  # here
        return x


@refused(X, match=r"truth of an array of type bool\[3\] is ambiguous")
def test_array_as_condition(x):
    return 1 if x > 0 else 0  # here


@refused(1.0, match="`range` needs integers")
def test_range_of_a_float(x):
    for _ in range(x):  # here
        pass


@refused(3, match="takes items from an iterator")
def test_iterator_in_a_run_time_loop(n):
    items, total = iter([1, 2, 3]), 0
    for _ in range(n):
        total += next(items)  # here
    return total


@refused(3, match="`time` has an effect or a state", semantics="jax")
def test_hidden_state_in_a_run_time_loop(n):
    total = 0.0
    for _ in range(n):
        total += time.time()  # here
    return total


def test_a_refusal_leaves_globals_as_they_were():
    def remember(x):
        global LAST
        LAST = STATE["total"] = x

    with pytest.raises(barejax.Error, match="changes a global"):
        jax.vmap(barejax.jit(remember))(np.ones(2))
    assert (LAST, STATE) == (None, {"total": 0.0})


@refused(X, match=r"target of `\+=`", semantics="jax")
def test_write_after_augmenting_an_alias(x):
    y = x
    y += 1
    x[0] = 0  # here


@refused(np.ones((2, 3)), match="may or may not change an argument")
def test_view_that_may_be_a_copy(a):
    a.T.reshape(2, 3)[0] = 0  # here


@refused(X, match="assigns to an array from outside it")
def test_write_from_a_transformed_function(x):
    def body(i, _):
        x[i] = 0

    lax.fori_loop(0, 3, body, None)  # here


@refused(X, 2, match="does not have its 2 items")
def test_slice_that_runs_off_the_end(x, k):
    return x[k : k + 2]  # here


@refused(X, match="does not fit the selection")
def test_value_of_the_wrong_shape(x):
    x[:2] = x  # here


@refused(X, match="complex value")
def test_complex_into_real(x):
    x[0] = x[1] * 1j  # here


@refused(1.0, match="can only be printed or raised")
def test_string_as_data(x):
    return len(f"{x}")  # here


@refused(X, match="cannot take run-time values")
def test_numpy_function_that_jax_lacks(x):
    return np.busday_count(x, x)  # here


@refused(X, match="incompatible shapes")
def test_error_from_jax(x):
    if x[0] > 0:
        return x + jnp.ones(2)  # here
    return x


@refused(X, match="Python needs the truth", capture="trace")
def test_trace_mode_converts_nothing(x):
    return 1 if x[0] > 0 else 0  # here


@refused(X, match="it calls `locals`")
def test_function_that_looks_at_its_frame(x):
    return locals()["x"]  # here


def test_our_frames_are_hidden_unless_debugging(monkeypatch):
    def files():
        with pytest.raises(barejax.Error) as caught:
            barejax.jit(lambda x: jax.lax.add(x, x[1:]))(X)
        return [frame.filename for frame in traceback.extract_tb(caught.tb)]

    monkeypatch.setenv("BAREJAX_DEBUG", "0")
    assert not any("barejax/capture" in file for file in files())
    monkeypatch.setenv("BAREJAX_DEBUG", "1")
    assert any("barejax/capture" in file for file in files())


def test_the_users_own_exception_passes_through():
    def strict(x):
        if x.ndim != 2:
            raise LookupError("a matrix, please")

    with pytest.raises(LookupError, match="a matrix, please"):
        barejax.jit(strict)(X)


@refused(X, match="too long to unroll, and cannot stay a loop")
def test_long_loop_that_needs_constants(x):
    parts = {}
    for i in range(1_000_000):
        parts[f"k{i}"] = x[0] * i  # here
    return sum(parts.values())


@refused(3, match="cannot be a new key")
def test_run_time_key_beside_a_name(n):
    seen = {"total": 0}
    seen[n] = 1  # here


@refused(-1, match="an integer to a negative power")
def test_negative_integer_power(n):
    return 2 ** int(n)  # here


@refused(1.0, match="`n` is a single number on the path taken")
def test_number_where_other_paths_have_an_array(x):
    n = 0
    if x < 0:
        n = n + x * np.ones(3)
    return np.sum(n)  # here
