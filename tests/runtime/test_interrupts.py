"""Ctrl-C ends compiled code and compilations, as a `KeyboardInterrupt`. A failure may be a hang."""

import contextlib
import faulthandler
import gc
import itertools
import signal
import sys
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import barejax
from barejax.mlir import ir
from barejax.pipeline.kernel import cost_model

X = np.linspace(0, 1, 64)


def series(x, n):
    out = np.zeros(len(x))
    for i in range(len(x)):
        for k in range(n):
            out[i] += np.sin(x[i] * k)
    return out


def escape(x, n):
    out = np.zeros(len(x), np.int64)
    for i in range(len(x)):
        z, k = 0.0, 0
        while k < n and z < 1.05:
            z, k = z * z / 10 + x[i], k + 1
        out[i] = k
    return out


def empty_inner_loop(x, n):
    out = np.zeros(len(x))
    for i in range(len(x)):
        for j in range(n):
            for k in range(int(x[0])):
                out[i] += x[i] * k + j
    return out


def triples(x, n):
    y = np.arange(min(n, 300_000) if n > 0 else 0) / 9
    return np.sin(x[:, None, None] * y[:, None] + y).sum((1, 2))


def layers(x, n):
    """Its kernel recurs, and so becomes a function."""
    return series(series(series(series(x, n), n), n), n)


@pytest.mark.parametrize(
    ("fn", "shapes", "threads"),
    [
        (series, "static", 1),
        (series, ("m", None), 2),
        (escape, "static", 2),
        (empty_inner_loop, "static", 1),
        (triples, "static", 2),
        (layers, "static", 1),
    ],
)
def test_a_kernel_that_would_never_end_stops(fn, shapes, threads):
    compiled = barejax.jit(fn, shapes=shapes, threads=threads)
    np.testing.assert_allclose(compiled(X, 9), fn(X, 9))
    compiled(X, -(2**50))  # Another version takes a wide integer.
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
        compiled(X, 2**50)
    np.testing.assert_allclose(compiled(X, 9), fn(X, 9))


@pytest.mark.parametrize("fn", [series, escape, triples])
def test_polls_change_no_answer(fn, monkeypatch):
    monkeypatch.setattr(cost_model, "POLL_INTERVAL", 200)
    monkeypatch.setattr(cost_model, "LONGEST_STRETCH", 400)
    compiled = barejax.jit(fn)
    for n in (0, 1, 7, 37, 200):
        np.testing.assert_allclose(compiled(X, n), fn(X, n), atol=1e-9)


def test_one_light_pass_over_an_array_has_no_poll():
    def polls(fn):
        lowered = barejax.jit(fn, shapes=("n, m",)).lower(np.ones((9, 9), np.float32))
        return "call i32 @barejax_poll" in lowered.as_text("llvm")

    assert not polls(lambda x: (x * x).sum(1))
    assert polls(lambda x: x @ x.T)


def smooth(x, k):
    while k > 0:
        x, k = (x + jnp.roll(x, 1)) / 2, k - 1
    return x[x > 0.5].sum()


def calls_in(work, interrupt_at=None):
    """Counts the calls of Python functions that `work` makes."""
    calls = itertools.count()

    def watch(frame, event, _):
        if event == "call" and next(calls) == interrupt_at:
            sys.setprofile(None)
            signal.raise_signal(signal.SIGINT)

    sys.setprofile(watch)
    try:
        work()
    finally:
        sys.setprofile(None)
    return next(calls)


USES = {
    "call": lambda f: f(X, 2),
    "lower": lambda f: f.lower(X, 2).as_text("asm") and None,
    "jax.grad": lambda f: jax.grad(f)(X, 2),
}


@pytest.mark.parametrize(
    ("use", "moments"),
    [
        pytest.param("call", 12, marks=pytest.mark.every_jax),
        *(pytest.param(use, 300, marks=pytest.mark.sweep) for use in USES),
    ],
)
def test_at_any_moment_of_a_compilation(use, moments):
    run = USES[use]
    wanted, total = run(barejax.jit(smooth)), calls_in(lambda: run(barejax.jit(smooth)))
    for moment in np.random.default_rng(0).integers(0, total * 0.9, moments):
        compiled = barejax.jit(smooth)
        with pytest.raises(KeyboardInterrupt):
            calls_in(lambda: run(compiled), moment)
        assert not jax.config.jax_enable_x64
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    np.testing.assert_array_equal(run(compiled), wanted)


def interrupt(*_):
    signal.raise_signal(signal.SIGINT)
    return ir.WalkResult.INTERRUPT


class Finalised:
    def __del__(self):
        interrupt()


def in_a_collection(_):
    gc.callbacks.append(interrupt)
    try:
        gc.collect(0)
    finally:
        gc.callbacks.remove(interrupt)


def swallowed_and_then_endless(_):
    with contextlib.suppress(KeyboardInterrupt):
        interrupt()
    while True:
        pass


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "step",
    [
        lambda module: module.operation.walk(interrupt),
        lambda _: Finalised() and None,
        in_a_collection,
        swallowed_and_then_endless,
    ],
    ids=["callback", "finaliser", "collection", "swallowed"],
)
def test_where_python_would_lose_it(step):
    with pytest.raises(KeyboardInterrupt):
        barejax.jit(np.sin, passes=[barejax.Pass(step, before="bufferized")])(X)


def test_a_handler_that_a_library_has_set_in_c_stays(tmp_path):
    faulthandler.register(signal.SIGINT, log := (tmp_path / "log").open("w"))
    try:
        barejax.jit(np.sin).lower(X)
        signal.raise_signal(signal.SIGINT)
    finally:
        faulthandler.unregister(signal.SIGINT)
        log.close()
    assert "most recent call first" in (tmp_path / "log").read_text()
