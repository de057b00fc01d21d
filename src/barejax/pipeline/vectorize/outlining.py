"""Emits a kernel that recurs, as in the layers of a network, once as a function."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from barejax.core import abi
from barejax.core.target import Target
from barejax.emit import ops, types
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.ir.linkage import make_internal
from barejax.pipeline.kernel import cost_model, expression
from barejax.pipeline.kernel.expression import Apply, Axis, Dimension, External, Index, Load, Node
from barejax.pipeline.kernel.kernel import Kernel
from barejax.pipeline.kernel.writer import ScalarWriter
from barejax.pipeline.vectorize.blocking import emit_blocked
from barejax.pipeline.vectorize.budget import Budget
from barejax.pipeline.vectorize.pacing import may_run_long


@dataclass(frozen=True)
class _KernelTemplate:
    """A kernel, with its arrays and scalars as parameters. Equal keys mean equal code."""

    key: tuple[Any, ...]
    pointers: list[ir.Value]
    scalars: list[Node]


def _integer_constant(node: Node) -> ir.Attribute | None:
    """Shifts and divisions by these are much cheaper than by a parameter."""
    maker = traversal.producer(node.value) if isinstance(node, External) else None
    if maker is None or maker.name != "arith.constant" or not isinstance(node.type, ir.IntegerType):
        return None
    return maker.attributes["value"]


def _template(kernel: Kernel) -> _KernelTemplate:
    extents = [axis.extent for axis in kernel.axes]
    roots = [
        *kernel.axes,
        *kernel.accumulators,
        *kernel.totals,
        *extents,
        *kernel.roots,
        *kernel.targets,
    ]
    numbers: dict[Node, int] = {}
    pointers: dict[ir.Value, int] = {}
    scalars: list[Node] = []
    key = []
    for node in expression.postorder(roots):
        detail: Any = None
        if isinstance(node, Index):
            detail = frozenset((tuple(map(numbers.get, term)), k) for term, k in node.terms.items())
        elif isinstance(node, Apply):
            detail = node.name, *(f"{name}={x}" for name, x in (node.attributes or {}).items())
        elif isinstance(node, Load):
            detail = pointers.setdefault(node.source, len(pointers))
        elif isinstance(node, Axis):
            detail = node.reduced
        elif isinstance(node, External | Dimension):
            constant = _integer_constant(node)
            scalars += [node] if constant is None else []
            detail = str(constant)
        numbers[node] = len(numbers)
        key.append((type(node), str(node.type), detail, *map(numbers.get, node.operands)))
    whole = (*key, len(kernel.accumulators), kernel.ends_early, *map(numbers.get, roots))
    return _KernelTemplate(whole, list(pointers), scalars)


class KernelEmitter:
    """Emits each kernel in line, or as a call where the same one recurs."""

    def __init__(self, module: ir.Module, kernels: Iterable[Kernel], target: Target) -> None:
        """`kernels` are all the flat kernels that will be emitted."""
        self._module, self._target = module, target
        large = [x for x in kernels if x.iterations * x.step_work() >= cost_model.WORTH_A_CALL]
        # With so few registers, a reduction's loops need all of them to themselves.
        apart = {id(x) for x in large if target.small_code and x.accumulators}
        may_share = apart or len(large) >= cost_model.WORTH_SHARING
        templates = {id(x): _template(x) for x in large} if may_share else {}
        counts = Counter(template.key for template in templates.values())
        self._shared = {
            k: template
            for k, template in templates.items()
            if counts[template.key] >= cost_model.WORTH_SHARING
            or len(large) >= cost_model.MANY_KERNELS
            or k in apart
        }
        self._names: dict[tuple[Any, ...], str] = {}

    def emit(self, kernel: Kernel, budget: Budget | None) -> None:
        template = self._shared.get(id(kernel))
        if template is None:
            emit_blocked(kernel, self._target, budget)
            return
        operands = [*template.pointers, *map(ScalarWriter().value, template.scalars)]
        budget = budget if may_run_long(kernel) else None
        operands += [budget.context] if budget else []
        if template.key not in self._names:
            self._names[template.key] = name = f"barejax_kernel_{len(self._names)}"
            self._define(name, kernel, template, [x.type for x in operands], budget)
        if budget:
            budget.exit_on(*ops.call(self._names[template.key], operands, [types.integer(32)]))
        else:
            ops.call(self._names[template.key], operands)

    def _define(
        self,
        name: str,
        kernel: Kernel,
        template: _KernelTemplate,
        signature: list[ir.Type],
        budget: Budget | None,
    ) -> None:
        """With a `budget`, the function takes the context last, and returns a status."""
        results = [types.integer(32)] if budget else []
        with ir.InsertionPoint(self._module.body):
            function = ops.function(name, signature, results)
        make_internal(function, "noinline")
        with ops.block(function.regions[0], signature) as arguments:
            pointers = dict(zip(template.pointers, arguments))
            given: dict[Any, Node] = {
                node: External(value)
                for node, value in zip(template.scalars, arguments[len(pointers) :])
            }
            for node in expression.postorder([*kernel.roots, *kernel.targets]):
                if (number := _integer_constant(node)) is not None:
                    given[node] = Apply("arith.constant", (), node.type, {"value": number})
            extents = expression.rewrite([axis.extent for axis in kernel.axes], given)
            axes = [Axis(Index.of(size), axis.reduced) for size, axis in zip(extents, kernel.axes)]
            moved = kernel.over(axes, {**given, **dict(zip(kernel.axes, axes))})

            def from_argument(access: Load) -> Node:
                return Load(pointers[access.source], access.indices, access.type, access.guard)

            targets: Any = expression.rewrite(moved.targets, {}, from_argument)
            moved = replace(moved.rewritten({}, from_argument), targets=tuple(targets))
            emit_blocked(moved, self._target, budget and Budget(budget.services, arguments[-1]))
            ops.create("func.return", [ops.constant(abi.Status.OK, x) for x in results])
