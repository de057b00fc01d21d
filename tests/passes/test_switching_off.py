"""Each optimisation can be switched off, which changes the code and not the answers."""

import functools

import against_xla
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from embedded import chips

import barejax
from barejax.pipeline import selection

RANDOM = np.random.default_rng(0)
MATRIX = RANDOM.uniform(-1, 1, (256, 256)).astype(np.float32)
VECTOR = RANDOM.uniform(-1, 1, 256).astype(np.float32)
TABLE = RANDOM.permutation(256).astype(np.int32)


def arrays(w, x, keep):
    row = w[0]
    hidden = jax.nn.softmax(w @ w / 3 + x)
    waves = jnp.fft.fft(x[:8]) * np.exp(1j * np.arange(8)).astype(np.complex64)
    edges = jnp.pad(hidden[::2, 1:].T, 1).reshape(-1)[:300]
    return (
        jnp.concatenate([edges, jnp.cumsum(x)]),
        waves,
        w.at[2].set(w[1]).at[1].set(w[3] * 2),
        jax.lax.cond(keep, lambda: x, lambda: row),
    )


def loops(w, x, table, n):
    y, z = np.zeros_like(x), np.zeros_like(w)
    for i in range(len(w)):
        for j in range(len(x)):
            z[i, j] = w[i, j] * x[j]
    k = 0
    while k < n:
        y[k] += x[k + 2]
        k += 1
    for k in range(n):
        y[k] *= x[k + 3]
    for i in range(n):
        for k in range(i):
            for c in range(2):
                y[i] += w[i, k] * x[k + c]
    at, state = table[0], x[0]
    for _ in range(n):
        at = table[at]
        trial = state + x[at]
        if np.exp(trial) < 2:
            state = trial
    steps = [state]
    for k in range(n):
        steps.append(x[k])
    for i in range(len(w)):
        for j in range(i):
            z[i, j] += np.sin(x[j])
    return y, z, at, state, np.array(steps)


def gradient(w, x):
    def loss(w):
        return jax.lax.scan(lambda h, _: (jnp.tanh(w @ h / 9), h[0]), x, length=3)[0].sum()

    return jax.grad(loss)(w)


def firmware(window, frame, state):
    window = jnp.concatenate([window[1:], frame[None]])
    image = window[None, None]
    for kernel in KERNELS:
        orders = "NCHW", "HWIO", "NCHW"
        total = jax.lax.conv_general_dilated(
            image, kernel, (1, 1), "SAME", None, None, orders, preferred_element_type=jnp.int32
        )
        image = ((total + TABLE[:8, None, None]) >> 8).astype(jnp.int8)
    return window, image.max((2, 3)), STEP @ state @ STEP.T


def in_a_loop(window, frames, state):
    def step(carried, frame):
        window, scores, state = firmware(carried[0], frame, carried[1])
        return (window, state), scores

    return jax.lax.scan(step, (window, state), frames)


KERNELS = [RANDOM.integers(-127, 128, (3, 3, inputs, 8), np.int8) for inputs in (1, 8)]
STEP = np.float32(np.eye(4) + 0.1 * np.eye(4, k=1))
SIGNALS = *(RANDOM.integers(-127, 128, (n, 12), np.int8) for n in (20, 2)), MATRIX[:4, :4].copy()
FOR_EXPORT = [
    *("unroll-matrices", "narrow-constants", "shift-in-place", "pad-in-place"),
    *("put-channels-last", "fold-constants", "fuse-epilogues", "stream-rows"),
]
IN_THE_JIT = [name for name in selection.optimisations() if name not in FOR_EXPORT]
PROGRAMS = {
    arrays: (MATRIX, VECTOR, np.True_),
    loops: (MATRIX, VECTOR, TABLE, np.int32(200)),
    gradient: (MATRIX, VECTOR),
}


@functools.cache
def expected(function):
    return (function if function is loops else jax.jit(function))(*PROGRAMS[function])


def code_of(function):
    return barejax.jit(function).lower(*PROGRAMS[function]).as_text("llvm", locations=False)


@pytest.mark.parametrize("names", [*IN_THE_JIT, ",".join(IN_THE_JIT)])
def test_answers_stay_right(names, monkeypatch):
    monkeypatch.setenv(selection.DISABLE_VARIABLE, names)
    monkeypatch.setenv("BAREJAX_DEBUG", "1")
    for function, given in PROGRAMS.items():
        against_xla.assert_same(barejax.jit(function)(*given), expected(function), 1e-4)


@pytest.mark.parametrize("name", IN_THE_JIT)
def test_the_code_changes(name, monkeypatch):
    def differs(function):
        monkeypatch.delenv(selection.DISABLE_VARIABLE, raising=False)
        usual = code_of(function)
        monkeypatch.setenv(selection.DISABLE_VARIABLE, name)
        return code_of(function) != usual

    assert differs(loops) or differs(arrays)


@pytest.mark.parametrize("name", [*FOR_EXPORT, "fuse"])
def test_firmware_changes_and_stays_right(name, monkeypatch, tmp_path):
    barejax.export(in_a_loop, *SIGNALS, name="f", out=tmp_path / "usual", target="cortex-m4")
    monkeypatch.setenv(selection.DISABLE_VARIABLE, name)
    chips.check_all("cortex-m4", tmp_path, {"f": (in_a_loop, *SIGNALS)})
    assert (tmp_path / "libf.a").read_bytes() != (tmp_path / "usual" / "libf.a").read_bytes()


def test_a_tiled_sum_keeps_a_start_that_fusion_has_not_rewritten(monkeypatch):
    monkeypatch.setenv(selection.DISABLE_VARIABLE, "fuse")
    text = """
    func.func @main(%x: tensor<1000000xi32>, %start: i32) -> i32 {
      %0 = tensor.from_elements %start : tensor<i32>
      %1 = linalg.reduce { arith.addi } ins(%x : tensor<1000000xi32>) outs(%0 : tensor<i32>)
                                        dimensions = [0]
      %2 = tensor.extract %1[] : tensor<i32>
      return %2 : i32
    }"""
    summed = barejax.jit(lambda x, start: start, passes=[lambda module: text])
    assert summed(np.ones(10**6, np.int32), np.int32(12345)) == 10**6 + 12345


def test_it_reaches_the_key_of_the_cache(monkeypatch):
    def key(names):
        monkeypatch.setenv(selection.DISABLE_VARIABLE, names)
        return barejax.jit(jnp.sin).lower(VECTOR).fingerprint()

    assert len({key(""), key("fuse"), key("fuse,tile")}) == 3
    assert key(" tile, fuse,") == key("fuse,tile")


@pytest.mark.parametrize(
    ("name", "message"),
    [("fuze", "'fuze', which is not a pass"), ("bufferize", "which is a required pass")],
)
def test_other_names_are_refused(name, message, monkeypatch, tmp_path):
    monkeypatch.setenv(selection.DISABLE_VARIABLE, f"tile,{name}")
    with pytest.raises(barejax.Error, match=message):
        barejax.jit(jnp.sin)(VECTOR)
    with pytest.raises(barejax.Error, match=message):
        barejax.export(jnp.sin, VECTOR, name="sine", out=tmp_path)
