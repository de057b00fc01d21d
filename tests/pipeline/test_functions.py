"""Code that recurs is traced once and stays a function, and the answers do not show it."""

import re
from contextlib import closing

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_python import assert_as_undecorated, rand
from export import machines

import barejax
from barejax.backend.partition import partition
from barejax.capture.functions import sharing


def calls(compiled, *args, stage="mlir"):
    return len(re.findall(r"call @function_\d+", compiled.lower(*args).as_text(stage)))


def lines(compiled, *args):
    return compiled.lower(*args).as_text("mlir").count("\n")


def doubled(leaf, levels):
    """Each level calls the one below it twice."""
    if not levels:
        return leaf
    below = doubled(leaf, levels - 1)

    def level(a, s):
        return below(a, below(a, s) * 0.5) + 1

    return level


def gather(a, s):
    for i in range(len(a)):
        if a[i] > s:
            s = s * 0.9 + a[i] * 0.01
    return s


def scatter(a, s):
    for i in range(1, len(a), 3):
        a[i] = 0.5 * a[i - 1] + 0.01 * s
        s = 0.5 * s + a[i]
    return s


def test_the_code_grows_with_the_levels_and_not_with_the_calls():
    few, many = (barejax.jit(doubled(gather, levels)) for levels in (8, 24))
    assert lines(many, rand(100), 0.1) < 4 * lines(few, rand(100), 0.1)
    assert calls(many, rand(100), 0.1, stage="bufferized") > 24


@pytest.mark.parametrize("leaf", [gather, scatter])
@pytest.mark.parametrize("shapes", ["static", ("n", None)])
def test_levels_of_helpers(leaf, shapes):
    assert_as_undecorated(doubled(leaf, 6), [(rand(100), 0.1)], shapes=shapes)


def test_stores_happen_in_the_callers_memory():
    lowered = barejax.jit(doubled(scatter, 8)).lower(rand(1000), 0.1)
    assert "call @function" in (text := lowered.as_text("bufferized"))
    assert "memref.copy" not in text


def test_views_and_aliases():
    def mix(a, b, s):
        for i in range(len(a)):
            a[i] = 0.3 * a[i] + 0.2 * b[len(a) - 1 - i] + 0.01 * s
        return a[3] + s / 2

    def level(below):
        return lambda a, b, s: below(b, a, below(a, b, s))

    helper = level(level(level(level(mix))))

    def whole(x, y, k):
        s = helper(x[0], y[1], 1.0) + helper(x[k], x[1], 2.0) + helper(x[1], x[k], 3.0)
        row = x[2]
        return s + helper(row, row, s) + helper(y[k], y[0], s) + helper(x[k], y[k], s)

    assert_as_undecorated(whole, [(rand(3, 90), rand(3, 90, seed=1), k) for k in (0, 1)])


@pytest.mark.parametrize("limit", [3, 40, 1000])
def test_a_raise_keeps_the_stores_of_callee_and_caller(limit):
    def leaf(a, s):
        s = scatter(a, s)
        a[0] += 1
        if a[0] > limit:
            raise ValueError(f"after {a[0]}")
        return s

    inner = doubled(leaf, 6)

    def outer(a, b):
        b[5] = 1
        b[6] = inner(a, 0.5)

    def outcome(fn):
        a, b = np.zeros(100), np.zeros(100)
        try:
            fn(a, b)
        except ValueError as error:
            return a, b, str(error)
        return a, b, None

    got, want = outcome(compiled := barejax.jit(outer)), outcome(outer)
    np.testing.assert_allclose(got[:2], want[:2])
    assert got[2] == want[2]
    assert calls(compiled, np.zeros(100), np.zeros(100))


def test_a_helper_sees_what_changes_between_its_calls(monkeypatch):
    monkeypatch.setattr(sharing, "_WORTH_SHARING", 0)
    monkeypatch.setattr(sharing, "_SMALLEST", 0)

    def whole(x, y):
        scale, table, log, kept = 2.0, {"k": 1.0}, [], np.ones(3)

        def reads(v):
            return v * scale + table["k"] + y[0] + kept[1]

        def appends(v):
            log.append(v)
            return v + len(log)

        def same(v, w):
            return v if v is w else v + w

        results = [reads(x), reads(x), reads(x)]
        scale = 3.0
        results += [reads(x), reads(x), reads(x)]
        table["k"] = x[1]
        results += [reads(x), reads(x), reads(x)]
        y[0] = 7
        results += [reads(x), reads(x), reads(x)]
        kept[1] = 9
        results += [reads(x), appends(1), appends(1), appends(1), appends(1)]
        own = x * 2
        results += [same(own, y), same(own, y), same(own, y), same(own, own), same(own, own)]
        same(own, own)[0] = 100
        return [np.sum(result) for result in results]

    assert_as_undecorated(whole, [(rand(3), rand(3, seed=1))])


def test_a_helper_sees_a_buffer_and_the_error_state(monkeypatch):
    monkeypatch.setattr(sharing, "_WORTH_SHARING", 0)
    monkeypatch.setattr(sharing, "_SMALLEST", 0)

    def scaled(x, buffer):
        return np.log(x + buffer[0])

    def whole(x):
        buffer, results = bytearray(1), []
        for k in (1, 1, 1, 1, 2):
            buffer[0] = k
            results.append(scaled(x, buffer))
        results += [scaled(x, (1,)), scaled(x, (1,)), scaled(x, (1,))]
        with np.errstate(invalid="raise"):
            return [*results, scaled(x, (1,))]

    with np.errstate(invalid="ignore"):
        assert_as_undecorated(whole, [(np.ones(2),), (np.full(2, -5.0),)])


def network(weights, x):
    for k, (w, v) in enumerate(weights):
        y = x - x.mean(-1, keepdims=True)
        y = y / jnp.sqrt((y * y).mean(-1, keepdims=True) + 1e-5)
        x = x + jax.nn.gelu(jax.nn.softmax(y @ w) @ v + k / 10) * np.arange(x.shape[-1]) / 200
    return x


def weights(layers, width):
    draw = np.random.default_rng(0).normal
    return [tuple(np.float32(draw(size=(2, width, width)) / 8)) for _ in range(layers)]


def test_layers_share_one_function():
    compiled, x = barejax.jit(network), np.float32(rand(300, 160))
    given = weights(20, 160)
    np.testing.assert_allclose(compiled(given, x), jax.jit(network)(given, x), 1e-3, 1e-4)
    assert lines(compiled, weights(80, 160), x) < 1.5 * lines(compiled, given, x)


def test_layers_with_custom_rules_are_alike_only_if_their_functions_are():
    def scaling(factor):
        activation = jax.custom_jvp(lambda y: y * factor)
        activation.defjvp(lambda primals, tangents: (primals[0], tangents[0]))
        return activation

    def stack(x):
        for k in range(80):
            x = scaling(2.0 if k == 77 else 0.5)(jax.nn.relu(x + 1) - jnp.cos(x))
        return x

    compiled, x = barejax.jit(stack, capture="trace"), np.float32(rand(30))
    np.testing.assert_allclose(compiled(x), stack(x), 1e-5)
    assert calls(compiled, x)


def test_their_gradient():
    def loss(given, x):
        return (network(given, x) ** 2).mean()

    given, x = weights(14, 12), np.float32(rand(5, 12))
    got, want = barejax.jit(jax.grad(loss))(given, x), jax.jit(jax.grad(loss))(given, x)
    np.testing.assert_allclose(jax.tree.leaves(got), jax.tree.leaves(want), 1e-3, 1e-5)


def test_users_passes_get_the_whole_program_in_main():
    given, x = weights(20, 8), np.float32(rand(2, 8))
    assert calls(barejax.jit(network), given, x)
    assert not calls(barejax.jit(network, passes=[barejax.Pass("canonicalize")]), given, x)


@pytest.mark.parametrize("target", ["host", "cortex-m4", "gcc"])
def test_exported(target, tmp_path):
    machine, fn = machines.machine_for(target, tmp_path), doubled(scatter, 7)
    a, s = np.float32(rand(200)), np.float32(0.5)
    machine.add("levels", fn, a, s)
    with closing(machine.link()):
        outcome = machine.call("levels", [], (a, s), s)
    np.testing.assert_allclose(outcome.results, [fn(a, s)], 1e-4)
    np.testing.assert_allclose(outcome.inputs[0], a, 1e-4, 1e-6)


def test_a_call_in_a_small_loop_is_inlined_so_that_the_loop_is_vectorised():
    @jax.jit
    def step(v):
        for k in range(20):
            v = jnp.sin(v) + k
        return v

    def each(x):
        return jax.lax.map(lambda v: step(step(step(step(step(step(v)))))), x)

    assert not calls(barejax.jit(each, capture="trace"), np.float32(rand(100)))


def test_a_large_module_is_compiled_in_parts():
    def different(x, w):
        for k in range(2, 26):
            x = jnp.tanh(x[:, : 40 + k] @ w[: 40 + k]) / k
        return x

    args = np.float32(rand(50, 70)), np.float32(rand(70, 70))
    compiled = barejax.jit(different, capture="trace")
    assert len(partition(compiled.lower(*args).llvm_ir()[0][0])) == 2
    np.testing.assert_allclose(compiled(*args), different(*args), 1e-3, 1e-6)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.float32])
def test_constants_that_are_folded_give_the_bits_of_xla(dtype):
    def constants(x):
        lax, a = jax.lax, jnp.asarray(np.array([[-128, -7, 0], [3, 100, 127]]).astype(dtype))
        b = lax.add(lax.broadcasted_iota(dtype, (2, 3), 1), dtype(2))
        binary = lax.add, lax.sub, lax.mul, lax.div, lax.rem, lax.max, lax.min, lax.lt, lax.ne
        results = [op(a, b) for op in binary] + [lax.neg(a), lax.sign(a), jnp.where(a > b, a, b)]
        results += [a.T.reshape(2, 3), jnp.concatenate([a[:, ::2], b[:, 1:2]], 1), a.astype(bool)]
        return jnp.stack([result.astype(np.float32) for result in results]) + x

    compiled, x = barejax.jit(constants, capture="trace"), np.float32(0)
    np.testing.assert_array_equal(compiled(x), constants(x))
    assert "arith.mul" not in compiled.lower(x).as_text("mlir")
