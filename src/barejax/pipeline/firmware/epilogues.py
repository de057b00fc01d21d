"""Finishes each result of a reduction in its registers, so that the raw sums are never stored."""

from dataclasses import replace

from barejax.mlir import ir
from barejax.pipeline.firmware.kernels import kernel_of, kernels_in, readers, rewrite_kernel
from barejax.pipeline.ir import regions, traversal
from barejax.pipeline.ir.integers import made_by
from barejax.pipeline.kernel import expression
from barejax.pipeline.kernel.expression import Accumulator, Axis, Load, Node, Previous
from barejax.pipeline.kernel.kernel import Kernel
from barejax.pipeline.kernel.shapes import Shapes

_ONLY_READ = ("linalg.generic", "tensor.extract", "tensor.dim")


def fuse_epilogues(function: ir.Operation) -> None:
    """An elementwise kernel takes in the reduction that it alone reads."""
    shapes = Shapes(function)
    for operation, kernel in kernels_in(function, shapes):
        if kernel.accumulators or not kernel.axes or not _is_plain(kernel):
            continue
        for access in reversed(expression.loads_in(kernel.values)):
            maker = traversal.producer(access.source)
            if (
                maker is None
                or maker.name != "linalg.generic"
                or readers(access.source) != [operation]
            ):
                continue
            reduction = kernel_of(maker, shapes)
            fused = reduction and _fused(reduction, kernel, access)
            if fused and _may_wait(maker, fused, operation):
                rewrite_kernel(operation, fused, shapes)
                break


def _is_plain(kernel: Kernel) -> bool:
    nodes = expression.postorder([*kernel.roots, *kernel.targets])
    return not any(isinstance(x, Previous) or isinstance(x.type, ir.ComplexType) for x in nodes)


def _fused(reduction: Kernel, user: Kernel, access: Load) -> Kernel | None:
    """None unless `user` reads each result once, and at one place."""
    is_single = len(reduction.accumulators) == len(reduction.targets) == 1
    if not is_single or reduction.ends_early or not _is_plain(reduction):
        return None
    reads = [x for x in expression.loads_in(user.values) if x.source == access.source]
    if any(x.guard is not None or x.indices != access.indices for x in reads):
        return None
    positions: dict[Axis, Node] = {}
    for own, index in zip(reduction.targets[0].indices, access.indices):
        if isinstance(own.atom, Axis):
            if not isinstance(index.atom, Axis) or index.atom.extent != own.atom.extent:
                return None
            positions[own.atom] = index.atom
    if len(positions) != len(user.axes) or set(positions.values()) != set(user.axes):
        return None
    moved = reduction.over([*user.axes, *reduction.reduced], positions)
    totals = moved.totals or (Accumulator(access.type, user.axes),)
    epilogue = user.rewritten(dict.fromkeys(reads, (moved.epilogue or totals)[0])).values
    return replace(moved, targets=user.targets, totals=totals, epilogue=epilogue)


def _may_wait(maker: ir.Operation, kernel: Kernel, user: ir.Operation) -> bool:
    """Whether nothing in between may update what it reads, which would then have to be copied."""
    if maker.block != user.block:
        return False
    sources = {x.source for x in expression.loads_in((*kernel.values, *kernel.initial))}
    sources = {x for x in sources if not made_by(x, "arith.constant")}
    others = (x for source in sources for x in readers(source) if x.name not in _ONLY_READ)
    places = (regions.ancestor_in(x, user.block) for x in others)
    return not any(x and maker.is_before_in_block(x) and x.is_before_in_block(user) for x in places)
