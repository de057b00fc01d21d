"""Tests a call's pointers: that none is null, and that what is written overlaps nothing."""

from collections.abc import Sequence
from typing import NamedTuple

from llvmlite import ir

from barejax.exporter.builder import I1, I8, I32, NULL, POINTER, Builder
from barejax.exporter.interface import BAD_POINTER

_MOST_PAIRS = 36  # With more, a loop over a table keeps the code linear in the number of arrays.

# Whether any of `count` spans, each a start and an end, is null though not empty, or whether one
# of those from `written` on overlaps another.
CLASH = """
define i1 @barejax_clash(ptr %spans, i32 %written, i32 %count) {
start:
  br label %each
each:
  %i = phi i32 [0, %start], [%i.next, %done]
  %a.at = getelementptr [2 x ptr], ptr %spans, i32 %i
  %a.end.at = getelementptr ptr, ptr %a.at, i32 1
  %a = load ptr, ptr %a.at
  %a.end = load ptr, ptr %a.end.at
  %empty = icmp eq ptr %a, %a.end
  br i1 %empty, label %done, label %filled
filled:
  %null = icmp eq ptr %a, null
  %is.written = icmp uge i32 %i, %written
  %before = select i1 %is.written, i32 %i, i32 0
  br i1 %null, label %clash, label %other
other:
  %j = phi i32 [0, %filled], [%j.next, %compare]
  %more = icmp ult i32 %j, %before
  br i1 %more, label %compare, label %done
compare:
  %b.at = getelementptr [2 x ptr], ptr %spans, i32 %j
  %b.end.at = getelementptr ptr, ptr %b.at, i32 1
  %b = load ptr, ptr %b.at
  %b.end = load ptr, ptr %b.end.at
  %below = icmp ult ptr %a, %b.end
  %above = icmp ult ptr %b, %a.end
  %b.filled = icmp ne ptr %b, %b.end
  %meet = and i1 %below, %above
  %overlap = and i1 %meet, %b.filled
  %j.next = add i32 %j, 1
  br i1 %overlap, label %clash, label %other
done:
  %i.next = add i32 %i, 1
  %again = icmp ult i32 %i.next, %count
  br i1 %again, label %each, label %clear
clash:
  ret i1 true
clear:
  ret i1 false
}
"""


class Extent(NamedTuple):
    """The memory of one argument."""

    start: ir.Value
    length: int | ir.Value  # In bytes. An integer where it is fixed.


def check(b: Builder, read: Sequence[Extent], written: Sequence[Extent]) -> None:
    """Emits a return of `BAD_POINTER`, for a call that deserves it."""
    read, written = ([x for x in spans if x.length != 0] for spans in (read, written))
    spans = [*read, *written]
    pairs = [(x, y) for k, x in enumerate(written, len(read)) for y in spans[:k]]
    if len(pairs) > _MOST_PAIRS:
        table = b.table(POINTER, [x for span in spans for x in (span.start, _end(b, span))])
        clash = b.invoke_named("barejax_clash", I1, table, I32(len(read)), I32(len(spans)))
        b.return_if(clash, I32(BAD_POINTER))
        return
    for span in spans:
        is_null = b.icmp_unsigned("==", span.start, NULL)
        b.return_if(b.and_(is_null, _is_filled(b, span)), I32(BAD_POINTER))
    for first, second in pairs:
        b.return_if(_overlap(b, first, second), I32(BAD_POINTER))


def _length(b: Builder, span: Extent) -> ir.Value:
    return b.word(span.length) if isinstance(span.length, int) else span.length


def _end(b: Builder, span: Extent) -> ir.Value:
    return b.at(span.start, I8, _length(b, span))


def _is_filled(b: Builder, span: Extent) -> ir.Value:
    return b.icmp_unsigned("!=", _length(b, span), b.word(0))


def _overlap(b: Builder, first: Extent, second: Extent) -> ir.Value:
    """They overlap if the last byte of `first` is in `second`, or less than its length beyond."""
    last = b.ptrtoint(b.at(_end(b, first), I8, -1), b.word)
    distance = b.sub(last, b.ptrtoint(second.start, b.word))
    reach = b.sub(b.add(_length(b, first), _length(b, second)), b.word(1))
    are_filled = b.and_(_is_filled(b, first), _is_filled(b, second))
    return b.and_(are_filled, b.icmp_unsigned("<", distance, reach))
