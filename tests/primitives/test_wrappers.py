"""Refs, values that hold nothing, wrapped jaxprs, and other people's primitives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_xla import check, compiled
from jax import lax
from jax.experimental import sparse
from jax.extend.core import Primitive
from jax.interpreters import mlir
from jaxlib.mlir.dialects import stablehlo

import barejax
from barejax.core.jax_internals import discharge

X = np.float32([0.5, -1.5, 2.5, 4])


def test_refs_in_loops_and_run_state():
    def double_next(refs):
        refs[0][1] += 2 * refs[1][0]

    def fn(x):
        ref = jax.new_ref(x)

        def step(i, _):
            ref[i] += ref[i - 1]

        lax.fori_loop(1, 4, step, None)
        return jax.freeze(ref), discharge.run_state(double_next)((x, x))

    check(fn, X)


def test_a_ref_that_is_closed_over_changes_with_each_call():
    total = jax.new_ref(jnp.zeros(4))

    @compiled
    def add(x):
        total[...] += x
        return total[0]

    assert [add(X), add(X)] == [0.5, 1]
    total[0] = 10.0
    assert add(X) == 10.5
    np.testing.assert_array_equal(total[1:], 3 * X[1:])


def test_tokens_and_float0():
    def fn(x, n):
        token = lax.fori_loop(0, n[0], lambda _, token: lax.after_all(token), lax.create_token())
        x, _ = lax.optimization_barrier((x, token))
        return jax.grad(lambda x, n: (x * n).sum(), (0, 1), allow_int=True)(x, n)

    check(fn, X, np.int32([1, 2, 3, 4]))


def test_wrapped_jaxprs():
    def solve(b):
        return lax.custom_linear_solve(lambda x: 3 * x, b, lambda _, b: b / 3, symmetric=True)

    def fn(x):
        scaled = jax.custom_derivatives.linear_call(jnp.multiply, jnp.multiply, X, x)
        return jax.checkpoint(lambda y: jnp.sin(solve(y)))(scaled).sum()

    check(jax.value_and_grad(fn), X)


def test_a_while_loop_drops_only_the_state_that_nothing_needs():
    def step(state):
        count, a, b, c, dead = state
        return count + 1, a + b, b * c, c + 1, jnp.sin(dead) + a

    def fn(x):
        return lax.while_loop(lambda state: state[0] < 3, step, (0, x, x, x, x))[1]

    check(fn, X)
    assert "math.sin" not in compiled(fn).lower(X).as_text("mlir")


def test_shard_map_on_one_device():
    mesh = jax.make_mesh((1,), ("i",), (jax.sharding.AxisType.Auto,), devices=jax.devices()[:1])

    @jax.shard_map(mesh=mesh, in_specs=jax.P("i"), out_specs=jax.P("i"))
    def fn(x):
        moved = lax.ppermute(x, "i", [(0, 0)]) + lax.ppermute(x, "i", []) + lax.axis_index("i")
        return lax.all_gather(moved, "i") * lax.pmean(x, "i") + x.argmax()

    check(fn, X)


def test_sparse_matrices():
    def fn(x):
        dense = jnp.outer(x, x > 0)
        return [kind.fromdense(dense, nse=12) @ x for kind in (sparse.BCOO, sparse.BCSR)]

    check(fn, X)


def test_strict_promotion_applies_to_the_users_code_alone():
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        check(lambda x: (x.argmax(), lax.cumlogsumexp(x)), X)


def foreign(rule, platform=None):
    primitive = Primitive("foreign")
    primitive.def_abstract_eval(lambda x, **_: x)
    mlir.register_lowering(primitive, rule, platform)
    return lambda x: primitive.bind(x, power=3)


def raised(x, power):
    return x**power


def wrapping_rule(ctx, x, *, power):
    shift = ctx.avals_in[0].shape[0]
    return mlir.lower_fun(lambda x: raised(x, power) + shift, multiple_results=False)(ctx, x)


@pytest.mark.parametrize(
    "rule", [mlir.lower_fun(raised, False), wrapping_rule, lambda ctx, x, power: [x]]
)
def test_a_foreign_primitive_needs_no_rule_of_ours(rule):
    check(foreign(rule), X)
    check(foreign(rule, "cpu"), X)


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (foreign(lambda ctx, x, power: [stablehlo.negate(x)]), "`foreign`(.|\n)*register_lowering"),
        (foreign(wrapping_rule, "tpu"), "`foreign`"),
        (lambda x: lax.rng_uniform(x[0], x[2], (2,)), "jax.random.uniform"),
        (lambda x: x.astype(jnp.float8_e4m3fn).astype(x.dtype), "float8_e4m3fn"),
        (lambda x: x.astype(jnp.int4).astype(x.dtype), "int4"),
    ],
)
def test_a_refusal_names_the_line(fn, message):
    with pytest.raises(barejax.Error, match=message) as caught:
        compiled(fn)(X)
    assert caught.value.location.file == __file__
