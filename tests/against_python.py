"""Compares a compiled function with the same function run by Python on NumPy arrays."""

import collections
import contextlib
import copy
import dataclasses
import io
import types

import jax
import numpy as np
import pytest

import barejax


def outcome(fn, args):
    """What a call returns or raises, what it prints, and what it leaves in its arguments."""
    args, printed = copy.deepcopy(args), io.StringIO()
    with contextlib.redirect_stdout(printed):
        try:
            return (fn(*args), args), None, printed.getvalue()
        except barejax.Error:
            raise
        except Exception as error:
            return None, error, printed.getvalue()


def assert_like_python(fn, calls, **options):
    compiled = barejax.jit(fn, x64=True, **options)
    for args in calls:
        args = args if isinstance(args, tuple) else (args,)
        with jax.enable_x64():
            want, want_error, want_text = outcome(fn, args)
        got, error, text = outcome(compiled, args)
        if error is not None and type(error) is not type(want_error):
            raise error
        assert (type(error), text) == (type(want_error), want_text)
        assert jax.tree.structure(got) == jax.tree.structure(want)
        for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(want)):
            assert np.shape(a) == np.shape(b)
            np.testing.assert_allclose(a, b, rtol=1e-11, atol=1e-13, err_msg=f"for {args}")
    return compiled


def _as_test(check, calls, options):
    def decorate(fn):
        def test():
            check(fn, calls, **options)

        return test

    return decorate


def like_python(*calls, **options):
    """Turns a program into a test that runs it on each of `calls`."""
    return _as_test(assert_like_python, calls, options)


def refused(*args, match, **options):
    """Turns a program into a test that it is refused, at the line that is marked `# here`."""

    def decorate(fn):
        def test():
            with pytest.raises(barejax.Error, match=match) as caught:
                barejax.jit(fn, **options)(*copy.deepcopy(args))
            error = caught.value
            assert error.location.file == fn.__code__.co_filename
            assert error.location.excerpt().endswith("# here")
            assert error.remedy

        return test

    return decorate


def rand(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def assert_identical(got, want):
    """The same types all the way down, the same order, and the same values up to rounding."""
    assert type(got) is type(want) or {type(got), type(want)} == {np.int64, np.longlong}, (
        got,
        want,
    )
    if isinstance(want, np.ndarray | np.generic | float | complex):
        if np.asarray(want).dtype.kind in "fc":
            rtol = 100 * np.finfo(np.asarray(want).dtype).eps
            np.testing.assert_allclose(got, want, rtol, strict=True)
        else:
            np.testing.assert_array_equal(got, want, strict=True)
    elif isinstance(want, list | tuple | collections.deque):
        for pair in zip(got, want, strict=True):
            assert_identical(*pair)
    elif isinstance(want, dict):
        assert_identical(list(got.items()), list(want.items()))
    elif dataclasses.is_dataclass(want) or isinstance(want, types.SimpleNamespace):
        assert_identical(vars(got), vars(want))
    else:
        assert got == want


def assert_as_undecorated(fn, calls, **options):
    """With default options, each call has the very outcome that it has without `jit`."""
    compiled = barejax.jit(fn, **options)
    for args in calls:
        (want, want_error, want_text), (got, error, text) = (
            outcome(function, args) for function in (fn, compiled)
        )
        if error is not None and not issubclass(type(want_error), type(error)):
            raise error
        assert (error is None, text) == (want_error is None, want_text), want_error
        assert_identical(got, want)
    return compiled


def as_python(*calls, **options):
    """Turns a program into a test of `assert_as_undecorated`."""
    return _as_test(assert_as_undecorated, calls, options)
