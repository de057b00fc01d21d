"""Aligned blocks for workspaces, grown arrays and large results.

A fresh page costs far more than filling it, so large blocks are kept on a shelf between calls.
"""

import mmap

from barejax.core.abi import ALIGNMENT
from barejax.runtime.native.dsl import (
    Record,
    Symbol,
    Variable,
    Word,
    c,
    counting,
    function,
    leave,
    leave_if,
    looping,
    select,
    when,
)
from barejax.runtime.native.layout import PROCESS, Invocation, Process

LARGE_BYTES = 32 << 10
SHELF_BYTES = 512 << 20
SHELF_BLOCKS = 128
# Above this much on the shelf, a request that fits no block frees as much as it takes, so that
# the shelf adds little to the peak.
_SLACK_BYTES = 32 << 20
_ABSURD_BYTES = 1 << 56
_HUGE_PAGE_BYTES = 4 << 20
_MALLOC_TAIL_BYTES = 16  # What the C allocator may map beyond an allocation.
_MOVED_BYTES = 1 << 20  # A block this large grows by moving its pages, not by a copy beside it.


class Header(Record):
    """Stands just before a block."""

    allocation: Word
    capacity: Word
    next: Word


class Shelf(Record):
    locked: Word  # Nobody waits for this lock: the C allocator serves instead.
    bytes: Word
    count: Word
    first: Word  # The most recently shelved block.


SHELF = Symbol("barejax_shelf")


def _header(block: Word) -> Header:
    return Header(block - Header.BYTES)


@function
def unshelve(link: Word) -> Word:
    """Unlinks the block that `link` points at. The caller holds the lock."""
    shelf, block = Shelf(SHELF), link[0]
    link[0] = _header(block).next
    shelf.bytes -= _header(block).capacity
    shelf.count -= 1
    return block


@function
def trim(limit: Word) -> None:
    """Frees the oldest blocks until the shelf is within its bounds. The caller holds the lock."""
    shelf = Shelf(SHELF)
    with looping(lambda: (shelf.count > SHELF_BLOCKS) | (shelf.bytes > limit)):
        link = Variable(shelf.address_of("first"))
        with counting(shelf.count - 1):
            link.set(_header(link[0]).address_of("next"))
        c.free(_header(unshelve(link)).allocation)


@function
def reuse(size: Word, too_much: Word) -> Word:
    """The smallest shelved block that holds `size` bytes but not `too_much`, or null."""
    shelf = Shelf(SHELF)
    leave_if(shelf.address_of("locked").exchange(1))
    best, best_capacity = Variable(0), Variable(too_much)
    link = Variable(shelf.address_of("first"))
    with looping(lambda: link[0]):
        header = _header(link[0])
        with when((header.capacity >= size) & (header.capacity < best_capacity)):
            best.set(link)
            best_capacity.set(header.capacity)
        link.set(header.address_of("next"))
    with when(best):
        best.set(unshelve(best))
    with when(best == 0):
        rest = shelf.bytes - size
        trim(select(rest > _SLACK_BYTES, rest, _SLACK_BYTES))
    shelf.address_of("locked").exchange(0)
    return best


@function
def allocate(old: Word, keep: Word, size: Word) -> Word:
    """A block from the C allocator that takes the place of `old`, if any, and of its first `keep`
    bytes. Where that fails, null, and `old` lives on."""
    before, total = Variable(0), size + Header.BYTES + ALIGNMENT
    with when(old):
        before.set(_header(old).allocation)
    allocation = Process(PROCESS).allocate(before, total)
    leave_if(allocation == 0)
    block = (allocation + (Header.BYTES + ALIGNMENT - 1)) & -ALIGNMENT
    kept = allocation + (old - before)
    with when((old != 0) & (kept != block)):
        c.memmove(block, kept, keep)
    header = _header(block)
    header.allocation, header.capacity = allocation, size
    if hasattr(mmap, "MADV_HUGEPAGE"):
        with when(size >= _HUGE_PAGE_BYTES):
            # Advice for only a part would split the mapping, which could then not be moved.
            page = allocation & -mmap.PAGESIZE
            c.madvise(page, allocation + total + _MALLOC_TAIL_BYTES - page, mmap.MADV_HUGEPAGE)
    return block


@function
def take(size: Word) -> Word:
    """A block of at least `size` bytes, or null."""
    leave_if((size < 0) | (size > _ABSURD_BYTES))
    with when(size >= LARGE_BYTES):
        shelved = reuse(size, size * 2)
        leave_if(shelved, shelved)
    return allocate(0, 0, size)


@function
def release(block: Word) -> None:
    shelf, header = Shelf(SHELF), _header(block)
    worth_keeping = (header.capacity >= LARGE_BYTES) & (header.capacity <= SHELF_BYTES)
    with when(worth_keeping), when(shelf.address_of("locked").replace(0, 1)):
        header.next, shelf.first = shelf.first, block
        shelf.bytes += header.capacity
        shelf.count += 1
        trim(SHELF_BYTES)
        shelf.address_of("locked").exchange(0)
        leave()
    c.free(header.allocation)


@function
def enlarge(old: Word, keep: Word, size: Word) -> Word:
    """A block of `size` bytes that starts as `old` did, which is then dead. Or null."""
    leave_if((size < 0) | (size > _ABSURD_BYTES))
    capacity, block = _header(old).capacity, Variable(0)
    leave_if(size <= capacity, old)
    with when(capacity < _MOVED_BYTES):
        block.set(take(size))
        leave_if(block == 0)
    with when(block == 0):
        # It may well grow again, so no block is too large: a repeated call finds its last one.
        block.set(reuse(size, _ABSURD_BYTES))
        with when(block == 0):
            leave(allocate(old, keep, size))
    c.memcpy(block, old, keep)
    release(old)
    return block


@function
def grow(call: Invocation, old: Word, keep: Word, size: Word) -> Word:
    """The service of that name: a block that lasts until the call ends."""
    with when(old == 0):
        block = take(size)
        with when(block):
            _header(block).next, call.blocks = call.blocks, block
        call.wanted = select(block, call.wanted, size)
        leave(block)
    link = Variable(call.address_of("blocks"))
    with looping(lambda: link[0] != old):
        link.set(_header(link[0]).address_of("next"))
    following = _header(old).next
    block = enlarge(old, keep, size)
    with when(block):
        link[0], _header(block).next = block, following
    call.wanted = select(block, call.wanted, size)
    return block


def release_grown(call: Invocation) -> None:
    with looping(lambda: call.blocks):
        block = call.blocks
        call.blocks = _header(block).next
        release(block)


# NumPy's `PyDataMemAllocator`. An array that was made under it gives its block back when it dies.


@function
def array_malloc(_: Word, size: Word) -> Word:
    return take(size)


@function
def array_calloc(_: Word, count: Word, item_bytes: Word) -> Word:
    block = take(count * item_bytes)
    leave_if(block == 0)
    return c.memset(block, 0, count * item_bytes)


@function
def array_realloc(_: Word, old: Word, size: Word) -> Word:
    block = take(size)
    with when((block != 0) & (old != 0)):
        capacity = _header(old).capacity
        c.memcpy(block, old, select(capacity < size, capacity, size))
        release(old)
    return block


@function
def array_free(_: Word, block: Word, size: Word) -> None:
    with when(block):
        release(block)


ARRAY_ALLOCATOR = (array_malloc, array_calloc, array_realloc, array_free)
