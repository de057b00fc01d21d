"""The allocator that hands out the spare part of a workspace."""

import ctypes
import random

import pytest
from export import tools

from barejax.backend.codegen import LlvmModule
from barejax.backend.host import host_target
from barejax.exporter.services import grow_text


@pytest.fixture(scope="module")
def grow(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grow")
    (folder / "grow.o").write_bytes(LlvmModule(host_target(), grow_text()).object_code())
    tools.run(tools.program("cc"), "-shared", "grow.o", "-o", "grow.so", cwd=folder)
    function = ctypes.CDLL(str(folder / "grow.so")).barejax_grow
    function.restype = ctypes.c_void_p
    function.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64]
    return function


def arena(size):
    memory = ctypes.create_string_buffer(size + 64)
    low = -(-ctypes.addressof(memory) // 64) * 64
    return memory, (ctypes.c_void_p * 3)(None, low, low + size)


def test_blocks_keep_their_data_and_never_overlap(grow):
    rng = random.Random(0)
    _memory, context = arena(64 << 10)
    blocks = [(None, b"")] * 6
    for _ in range(3000):
        k, size = rng.randrange(6), rng.choice([0, 1, 64, rng.randrange(4000)])
        old, data = blocks[k]
        kept = data[: rng.randint(0, min(size, len(data)))]
        block = grow(context, old, len(kept), size)
        assert block and block % 64 == 0 and context[1] <= block <= context[2] - size
        blocks[k] = block, kept + rng.randbytes(size - len(kept))
        ctypes.memmove(block + len(kept), blocks[k][1][len(kept) :], size - len(kept))
        assert all(ctypes.string_at(at, len(data)) == data for at, data in blocks if at)


def test_the_last_block_grows_into_all_that_is_left(grow):
    _memory, context = arena(4096)
    block = grow(context, None, 0, 3000)
    assert grow(context, block, 3000, 4096 - 64) == block
    assert grow(context, None, 0, 0) is None


@pytest.mark.parametrize("size", [4096, -1, 2**63 - 1, 2**62, 2**32])
def test_too_much_is_refused(grow, size):
    _memory, context = arena(4096)
    assert grow(context, None, 0, size) is None
