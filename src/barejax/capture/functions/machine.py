"""Runs a recursive function as one loop over the states of its control-flow graph.

The machine's own stack does not grow, so deep recursion cannot crash it. And since the result is
a loop with lists like any other, it has a derivative and can be exported.
"""

import itertools
import sys
from collections import ChainMap, Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jax import lax

from barejax.autodiff.graph import Constant, Op, Value
from barejax.capture.functions import flow, frames
from barejax.capture.functions.flow import BasicBlock, FlowGraph, Invoke, Jump, Return, Switch
from barejax.capture.functions.frames import Frames, Stacks
from barejax.capture.state.values import cast
from barejax.core import limits, stores
from barejax.core.jax_internals import Aval, core

_DONE = -1
_STATE = core.ShapedArray((), np.dtype(np.int32))
_MOST_COPIED = 16  # A block of up to this many operations is repeated after each jump to it.


class _Configuration(NamedTuple):
    """What the loop carries."""

    state: jax.Array
    link: jax.Array  # The state in which the caller goes on.
    depth: jax.Array
    stacks: Stacks
    registers: Sequence[jax.Array]  # For the values that pass from one state to the next.


class _Arrays:
    """The traced array for each value that is at hand."""

    def __init__(self, graph: FlowGraph, known: ChainMap[Value, jax.Array]) -> None:
        self._graph, self.known = graph, known

    def inner(self) -> "_Arrays":
        return _Arrays(self._graph, self.known.new_child())

    def __getitem__(self, value: Value) -> jax.Array:
        if isinstance(value, Constant):
            return value.data  # type: ignore[return-value]
        if value not in self.known:
            self.run(self._graph.on_demand[value])
        return self.known[value]

    def run(self, op: Op) -> None:
        for size in self._graph.sizes_of(op):
            self[size]
        results = op.apply(*map(self.__getitem__, op.inputs))
        self.known.update(itertools.zip_longest(op.outputs, results))


class Machine:
    """The states of one function, and the registers in which each finds its values."""

    def __init__(self, graph: FlowGraph, given: Sequence[bool]) -> None:
        """`given` says which arguments mean something."""
        self._graph, entry = graph, graph.entry
        (results,) = (x.end.results for x in graph.blocks if isinstance(x.end, Return))
        # A call that is too deep leaves these as its results.
        triples = zip(entry.params, given, results)
        graph.find_live_values(param for param, flag, result in triples if flag and result)
        self._resumes = [x.end.resume for x in graph.blocks if isinstance(x.end, Invoke)]
        targets = [x.end.target for x in graph.blocks if isinstance(x.end, Jump)]
        states = [entry, *self._resumes, *(x for x in targets if not _is_copied(x))]
        self._states = {block: k for k, block in enumerate(dict.fromkeys(states))}
        self._types = [frames.with_open_sizes(param.aval) for param in entry.params]
        self._spare: dict[Hashable, int] = {}
        self._registers = {block: self._allocate(block) for block in self._states}
        self.frames = Frames([self._frame(resume) for resume in self._resumes])

    def _frame(self, resume: BasicBlock) -> list[Aval]:
        return [_STATE, *(value.aval for value in flow.saved_for(resume))]

    def _allocate(self, block: BasicBlock) -> dict[Value, int]:
        """Arguments and results have the registers of their positions. So do later versions."""
        if block is self._graph.entry or block in self._resumes:
            return {param: k for k, param in enumerate(block.params) if param in block.live}
        found: dict[Value, int] = {}
        taken = Counter[Hashable]()
        first = (x for x in (*block.held.values(), *block.params) if x in block.live)
        for value in dict.fromkeys([*first, *block.live]):
            aval, family = value.aval, self._graph.family(value)
            if isinstance(family, int) and _form(aval) == _form(self._types[family]):
                self._spare[(family, _form(aval)), 0] = family
            elif not aval.shape:
                family = None
            key = family, _form(aval)
            if (key, taken[key]) not in self._spare:
                self._spare[key, taken[key]] = len(self._types)
                self._types.append(frames.with_open_sizes(aval))
            found[value] = self._spare[key, taken[key]]
            taken[key] += 1
        return found

    @property
    def greatest_depth(self) -> int:
        if not self.frames.is_fixed:
            return max(limits.MOST_LEVELS_WITH_LISTS, sys.getrecursionlimit())
        fitting = limits.MOST_STACK_BYTES // max(self.frames.bytes_per_level, 1)
        return max(min(fitting, limits.MOST_LEVELS), sys.getrecursionlimit())

    def call(self, arguments: Sequence[jax.Array]) -> tuple[list[jax.Array], jax.Array]:
        """Gives the function's results, and whether the recursion was too deep."""
        params, greatest = self._graph.entry.params, min(self.greatest_depth, 2**31 - 2)
        given = {k: arguments[k] for k in self._registers[self._graph.entry].values()}
        registers = [
            frames.as_type(given[k], aval) if k in given else frames.blank(aval)
            for k, aval in enumerate(self._types)
        ]
        stacks = {name: frames.blank(aval) for name, aval in self.frames.types.items()}
        start = _Configuration(_number(0), _number(_DONE), _number(0), stacks, registers)
        steps = [partial(self._step, block) for block in self._states]
        end = lax.while_loop(
            lambda now: (now.state != _DONE) & (now.depth <= greatest),
            lambda now: lax.switch(now.state, steps, now),
            start,
        )
        results = [frames.as_type(x, param.aval) for x, param in zip(end.registers, params)]
        return results, end.state != _DONE

    def _step(self, block: BasicBlock, now: _Configuration) -> _Configuration:
        registers = self._registers[block].items()
        known = {value: frames.as_type(now.registers[k], value.aval) for value, k in registers}
        arrays = _Arrays(self._graph, ChainMap(known))
        for argument, version in block.held.items():
            if version in known:
                stores.hold(argument, known[version])
        if block in self._resumes:
            stacks, (link, *saved) = self.frames.pop(now.stacks, self._frame(block))
            known.update(zip(flow.saved_for(block), saved))
            now = now._replace(link=link, depth=now.depth - 1, stacks=stacks)
        return self._run(block, arrays, now)

    def _run(self, block: BasicBlock, arrays: _Arrays, now: _Configuration) -> _Configuration:
        """Traces from `block` on, as far as the next state."""
        for op in block.ops:
            arrays.run(op)
        match block.end:
            case Switch(which, arms):
                sides = [partial(self._run, arm, arrays.inner(), now) for arm in arms]
                return lax.switch(cast(arrays[which], _STATE.dtype), sides)
            case Jump(target, arguments) if target not in self._states:
                given = [x for x in zip(target.params, arguments) if x[0] in target.live]
                typed = {x: frames.as_type(arrays[argument], x.aval) for x, argument in given}
                arrays.known.update(typed)
                return self._run(target, arrays, now)
            case Jump(target, arguments):
                return self._jump(target, arguments, arrays, now)
            case Invoke(arguments, resume):
                saved = [now.link, *map(arrays.__getitem__, flow.saved_for(resume))]
                stacks = self.frames.push(now.stacks, saved, self._frame(resume))
                link = _number(self._states[resume])
                now = now._replace(link=link, depth=now.depth + 1, stacks=stacks)
                return self._jump(self._graph.entry, arguments, arrays, now)
        results = {k: arrays[x] for k, x in enumerate(block.end.results) if x is not None}
        return now._replace(state=now.link, registers=self._assigned(results, now.registers))

    def _jump(
        self, target: BasicBlock, arguments: Sequence[Value], arrays: _Arrays, now: _Configuration
    ) -> _Configuration:
        places = self._registers[target]
        values = {places[x]: arrays[own] for x, own in flow.passed(target, arguments).items()}
        registers = self._assigned(values, now.registers)
        return now._replace(state=_number(self._states[target]), registers=registers)

    def _assigned(
        self, values: Mapping[int, jax.Array], old: Iterable[jax.Array]
    ) -> list[jax.Array]:
        """To hand on an array that is no longer needed would stand in the way of stores to it."""
        return [
            frames.as_type(values[k], aval)
            if k in values
            else frames.blank(aval)
            if aval.shape
            else x
            for k, (aval, x) in enumerate(zip(self._types, old))
        ]


def _number(value: int) -> jax.Array:
    return cast(value, _STATE.dtype)


def _form(aval: Aval) -> Hashable:
    return aval.dtype, tuple(size if isinstance(size, int) else None for size in aval.shape)


def _is_copied(block: BasicBlock) -> bool:
    return len(block.ops) <= _MOST_COPIED and not isinstance(block.end, Switch)
