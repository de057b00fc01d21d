"""Arrays that change length do so where they are."""

import re

import numpy as np

import barejax


def stack_machine(program):
    stack = [1]
    for word in program:
        if word == 0 and len(stack) > 1:
            top = stack.pop()
            stack.append((stack.pop() + 2 * top) % 1000)
        else:
            stack.append(word)
    total = 0
    while len(stack) > 0:
        total = (3 * total + stack.pop()) % 1000
    return total


def test_push_and_pop_copy_no_more_than_an_item():
    program = np.random.default_rng(0).integers(0, 3, 500).astype(np.int32)
    compiled = barejax.jit(stack_machine)
    assert compiled(program) == stack_machine(program)
    assert len(compiled.lower(program).as_text("jaxpr").splitlines()) < 1000  # It stays a loop.
    copies = re.findall(
        r"memref\.copy.* : (memref<[^>]*>)", compiled.lower(program).as_text("bufferized")
    )
    assert "memref<?xi32>" not in copies
