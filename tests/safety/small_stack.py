"""Compiles and runs deep and wide programs on a thread with a small stack, then exits while that
thread is in a call. The argument scales the programs."""

import sys
import threading
from concurrent.futures import Future

import jax
import jax.numpy as jnp
import numpy as np

import barejax

SCALE = int(sys.argv[1])
NESTING = min(20 * SCALE, 60)
STACK_BYTES = 128 << 10


def deep(x):
    for i in range(300 * SCALE):
        x = x * 0.5 + i
    return x


def wide(x):
    """Every array is live at once, and is small enough for the stack."""
    rows = [x[:60] * i + 1 for i in range(40 * SCALE)]
    total = sum(rows).sum()
    return sum(row / (total + row.max()) for row in rows)


def nested(x, levels=NESTING):
    if levels == 0:
        return x + 1
    return jax.lax.cond(x.sum() > -levels, lambda x: nested(x, levels - 1) * 2, lambda x: x, x)


def many_results(x):
    return [x[i % 300] + i for i in range(150 * SCALE)]


@barejax.jit
def endless(x):
    while x[0] < 2:
        x = jnp.cos(x)
    return x


def check_all():
    x = np.linspace(0, 1, 300)
    with jax.enable_x64():
        for program in (deep, wide, nested, many_results):
            compiled = barejax.jit(program, capture="trace")
            with jax.disable_jit():
                want = program(x)
            np.testing.assert_allclose(compiled(x), want, rtol=1e-9)
        assert "define" in barejax.jit(deep, capture="trace").lower(x).as_text("llvm")
        endless(x + 2)
    return x


def work():
    try:
        x = check_all()
    except BaseException as error:
        checked.set_exception(error)
        return
    with jax.enable_x64():
        checked.set_result(None)
        endless(x)


checked = Future()
threading.stack_size(STACK_BYTES)
threading.Thread(target=work, daemon=True).start()
checked.result()
print("done")
