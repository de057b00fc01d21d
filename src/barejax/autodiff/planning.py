"""Plans the backward sweep, block by block, and what the forward sweep saves for it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

from barejax.autodiff import counting, indexing, restoring, saving, weights
from barejax.autodiff.checkpoints import CheckpointedLoop
from barejax.autodiff.graph import (
    Block,
    Branch,
    Constant,
    Loop,
    Node,
    Op,
    Value,
    binds_size,
    captured,
    is_alias,
    is_while,
    walk,
)
from barejax.autodiff.linearizing import Activity, is_checkpoint, is_inexact
from barejax.autodiff.nested_steps import (
    Blanks,
    OutermostLoop,
    Reversal,
    ReversedBranch,
    ReversedLoop,
    Stream,
    pick,
)
from barejax.autodiff.pruning import pruned
from barejax.autodiff.reading import at
from barejax.autodiff.restoring import History
from barejax.autodiff.running import index_aval, trace
from barejax.autodiff.steps import (
    BackwardStep,
    ReadOfPart,
    Recomputed,
    Rerun,
    Taped,
    Transpose,
    Transposed,
    WriteOfPart,
)
from barejax.autodiff.taped import taped_p
from barejax.autodiff.tapes import Grid, Tape
from barejax.autodiff.varying_sizes import Sizes
from barejax.core import jax_internals
from barejax.core.errors import CompileError
from barejax.core.jax_internals import ClosedJaxpr

# Above these, a branch's tape grows as needed: room for every iteration could be far too much.
_LARGE_ROW_BYTES, _LONGEST_RARE_LOOP = 4096, 16


@dataclass(frozen=True)
class Place:
    """What the loops around a block mean for the cost of saving its values."""

    price: Callable[[Value], float]  # Of keeping a value from outside, for each visit.
    grid: Grid | None  # None if only running tells how often they iterate.
    changing: set[Value] | None  # What differs between iterations of the innermost loop, if any.
    rare: bool = False  # In a branch in a loop.
    is_arm: bool = False


@dataclass
class Planner:
    """Makes the `Reversal` of each block, and rewrites the block to compute its residuals."""

    activity: Activity
    useful: set[Value]
    sizes: Sizes
    checkpoints: int | None
    final: bool
    rerun: Rerun
    transpose: Transpose

    def __post_init__(self) -> None:
        self.tapes: dict[Block, Tape] = {}
        nodes = list(walk(self.activity.block.nodes))
        # Only a branch or a `while` can leave what an iteration has saved unread.
        self._marks = not self.final and any(isinstance(x, Branch) or is_while(x) for x in nodes)
        self._has_marks = any(isinstance(x, Op) and x.name == taped_p.name for x in nodes)
        self._weights: set[Value] = set()  # Useful, and from outside all loops around the op.
        self._views: dict[Value, list[Op]] = {}
        # To be had in the backward sweep with no memory per iteration.
        self._free: set[Value] = set()
        self._histories: list[History] = []
        self._restored: set[Value] = set()  # The versions in those.

    def outermost(self, block: Block) -> Reversal:
        """Plans a whole function. What it needs of the forward sweep simply stays alive."""
        self._free.update(block.params)
        reversal, needs, binders = self._steps(block, Place(lambda _: 0, (), None), lambda _: 0)
        reversal.recomputed = binders
        reversal.outer_needs = [value for value in needs if not isinstance(value, Constant)]
        return reversal

    def _inner(
        self,
        block: Block,
        place: Place,
        own: set[Value],
        blanks: Sequence[Op] = (),
        formulas: Sequence[Op] = (),
    ) -> Reversal:
        """`own` has the parameters that a tape must keep, unless `formulas` make them again.

        `blanks` start the block.
        """
        block.nodes[:0] = blanks
        counters = set(_outputs(formulas))
        never_computed = counters - own

        def price(value: Value) -> float:
            if value in never_computed:
                return math.inf
            return saving.size_in_bytes(value) if value in own else place.price(value)

        def price_inside(value: Value) -> float:
            is_free = value in self._free or value in self._restored or value in counters
            return 0 if is_free else price(value)

        reversal, needs, binders = self._steps(block, place, price_inside, own)
        needs += [output for op in blanks for output in op.outputs]
        # With one symbol bound twice, an op could be run again under the wrong size.
        once = len({_symbol(op) for op in binders}) == len(binders)
        ops = [*formulas, *(node for node in block.nodes if isinstance(node, Op))]
        repeatable = [op for op in ops if op in formulas or (once and _is_repeatable(op, place))]
        timetable = restoring.Timetable(reversal.steps, repeatable)
        recipes = {out: op for op in timetable.repeatable for out in op.outputs}
        kept, repeated = saving.cheapest_cut(
            dict.fromkeys(needs),
            recipes,
            lambda value: 0 if value in timetable.available else price(value),
        )
        repeated.update(binders)
        reversal.recomputed, reversal.steps = timetable.arrange([x for x in ops if x in repeated])
        kept = [x for x in kept if not isinstance(x, Constant) and x not in timetable.available]
        saved = [value for value in kept if value in own or self._is_kept_by_arm(value, place)]
        reversal.outer_needs = [value for value in kept if value not in saved]
        if saved:
            large = place.rare and _may_be_large(saved)
            reversal.tape = Tape(
                block, saved, None if large else place.grid, self.sizes, self.final, self._marks
            )
            self.tapes[block] = reversal.tape
            reversal.tapes.append(reversal.tape)
        return reversal

    def _is_kept_by_arm(self, value: Value, place: Place) -> bool:
        """A large array that an arm needs is taped when that is taken, not in each iteration."""
        changes = place.changing is not None and value in place.changing
        return place.is_arm and changes and _may_be_large([value]) and value not in self._restored

    def _steps(
        self,
        block: Block,
        place: Place,
        price: Callable[[Value], float],
        own: set[Value] | None = None,
    ) -> tuple[Reversal, list[Value], list[Op]]:
        """Rewrites the block to make its residuals. Also gives what it needs, and its binders."""
        reversal = Reversal(block, self.useful)
        needs: list[Value] = []
        binders: list[Op] = []
        original, block.nodes = block.nodes, []
        lower: dict[Value, float] = {}  # The prices of what this block would compute again.
        inside = replace(place, price=lambda value: min(price(value), lower.get(value, math.inf)))
        for node in original:
            nodes: list[Node] = []
            for history in (x for x in self._histories if node in x.replaced):
                reversal.steps.append(undo := restoring.undoing(history, node, nodes))
                needs += undo.needs
            if self.useful.isdisjoint(node.outputs):
                nodes += self.activity.by_rules([node])
            else:
                step = self._step(node, inside, nodes, reversal.tapes)
                reversal.steps.append(step)
                needs += step.needs
            for new in nodes:
                self._note(new, place)
                if own is not None:
                    own.update(new.outputs)
                if isinstance(new, Op) and _is_repeatable(new, place):
                    sources = (x for x in dict.fromkeys(new.inputs) if not isinstance(x, Constant))
                    lower.update(dict.fromkeys(new.outputs, sum(map(inside.price, sources))))
                if isinstance(new, Op) and binds_size(new):
                    reversal.steps += [op for op in binders if _symbol(op) == _symbol(new)][-1:]
                    binders.append(new)
                    needs += new.inputs
            block.nodes += nodes
        for history in (x for x in self._histories if block in x.finals):
            reversal.steps.append(restoring.Restore([], [], history, history.finals[block]))
            reversal.tapes.append(history)
        return reversal, needs, binders

    def _note(self, node: Node, place: Place) -> None:
        pure = isinstance(node, Op) and _is_pure(node)
        if place.changing is None:
            self._free.update(node.outputs)
        elif not pure or not place.changing.isdisjoint(node.inputs):
            place.changing.update(node.outputs)
        elif all(value in self._free or isinstance(value, Constant) for value in node.inputs):
            self._free.update(node.outputs)

    def _step(
        self, node: Node, place: Place, nodes: list[Node], tapes: list[Stream]
    ) -> BackwardStep:
        """Appends to `nodes` what the forward sweep runs in place of `node`."""
        if isinstance(node, Op):
            with at(node.equation):
                return self._op(node, nodes, tapes)
        if isinstance(node, Loop):
            plan = self._outermost_loop if place.changing is None and self.final else self._loop
            return plan(node, place, nodes, tapes)
        inputs = self._useful(captured(node))
        place = replace(place, rare=place.changing is not None, is_arm=True)
        reversals = [self._inner(block, place, set()) for block in node.blocks]
        tapes += [tape for reversal in reversals for tape in reversal.tapes]
        blanks = Blanks(self.sizes)
        measures = blanks.prepare(inputs)
        nodes += [*measures, node]
        needs = [node.index, *_outputs(measures), *(v for r in reversals for v in r.outer_needs)]
        outputs = self._useful(node.outputs)
        return ReversedBranch(inputs, outputs, node, reversals, blanks, needs=needs)

    def _op(self, op: Op, nodes: list[Node], tapes: list[Stream]) -> BackwardStep:
        inputs = self._useful(op.inputs)
        if op.name == taped_p.name:
            nodes.append(op)
            return Taped(inputs, op.outputs)
        if read := indexing.read_rule(op):
            nodes.append(op)
            views = self._views.get(op.inputs[0], [])
            return ReadOfPart(inputs, op.outputs, op, read, views, needs=op.inputs[1:])
        if indexing.is_view(op):
            self._views[op.outputs[0]] = [op, *self._views.get(op.inputs[0], ())]
        if write := indexing.write_rule(op):
            nodes.append(op)
            indices = [
                x for k, x in enumerate(op.inputs) if k not in (0, indexing.written_part(op))
            ]
            return WriteOfPart(inputs, op.outputs, op, write, needs=indices)
        if is_checkpoint(op):
            nodes += self.activity.by_rules([op])
            return Recomputed(inputs, op.outputs, op, self.rerun, needs=list(op.inputs))
        side = weights.weights_operand(op, self._weights)
        if side is None:
            return self._transposed(op, nodes)
        matrix, vector = op.inputs[side], op.inputs[1 - side]
        by_vector = self._transposed(op, nodes, fixed=matrix) if vector in self.useful else None
        nodes += [] if by_vector else [op]
        needs = [vector, *(by_vector.needs if by_vector else ())]
        inputs = self._useful([matrix, vector])
        step = weights.OuterProducts(inputs, op.outputs, op, side, by_vector, needs=needs)
        tapes.append(step)
        return step

    def _transposed(self, op: Op, nodes: list[Node], fixed: Value | None = None) -> BackwardStep:
        inputs = [value for value in self._useful(op.inputs) if value is not fixed]
        rules = self.activity.linearized(op, fixed)
        residuals = self.activity.forward(op, nodes, fixed)
        outputs = list(compress(op.outputs, rules.active_outputs))
        return Transposed(
            inputs, outputs, rules, self.transpose, self.final, self._has_marks, needs=residuals
        )

    def _outermost_loop(
        self, loop: Loop, place: Place, nodes: list[Node], tapes: list[Stream]
    ) -> BackwardStep:
        self._weights = set(self._useful(captured(loop)))
        if self.checkpoints is None:
            found = restoring.histories(loop, self.useful)
            self._histories = [x for x in found if not self.sizes.varies(x.last.aval.shape)]
        histories, self._restored = (
            self._histories,
            {v for x in self._histories for v in x.versions},
        )
        inside: list[Stream] = []
        step = self._loop(loop, place, nodes, inside)
        self._weights, self._histories = set(), []
        tapes += [tape for tape in inside if isinstance(tape, Tape)]
        products = [each for each in inside if isinstance(each, weights.OuterProducts)]
        needs = [*step.needs, *(history.last for history in histories)]
        return OutermostLoop(step.inputs, step.outputs, step, products, histories, needs=needs)

    def _loop(
        self, loop: Loop, place: Place, nodes: list[Node], tapes: list[Stream]
    ) -> BackwardStep:
        body, carries = loop.body, len(loop.initial)
        outer = captured(loop)
        shared = self._useful(outer)
        slots = [k for k in range(carries) if body.params[k] in self.useful]
        scanned = [k for k in range(carries, len(body.params)) if body.params[k] in self.useful]
        stacked = [k for k in range(carries, len(loop.outputs)) if loop.outputs[k] in self.useful]
        trip_count, number = Value(index_aval()) if loop.test else None, Value(index_aval())
        counted = counting.trip_count(loop, trip_count) if trip_count else []
        blanks = Blanks(self.sizes)
        before, after = blanks.prepare(shared), blanks.prepare(pick(loop.outputs, slots))
        forward = loop
        needs = [*_outputs([*before, *after]), *([trip_count] if trip_count else [])]
        inputs, outputs = self._useful([*loop.inputs, *outer]), self._useful(loop.outputs)
        common = (inputs, outputs, loop, trip_count, slots, scanned, stacked, shared, blanks)
        step: BackwardStep
        if self.checkpoints is not None and loop.length != 0:
            self._check_sizes_fixed(loop)
            forward = replace(loop, body=replace(body, nodes=self.activity.by_rules(body.nodes)))
            iteration, advance = (_silent_iteration(each.body, outer) for each in (loop, forward))
            needs += [*outer, *loop.inputs]
            step = CheckpointedLoop(
                *common, outer, iteration, advance, self.checkpoints, self.rerun, needs=needs
            )
        else:
            param_blanks = Blanks(self.sizes)
            measures = param_blanks.prepare(pick(body.params, slots))
            own = set(body.params[:carries])
            inside, formulas = (
                self._place_in(loop, place, number),
                counting.inductions(loop, number),
            )
            reversal = self._inner(body, inside, own, measures, formulas)
            tapes += reversal.tapes
            rows = [k for k, param in enumerate(body.params) if param in reversal.outer_needs]
            needs += [
                value for value in reversal.outer_needs if value not in (*body.params, number)
            ]
            needs += pick(loop.inputs, rows)
            step = ReversedLoop(*common, reversal, param_blanks, rows, number, needs=needs)
        total = trip_count if trip_count and not counted else Value(index_aval())
        forward = _numbered(forward, number, total)
        if body in self.tapes:
            self.tapes[forward.body] = self.tapes.pop(body)
        nodes += [*before, *counted, forward, *after]
        return step

    def _place_in(self, loop: Loop, place: Place, number: Value) -> Place:
        sources, grid = dict(zip(loop.body.params, loop.inputs)), None
        is_sparse = place.rare and saving.trip_count(loop) > _LONGEST_RARE_LOOP
        if not (is_sparse or place.grid is None or loop.length is None):
            grid = (
                None if self.sizes.varies([loop.length]) else (*place.grid, (number, loop.length))
            )

        def price(value: Value) -> float:
            outside = 0 if value is number else place.price(sources.get(value, value))
            return outside / saving.trip_count(loop)

        return Place(price, grid, set(loop.body.params), place.rare)

    def _check_sizes_fixed(self, loop: Loop) -> None:
        bound = Sizes(Block([], [loop]))
        if any(bound.varies(value.aval.shape) for value in loop.initial):
            raise CompileError(
                "this loop carries an array that changes size, so its state cannot be a checkpoint",
                jax_internals.equation_location(loop.equation),
                "Leave out `checkpoints`, or make the array at its full size before the loop.",
            )

    def _useful(self, values: Iterable[Value]) -> list[Value]:
        return [value for value in values if value in self.useful]


def _may_be_large(values: Sequence[Value]) -> bool:
    is_open = not all(isinstance(size, int) for value in values for size in value.aval.shape)
    return is_open or sum(map(saving.size_in_bytes, values)) > _LARGE_ROW_BYTES


def _silent_iteration(body: Block, outer: Sequence[Value]) -> ClosedJaxpr:
    whole = Block([*outer, *body.params], body.nodes)
    return trace(pruned(whole, body.results, reporting=False))


def _numbered(loop: Loop, number: Value, trip_count: Value) -> Loop:
    """`loop`, counting its iterations."""
    loop, after = loop.copy(), Value(number.aval)
    loop.body.nodes.append(Op(lambda count: [count + 1], [number], [after]))
    loop.carry(Constant(number.aval, number.aval.dtype.type(0)), number, after, trip_count)
    return loop


def _is_pure(op: Op) -> bool:
    return is_alias(op) or (op.equation is not None and not op.equation.effects)


def _is_repeatable(op: Op, place: Place) -> bool:
    """Cheap, or the same on every iteration, which would fill a tape with copies of one value."""
    invariant = place.changing is not None and place.changing.isdisjoint(op.inputs)
    if _decides(op):
        return invariant and _is_pure(op) and bool(op.outputs[0].aval.shape)
    return is_alias(op) or saving.is_cheap(op) or (invariant and _is_pure(op))


def _decides(op: Op) -> bool:
    """Floats that are computed again may round otherwise, which must not change a decision."""
    return _is_pure(op) and any(map(is_inexact, op.inputs)) and not all(map(is_inexact, op.outputs))


def _symbol(binder: Op) -> frozenset[str]:
    return frozenset(jax_internals.dim_variables(binder.params["dim"]))


def _outputs(ops: Iterable[Op]) -> list[Value]:
    return [output for op in ops for output in op.outputs]
