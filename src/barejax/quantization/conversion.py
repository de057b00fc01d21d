"""The steps from a function and its samples to the quantised function and its report."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from barejax.autodiff.graph import Block, Loop, Value, is_while, walk
from barejax.autodiff.pruning import pruned
from barejax.autodiff.reading import in_precision_of
from barejax.core.captured import Captured
from barejax.core.errors import ArgumentError, CompileError
from barejax.quantization import calibration, constants, planning, report, tracing
from barejax.quantization.blocks import all_blocks, compiled, location
from barejax.quantization.function import End, Quantized
from barejax.quantization.grids import Grid
from barejax.quantization.layers import Layer
from barejax.quantization.planning import Plan
from barejax.quantization.products import Product, Weighted
from barejax.quantization.report import Report
from barejax.quantization.rewriting import Rewriter
from barejax.quantization.samples import Samples
from barejax.quantization.watching import Run, Watcher


def convert(fn: Callable[..., object], stacks: Sequence[object], int8_ends: bool) -> Quantized:
    samples = Samples(fn, stacks)
    try:
        captured = tracing.capture(fn, samples)
    except Exception as error:
        if any(isinstance(stack, list) for stack in stacks):
            error.add_note("A list is a pytree of stacks. Pass `np.stack` of a list of samples.")
        raise
    # The code that we emit promotes Python's integers and broadcasts, whatever the user allows.
    with (
        in_precision_of(captured.jaxpr),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
    ):
        return _Quantizer(captured, samples, int8_ends).finish(fn)


class _Quantizer:
    def __init__(self, captured: Captured, samples: Samples, int8_ends: bool) -> None:
        self._captured, self._samples = captured, samples
        self._left_out: list[int] = []
        self._block = block = constants.folded(tracing.as_block(captured))
        self._plans = {x: planning.plan(x, int8_ends and x is block) for x in all_blocks(block)}
        for node in walk(block.nodes):
            if isinstance(node, Loop) and node.test:
                self._plans[node.test] = planning.all_float(node.test, "it is a loop's condition")
        self._floats = self._run_in_floats()
        for inner, seen in self._floats.seen.items():
            if not all(each.times for each in seen.values()):
                self._plans[inner] = planning.all_float(inner, "no sample reaches it")
                seen.clear()
        self._found = {
            inner: calibration.calibrate(plan, self._floats.seen[inner])
            for inner, plan in self._plans.items()
        }

    def _run_in_floats(self) -> Run:
        samples, plans = self._samples, self._plans
        watcher = Watcher(self._block, {inner: plan.values for inner, plan in plans.items()})
        run, far = watcher.run(samples), set()
        for inner, plan in plans.items():
            for value, seen in run.seen[inner].items():
                if not (finite := np.isfinite(seen.peaks)).all():
                    layer = plan.maker(value) or next(iter(plan.readers(value)), None)
                    raise ArgumentError(
                        f"sample {finite.argmin()} leads to NaN or infinity here",
                        location(layer.ops[0]) if layer else self._captured.location,
                        "int8 has neither. Leave that sample out, or keep the values finite.",
                    )
                # A large input may be a faulty reading, but a large result is a finding.
                if not plan.maker(value) and plan.readers(value):
                    far.update(calibration.outliers(seen))
        if not far:
            return run
        self._left_out = sorted(far)
        samples.numbers = [number for number in samples.numbers if number not in far]
        return watcher.run(samples)

    def _grids(self, values: Sequence[Value]) -> list[Grid | None]:
        ends, grids = self._plans[self._block].ends, self._found[self._block].grids
        return [grids[value] if value in ends else None for value in values]

    def finish(self, fn: Callable[..., object]) -> Quantized:
        block, samples = self._block, self._samples
        rewriter = Rewriter(self._plans, self._found)
        rewritten = rewriter.block(block)
        final = pruned(rewritten, rewritten.results)
        avals, tree = [x.aval for x in block.params], samples.tree.children()[0]
        arguments = End(tree, samples.names, avals, self._grids(block.params))
        result = End(self._captured.result_tree, [], [], self._grids(block.results))
        integers = self._run_in_int8(rewritten, rewriter.errors, arguments.grids)
        return Quantized(
            fn, compiled(final), arguments, result, self._report(final, rewriter, integers)
        )

    def _run_in_int8(
        self,
        block: Block,
        errors: Mapping[Block, Mapping[Value, Layer]],
        grids: Sequence[Grid | None],
    ) -> Run:
        # Rounding can keep a loop from ever meeting its tolerance.
        most = min(100 * self._floats.longest_loop + 1000, 2**30)
        watcher = Watcher(block, {inner: list(values) for inner, values in errors.items()}, most)
        run = watcher.run(
            [grid.nearest(x) if grid else x for x, grid in zip(sample, grids)]
            for sample in self._samples
        )
        if run.longest_loop >= np.float32(most):  # As it is tallied.
            loops = list(filter(is_while, walk(block.nodes)))
            raise CompileError(
                f"a loop that took at most {self._floats.longest_loop} iterations in floats has "
                f"not ended after {most} in int8",
                location(loops[0]) if len(loops) == 1 else self._captured.location,
                "Limit its iterations, or give it a tolerance that 8 bits can meet.",
            )
        return run

    def _report(self, final: Block, rewriter: Rewriter, integers: Run) -> Report:
        errors = {
            layer: report.relative(*np.broadcast_to(integers.seen[inner][value].total, 2))
            for inner, layers in rewriter.errors.items()
            for value, layer in layers.items()
        }
        steps = [rewriter.origins[x] for x in walk(final.nodes) if x in rewriter.origins]
        reasons = {op: why for plan in self._plans.values() for op, why in plan.reasons.items()}
        dead = [x for inner, plan in self._plans.items() for x in self._dead(inner, plan)]
        notes = []
        if self._left_out:
            notes.append(
                f"Samples {self._left_out} are far larger than the rest, and were left out. Such "
                "inputs will be clipped. If they matter, give more of them."
            )
        if names := self._samples.unchanging():
            notes.append(
                f"The same in every sample: {', '.join(names)}. Arguments are quantised on each "
                "call, with one scale for the array. Close over weights to store them in int8."
            )
        if not any(isinstance(step, Product) for step in steps):
            notes.append("No matrix product or convolution runs in int8.")
        results = zip(zip(*self._floats.results), zip(*integers.results))
        return Report(
            tuple(report.rows(steps, errors, reasons, dead)),
            tuple(_error(*pair, x) for pair, x in zip(results, self._grids(self._block.results))),
            len(self._samples),
            tuple(self._left_out),
            sum(step.weights.aval.size for step in steps if isinstance(step, Weighted)),
            tuple(notes),
        )

    def _dead(self, block: Block, plan: Plan) -> Iterator[Layer]:
        for value, seen in self._floats.seen[block].items():
            if not any(seen.peaks) and (layer := plan.maker(value)):
                yield layer


def _error(exact: Sequence[Any], rounded: Sequence[Any], grid: Grid | None) -> float:
    """Of one leaf of the result over all samples. For integers, the share that differ."""
    if not isinstance(dtype := exact[0].dtype, np.dtype):
        return 0.0
    if any(np.shape(x) != np.shape(y) for x, y in zip(exact, rounded)):
        return np.inf
    x, y = (np.concatenate([np.ravel(np.asarray(z)) for z in each]) for each in (exact, rounded))
    if not jnp.issubdtype(dtype, jnp.inexact):
        return float(np.mean(x != y)) if x.size else 0.0
    x, y = x.astype(np.complex128), y.astype(np.complex128)
    y = grid.scale * (y - grid.zero_point) if grid else y
    finite = np.isfinite(x)
    if not np.isfinite(y[finite]).all():
        return np.inf
    return report.relative(np.sum(np.abs(x[finite] - y[finite]) ** 2), np.sum(abs(x[finite]) ** 2))
