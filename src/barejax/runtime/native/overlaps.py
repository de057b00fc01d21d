"""Proves that the arguments which a program writes to share no memory with any other array.

It may fail to, for strided arrays. The call then goes to Python, where NumPy gives an exact answer.
"""

from barejax.runtime.native.dsl import Variable, Word, counting, function, leave_if, select, when
from barejax.runtime.native.layout import (
    C_CONTIGUOUS,
    ArrayBody,
    CallSlot,
    Invocation,
    Parameter,
    Table,
    body_of,
)


def _magnitude(number: Word) -> Word:
    return select(number < 0, number * -1, number)


@function
def reach(array: ArrayBody, direction: Word, period: Word) -> Word:
    """How many bytes above (1) or below (-1) its first element an array's farthest one starts.

    Axes whose strides are multiples of a non-zero `period` do not count.
    """
    total = Variable(0)
    with counting(array.rank.low()) as axis:
        stride = array.strides[axis] * direction
        counts = Variable(stride > 0)
        with when(period):
            counts.set(counts & (stride % period != 0))
        with when(counts):
            total.set(total + stride * (array.shape[axis] - 1))
    return total


def _bounds(array: ArrayBody, item_bytes: Word, period: Word | int = 0) -> tuple[Word, Word]:
    start = array.data - reach(array, -1, period)
    return start, array.data + reach(array, 1, period) + item_bytes


@function
def are_interleaved(a: ArrayBody, a_item: Word, b: ArrayBody, b_item: Word) -> Word | int:
    """Whether they lie apart modulo one of the strides of `a`, as two columns of a matrix do."""
    with counting(a.rank.low()) as axis, when(a.strides[axis]):
        period = _magnitude(a.strides[axis])
        (a_start, a_stop), (b_start, b_stop) = (
            _bounds(a, a_item, period),
            _bounds(b, b_item, period),
        )
        lead = ((b_start - a_start) % period + period) % period
        leave_if((a_stop - a_start <= lead) & (lead + b_stop - b_start <= period), 1)
    return 0


@function
def may_overlap_itself(array: ArrayBody, item_bytes: Word) -> Word | int:
    """False if each axis steps over all that the axes with no longer a stride cover."""
    with counting(array.rank.low()) as axis, when(array.shape[axis] > 1):
        stride, covered = _magnitude(array.strides[axis]), Variable(item_bytes)
        with counting(array.rank.low()) as other:
            step = _magnitude(array.strides[other])
            with when((other != axis) & (step <= stride)):
                covered.set(covered + step * (array.shape[other] - 1))
        leave_if(stride < covered, 1)
    return 0


@function
def written_may_overlap(call: Invocation) -> Word | int:
    table = Table(call.table)

    def array_at(index: Word) -> tuple[ArrayBody, Word, Variable, Variable]:
        """An argument, the size of its items, and the addresses between which they lie."""
        slot, item = (
            CallSlot.at(call.slots, index),
            Parameter.at(table.parameters, index).item_bytes,
        )
        array = ArrayBody(body_of(slot.array))
        start, stop = Variable(array.data), Variable(array.data + slot.count * item)
        with when((array.flags & C_CONTIGUOUS) == 0):  # An empty array is contiguous.
            for variable, value in zip((start, stop), _bounds(array, item)):
                variable.set(value)
        return array, item, start, stop

    with counting(table.parameter_count) as i, when(Parameter.at(table.parameters, i).written):
        array, item, start, stop = array_at(i)
        with when(Parameter.at(table.parameters, i).strides):
            leave_if(may_overlap_itself(array, item), 1)
        with counting(table.outer_count) as k:
            leave_if((start < table.outer[k * 2 + 1]) & (table.outer[k * 2] < stop), 1)
        with (
            counting(table.parameter_count) as j,
            when((CallSlot.at(call.slots, j).array != 0) & (i != j)),
        ):
            other, other_item, other_start, other_stop = array_at(j)
            neither_empty = (start < stop) & (other_start < other_stop)
            with when(neither_empty & (start < other_stop) & (other_start < stop)):
                leave_if(are_interleaved(array, item, other, other_item) == 0, 1)
    return 0
