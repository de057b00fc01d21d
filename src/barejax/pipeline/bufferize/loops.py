"""Bufferizes `scf.for` and `scf.while`.

Each carried array gets a buffer that the loop owns. A large array that is made anew in each
iteration is not copied back: the loop carries a spare buffer, and swaps the two.
"""

from collections.abc import Sequence

from barejax.emit import ops, tensors
from barejax.mlir import ir
from barejax.pipeline.bufferize import memrefs
from barejax.pipeline.bufferize.buffers import Buffer, Buffers, ConvertBlock, Placed
from barejax.pipeline.bufferize.liveness import tied_operand
from barejax.pipeline.ir import markers, traversal


class LoopConverter:
    """Rewrites one loop that carries tensors as a loop over buffers."""

    def __init__(self, loop: ir.Operation, buffers: Buffers, convert: ConvertBlock) -> None:
        self._loop, self._buffers, self._convert = loop, buffers, convert
        self._attributes = traversal.attributes_of(loop)
        initial, self._arguments, _ = traversal.loop_carries(loop)
        self._outer = self._claim(initial)
        self._starts = [
            self._outer[k].memref if k in self._outer else x for k, x in enumerate(initial)
        ]
        # Inside the loop each carried array has a buffer of its own name, which may move.
        self._inner = {
            k: Buffer(None, store=place.buffer.store) for k, place in self._outer.items()
        }
        self._leaving: list[Buffer | None] = []  # Where each of the loop's results is.
        self._swapped: list[int] = []
        self._spares: list[int] = []  # The carry that each spare buffer is shaped like.

    def run(self) -> None:
        # The carried values are not all known until the body is done, so it is built aside.
        scaffold = ops.create("scf.execute_region", regions=2)
        if self._loop.name == "scf.for":
            self._convert_for(scaffold)
            loop = self._assemble(scaffold, list(self._loop.operands)[:3])
            moved = [loop.results[k] for k in self._inner]
        else:
            self._convert_while(scaffold)
            loop = self._assemble(scaffold, [])
            moved = list(loop.results)[len(self._leaving) :]
        group = tuple(self._outer[k].buffer for k in self._swapped)
        after = {
            self._inner[k]: Buffer.somewhere_in(group, memref)
            if k in self._swapped
            else place.buffer
            for (k, place), memref in zip(self._outer.items(), moved)
        }
        self._receive(self._loop.results, loop.results, after)

    def _claim(self, initial: list[ir.Value]) -> dict[int, Placed]:
        buffers, claimed = self._buffers, {}
        arrays = [k for k, value in enumerate(initial) if traversal.is_tensor(value)]
        results = {tied_operand(x): x for x in self._loop.results if traversal.is_tensor(x)}
        still_read = buffers.liveness.used_within(self._loop)
        for k in arrays:
            value, argument = initial[k], self._arguments[k]
            unclaimed = still_read | {initial[j] for j in arrays if j > k}
            buffer = buffers.buffer_of(value)
            if argument in buffers.resized:
                if buffer is None or buffer.store is None or not buffers.is_free(buffer, unclaimed):
                    buffer = buffers.new_store()
                place = Placed(buffer, buffers.move_all([(value, buffer)])[0])
            else:
                place = buffers.for_update(value, results.get(value, argument), unclaimed)
            # The argument holds the buffer meanwhile, so that no later carry takes it too.
            place.buffer.holders.append(argument)
            still_read.add(argument)
            memref = memrefs.as_type(place.memref, memrefs.converted_type(argument))
            claimed[k] = Placed(place.buffer, memref)
        for k, place in claimed.items():
            place.buffer.holders.remove(self._arguments[k])
        return claimed

    def _enter(self, block: ir.Block, carried: Sequence[ir.Value], is_body: bool) -> None:
        for (k, buffer), memref in zip(self._inner.items(), carried):
            buffer.memref = memref if buffer.store is None else None
            if is_body:
                self._buffers.targets[block, k] = buffer

    def _bind_arguments(self, new: Sequence[ir.Value]) -> None:
        self._leaving = [self._inner.get(k) for k in range(len(new))]
        self._receive(self._arguments, new, {})

    def _convert_for(self, scaffold: ir.Operation) -> None:
        body = traversal.body_of(self._loop)
        argument_types = [body.arguments[0].type, *(x.type for x in self._starts)]
        with ops.block(scaffold.regions[0], argument_types) as (counter, *carried):
            body.arguments[0].replace_all_uses_with(counter)
            self._enter(body, [carried[k] for k in self._inner], is_body=True)
            self._bind_arguments(carried)
            self._convert(body, self._finish_iteration)

    def _convert_while(self, scaffold: ir.Operation) -> None:
        buffers, (before, after) = self._buffers, traversal.blocks(self._loop)
        passed: list[ir.Value] = []

        def finish_condition(operands: list[ir.Value]) -> None:
            self._leaving = [buffers.buffer_of(x) for x in operands[1:]]
            passed.extend(buffers.read(x) if traversal.is_tensor(x) else x for x in operands[1:])
            passed.extend(own)  # The body needs every carry's buffer, passed on or not.
            ops.create("scf.condition", [operands[0], *passed])

        with ops.block(scaffold.regions[0], [x.type for x in self._starts]) as carried:
            own = [carried[k] for k in self._inner]
            self._enter(before, own, is_body=False)
            self._bind_arguments(carried)
            self._convert(before, finish_condition)
        with ops.block(scaffold.regions[1], [x.type for x in passed]) as received:
            self._enter(after, received[len(self._leaving) :], is_body=True)
            self._receive(after.arguments, received, {})
            self._convert(after, self._finish_iteration)

    def _receive(
        self, old: Sequence[ir.Value], new: Sequence[ir.Value], renamed: dict[Buffer, Buffer]
    ) -> None:
        for value, memref, buffer in zip(old, new, self._leaving):
            if not traversal.is_tensor(value):
                value.replace_all_uses_with(memref)
                continue
            if buffer not in self._inner.values():
                buffer = Buffer.somewhere_in((buffer,) if buffer else (), memref, writable=False)
            assert buffer
            self._buffers.put(value, Placed(renamed.get(buffer, buffer), memref))

    def _finish_iteration(self, yielded: list[ir.Value]) -> None:
        buffers, inner = self._buffers, self._inner
        if any(buffers.buffer_of(yielded[k]) is not buffer for k, buffer in inner.items()):
            self._attributes.pop(markers.PARALLEL, None)
        sources = self._swaps(yielded)
        self._swapped = list(sources)
        staying = [k for k in inner if k not in sources]
        moves = [(yielded[k], inner[k], self._arguments[k]) for k in staying]
        for k, memref in zip(staying, buffers.hand_on(moves)):
            inner[k].outer = self._outer[k].buffer
            yielded[k] = inner[k].memref or memrefs.as_type(memref, self._starts[k].type)
        owners = {buffer: k for k, buffer in inner.items()}
        for k, source in sources.items():
            if source in owners:
                yielded[k] = self._shaped_like(source, k)
        for first in [k for k in sources if inner[k] not in sources.values()]:
            last = first  # Each carry takes the buffer of the next, and the last a new one.
            while sources[last] in owners:
                last = owners[sources[last]]
            yielded[last] = self._add_spare(sources[last], last)
            yielded.append(self._shaped_like(inner[first], last))
        ops.create("scf.yield", yielded)

    def _shaped_like(self, buffer: Buffer, carry: int) -> ir.Value:
        sizes = memrefs.sizes_of(self._inner[carry].fixed_memref)
        return memrefs.reshaped(buffer.fixed_memref, sizes)

    def _add_spare(self, local: Buffer, carry: int) -> ir.Value:
        """Turns a buffer that the body allocates into one that the loop carries."""
        allocation = traversal.defining_operation(local.fixed_memref)
        spare = allocation.block.add_argument(self._starts[carry].type, allocation.location)
        with ir.InsertionPoint(allocation):
            shape = tensors.mixed(local.fixed_memref.type.shape, list(allocation.operands))
            local.fixed_memref.replace_all_uses_with(memrefs.reshaped(spare, shape))
        self._spares.append(carry)
        return spare

    def _swaps(self, yielded: list[ir.Value]) -> dict[int, Buffer]:
        """The carries whose next values are in buffers that they can take over."""
        body, carried = ir.InsertionPoint.current.block, list(self._inner.values())
        chosen: dict[int, Buffer] = {}
        for k, own in self._inner.items():
            source = self._buffers.buffer_of(yielded[k])
            if source is None or source is own or source in chosen.values():
                continue
            if (
                own.memref is None
                or source.memref is None
                or memrefs.fits_registers(own.memref.type)
            ):
                continue
            maker = traversal.producer(source.memref)
            is_local = maker is not None and maker.name == "memref.alloc" and maker.block == body
            # A buffer that an inner loop has swapped may hold some other array by now.
            is_settled = not (own.successors or source.successors)
            if is_settled and (is_local or source in carried):
                chosen[k] = source
        while True:  # Another carry's buffer can be taken only if that carry leaves it.
            kept = [buffer for k, buffer in self._inner.items() if k not in chosen]
            if not any(source in kept for source in chosen.values()):
                return chosen
            chosen = {k: source for k, source in chosen.items() if source not in kept}

    def _assemble(self, scaffold: ir.Operation, bounds: list[ir.Value]) -> ir.Operation:
        blocks = traversal.blocks(scaffold)
        models = [self._starts[carry] for carry in self._spares]
        spares = [memrefs.alloc(memrefs.sizes_of(x), x.type.element_type) for x in models]
        results = [value.type for value in (*self._starts, *spares)]
        if not bounds:
            condition = traversal.terminator(blocks[0])
            extra = [blocks[0].add_argument(spare.type, condition.location) for spare in spares]
            with ir.InsertionPoint(condition):
                ops.create("scf.condition", [*condition.operands, *extra])
            condition.erase()
            results = [argument.type for argument in blocks[1].arguments]
        operands = [*bounds, *self._starts, *spares]
        loop = ops.create(self._loop.name, operands, results, self._attributes, len(blocks))
        for block, region in zip(blocks, loop.regions):
            block.append_to(region)
        scaffold.erase()
        return loop
