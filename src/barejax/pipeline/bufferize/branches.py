"""Bufferizes `scf.if`. Both sides leave each array in one buffer, chosen so as to avoid copies."""

from barejax.emit import ops
from barejax.mlir import ir
from barejax.pipeline.bufferize import memrefs
from barejax.pipeline.bufferize.buffers import Buffer, Buffers, ConvertBlock, Placed
from barejax.pipeline.bufferize.liveness import tied_operand
from barejax.pipeline.ir import traversal

_RESIZING = ("tensor.concat", "tensor.extract_slice")


def convert_branch(branch: ir.Operation, buffers: Buffers, convert: ConvertBlock) -> None:
    results = list(branch.results)
    targets: dict[int, Buffer] = {}
    for k, result in enumerate(results):
        if traversal.is_tensor(result):
            targets[k] = _target(result, buffers, list(targets.values()))
    # Only a store's memref is not known beforehand.
    returned = [k for k in range(len(results)) if k not in targets or targets[k].memref is None]
    result_types = [memrefs.converted_type(results[k]) for k in returned]
    new = ops.create("scf.if", [branch.operands[0]], result_types, regions=2)

    def finish(yielded: list[ir.Value]) -> None:
        moved = buffers.hand_on([(yielded[k], target, results[k]) for k, target in targets.items()])
        for k, memref in zip(targets, moved):
            yielded[k] = memref
        ops.create(
            "scf.yield", [*map(memrefs.as_type, [yielded[k] for k in returned], result_types)]
        )

    for side, region in zip(traversal.blocks(branch), new.regions):
        buffers.targets.update({(side, k): target for k, target in targets.items()})
        with ops.block(region):
            convert(side, finish)
    values = dict(zip(returned, new.results))
    for k, result in enumerate(results):
        if k not in targets:
            result.replace_all_uses_with(values[k])
        else:
            memref = values.get(k) or memrefs.reshaped(
                targets[k].fixed_memref, buffers.foreseen_shape(result)
            )
            buffers.put(result, Placed(targets[k], memref))


def _target(result: ir.Value, buffers: Buffers, taken: list[Buffer]) -> Buffer:
    """The buffer that a side updates or passes on, else the one that `result` is headed for."""
    is_resized, headed = result in buffers.resized, buffers.headed_for(result)
    origins = sorted(_origins(result, buffers), key=lambda buffer: buffer is not headed)
    for buffer in [*origins, headed]:
        if (
            buffer is not None
            and (buffer.store is not None or not is_resized)
            and buffers.is_free(buffer)
            and not any(map(buffer.may_share_with, taken))
        ):
            return buffer
    if is_resized:
        return buffers.new_store()
    return Buffer(memrefs.alloc(buffers.foreseen_shape(result), result.type.element_type))


def _origins(result: ir.Value, buffers: Buffers) -> list[Buffer]:
    found, pending, seen = [], [result], set()
    while pending:
        value = pending.pop()
        if value in seen:
            continue
        seen.add(value)
        maker = traversal.producer(value)
        if value in buffers.places:
            found.append(buffers.buffer_of(value))
        elif maker is not None and maker.name == "scf.if":
            exits = map(traversal.terminator, traversal.blocks(maker))
            pending += [last.operands[value.result_number] for last in exits]
        elif maker is not None and maker.name in _RESIZING and result in buffers.resized:
            pending.append(maker.operands[0])
        elif (tied := tied_operand(value)) is not None:
            pending.append(tied)
    return [buffer for buffer in found if buffer is not None]
