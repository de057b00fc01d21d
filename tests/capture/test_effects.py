"""Printing and raising happen at run time, in order, and only on the path taken."""

import traceback

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_python import like_python, rand

import barejax


@like_python((rand(3), 2), (rand(3), 0))
def test_print(x, n):
    print("start", n, sep=": ")
    for i in range(n):
        line = f"{i:>3} {x[i]:.3f} {i!r:<2}|"
        if x[i] > 0:
            print(line + " up", end=";")
        print("%d %5.2f %s%%" % (i, x[i], i), "{} {v:+.1e}".format(i, v=x[i]))  # noqa: UP031, UP032
    print(x, [n, (n, "a")], {"k": n}, str(n), n > 0, f"{n = }")


@like_python(1.0, -1.0)
def test_print_comes_before_a_certain_raise(x):
    print("checking")
    if x > 0:
        raise KeyError(x)
    raise ValueError


def test_debug_prints_are_in_order(capsys):
    def count(n):
        for i in range(n):
            barejax.debug.print("a {i}", i=i)
            jax.debug.print("b {}", i)
            print("c")

    barejax.jit(count)(2)
    assert capsys.readouterr().out.split("\n") == ["a 0", "b 0", "c", "a 1", "b 1", "c", ""]


class Diverged(ArithmeticError):
    def __init__(self, step, value):
        super().__init__(f"step {step}: {value:.1f}")
        self.step = step


def grow(x, n):
    assert n >= 0, f"n is {n}"
    for step in range(n):
        x = x * 2
        if x > 10:
            raise Diverged(step, x)  # here
    return x


def test_exceptions_keep_their_type_message_and_line():
    compiled = barejax.jit(grow)
    assert compiled(1.0, 3) == 8
    with pytest.raises(Diverged, match=r"^step 3: 16\.0$") as caught:
        compiled(1.0, 9)
    assert caught.value.step == 3
    assert traceback.extract_tb(caught.tb)[-1].line.endswith("# here")
    with pytest.raises(AssertionError, match=r"^n is -1"):
        compiled(1.0, -1)


def root(x):
    if x >= 0:
        assert x < 100
        print(f"root of {x:.0f}")
        return jnp.sqrt(x)
    while x < 0:
        assert x < 0
        x = x + 1
    return x


def test_vmap_has_effects_only_in_the_lanes_that_get_there(capsys):
    compiled = barejax.jit(jax.vmap(root))
    assert compiled(np.float32([4, -1.5, 9, -5])).tolist() == [2, 0.5, 3, 0]
    assert capsys.readouterr().out == "root of 4\nroot of 9\n"
    with pytest.raises(AssertionError):
        compiled(np.float32([4, -1, 200, 0]))


def test_vmap_does_not_start_a_loop_in_an_untaken_branch():
    def halvings(x):
        count = 0
        if x > 0:
            while x < 1:
                x, count = x * 2, count + 1
        return count

    assert barejax.jit(jax.vmap(halvings))(np.float32([0.25, -1, 0])).tolist() == [2, 0, 0]


def test_effects_inside_jax_transformations(capsys):
    @barejax.jit
    def square(x):
        for _ in range(2):
            if x > 50:
                raise ValueError(f"too large: {x:.0f}")
            print(f"{x:.0f}")
            x = x * x
        return x

    assert jax.grad(square)(2.0) == 32
    assert jax.jit(jax.vmap(square))(jnp.array([3.0])) == 81
    jax.effects_barrier()
    assert capsys.readouterr().out.split() == ["2", "4", "3", "9"]
    with pytest.raises(Exception, match="too large: 64"):
        jax.block_until_ready(jax.jvp(square, (8.0,), (1.0,)))
