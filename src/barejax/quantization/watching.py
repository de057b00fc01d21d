"""Runs a block on samples, and gathers the range and mean of chosen values at any depth."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from barejax.autodiff.graph import Block, Branch, Loop, Node, Op, Value
from barejax.autodiff.pruning import pruned
from barejax.core.jax_internals import PyTreeDef
from barejax.quantization.blocks import append, compiled

_ITERATIONS = -1  # The key under which each `while` tallies how long it has run.


class _Tally(NamedTuple):
    """Of each item of a value, over the iterations of the loops around it."""

    low: Array
    high: Array
    total: Array
    times: Array


_Tallies = dict[int, _Tally]
_Shapes = dict[int, tuple[int, ...]]


@dataclass
class Seen:
    """What each item of a value has been, over all samples and iterations."""

    low: np.ndarray
    high: np.ndarray
    total: np.ndarray
    times: int = 0
    peaks: list[float] = field(default_factory=list)  # The largest magnitude in each sample.

    def add(self, low: np.ndarray, high: np.ndarray, total: np.ndarray, times: int) -> None:
        self.low, self.high = np.minimum(self.low, low), np.maximum(self.high, high)
        self.total, self.times = self.total + total, self.times + times
        self.peaks.append(float(np.maximum(-low.min(), high.max())) if times else 0.0)


class Run(NamedTuple):
    seen: dict[Block, dict[Value, Seen]]
    results: list[list[Any]]  # For each sample.
    longest_loop: int  # The most iterations that a `while` has taken.


class Watcher:
    """`block`, compiled to show the values that are `watched` at the end of each of its blocks.

    It stops each `while` after `most_iterations`.
    """

    def __init__(
        self,
        block: Block,
        watched: Mapping[Block, Sequence[Value]],
        most_iterations: int = 2**31 - 1,
    ) -> None:
        self._watched, self._most_iterations = watched, most_iterations
        self._keys: list[tuple[Block, Value]] = []
        self._block, self._direct = block, list(watched.get(block, ()))
        nodes, tallies, shapes = self._tallied(block, [])
        results = [*block.results, *self._direct, tallies]
        self._run = compiled(pruned(Block(block.params, nodes), results))
        self._tree: PyTreeDef = jax.tree.structure(jax.eval_shape(partial(_empty, shapes)))

    def run(self, samples: Iterable[Sequence[object]]) -> Run:
        seen = {block: {x: _unseen() for x in values} for block, values in self._watched.items()}
        results, longest = [], 0
        middle = len(self._block.results)
        end = middle + len(self._direct)
        for sample in samples:
            leaves = self._run(*sample)
            results.append(leaves[:middle])
            with np.errstate(invalid="ignore"):  # The caller reports what is not finite.
                for value, leaf in zip(self._direct, leaves[middle:end]):
                    array = np.asarray(leaf, np.float64)
                    seen[self._block][value].add(array, array, array, 1)
                for key, tally in self._tree.unflatten(map(np.asarray, leaves[end:])).items():
                    if key == _ITERATIONS:
                        longest = int(max(longest, tally.high))
                    else:
                        block, value = self._keys[key]
                        seen[block][value].add(tally.low, tally.high, tally.total, int(tally.times))
        return Run(seen, results, longest)

    def _tallied(self, block: Block, own: Sequence[Value]) -> tuple[list[Node], Value, _Shapes]:
        """The nodes of `block`, and the value that they leave with all tallies within it."""
        keys = range(len(self._keys), len(self._keys) + len(own))
        self._keys += [(block, value) for value in own]
        shapes = {key: value.aval.shape for key, value in zip(keys, own)}
        nodes: list[Node] = []
        parts = []
        for node in block.nodes:
            if isinstance(node, Op):
                nodes.append(node)
                continue
            part, inner = (
                self._branch(node, nodes) if isinstance(node, Branch) else self._loop(node, nodes)
            )
            parts.append(part)
            shapes |= inner
        parts += [append(partial(_once, key), [x], nodes) for key, x in zip(keys, own)]
        return nodes, append(_merged, parts, nodes), shapes

    def _inner(self, block: Block) -> tuple[list[Node], Value, _Shapes]:
        return self._tallied(block, self._watched.get(block, ()))

    def _branch(self, node: Branch, nodes: list[Node]) -> tuple[Value, _Shapes]:
        arms = list(map(self._inner, node.blocks))
        shapes = {key: shape for *_, own in arms for key, shape in own.items()}
        blocks, output = [], Value()
        for block, (inner, tallies, _) in zip(node.blocks, arms):
            whole = append(lambda own: _empty(shapes) | own, [tallies], inner)
            blocks.append(Block([], inner, [*block.results, whole]))
        nodes.append(replace(node, blocks=blocks, outputs=[*node.outputs, output]))
        return output, shapes

    def _loop(self, node: Loop, nodes: list[Node]) -> tuple[Value, _Shapes]:
        loop, so_far, output = node.copy(), Value(), Value()
        body = loop.body
        body.nodes, tallies, shapes = self._inner(node.body)
        parts = [so_far, tallies]
        if node.test:
            count, tests, most = Value(), list(node.test.nodes), self._most_iterations
            following = append(lambda n: n + 1, [count], body.nodes)
            loop.carry(append(lambda: jnp.int32(0), [], nodes), count, following, Value())
            goes_on = append(lambda go, n: go & (n < most), [*node.test.results, count], tests)
            loop.test = Block([], tests, [goes_on])
            parts.append(append(partial(_once, _ITERATIONS), [following], body.nodes))
            shapes = {**shapes, _ITERATIONS: ()}
        start = append(partial(_empty, shapes), [], nodes)
        loop.carry(start, so_far, append(_merged, parts, body.nodes), output)
        nodes.append(loop)
        return output, shapes


def _unseen() -> Seen:
    return Seen(np.asarray(np.inf), np.asarray(-np.inf), np.zeros(()))


def _once(key: int, x: Array) -> _Tallies:
    x = jnp.asarray(x, np.float32)
    return {key: _Tally(x, x, x, jnp.int32(1))}


def _empty(shapes: _Shapes) -> _Tallies:
    def tally(shape: tuple[int, ...]) -> _Tally:
        low, high, total = (jnp.full(shape, x, np.float32) for x in (np.inf, -np.inf, 0))
        return _Tally(low, high, total, jnp.int32(0))

    return {key: tally(shape) for key, shape in shapes.items()}


def _merged(*parts: _Tallies) -> _Tallies:
    whole: _Tallies = {}
    for key, new in (item for part in parts for item in part.items()):
        if old := whole.get(key):
            low, high = jnp.minimum(old.low, new.low), jnp.maximum(old.high, new.high)
            new = _Tally(low, high, old.total + new.total, old.times + new.times)
        whole[key] = new
    return whole
