"""Emits a kernel that recurs, as in the layers of a network, once as a function."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from barejax.core.target import Target
from barejax.emit import ops
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.ir.linkage import make_internal
from barejax.pipeline.kernel import expression
from barejax.pipeline.kernel.expression import Apply, Axis, Dimension, External, Index, Load, Node
from barejax.pipeline.kernel.kernel import Kernel
from barejax.pipeline.kernel.writer import ScalarWriter
from barejax.pipeline.vectorize.blocking import emit_blocked

_WORTH_SHARING = 3  # Occurrences.
_WORTH_A_CALL = 1000  # Scalar operations. A call also keeps its arrays out of registers.


@dataclass(frozen=True)
class _Form:
    """A kernel apart from what it is given. Equal keys mean equal code."""

    key: tuple[Any, ...]
    pointers: list[ir.Value]
    scalars: list[Node]


def _integer_constant(node: Node) -> ir.Attribute | None:
    """Shifts and divisions by these are much cheaper than by a parameter."""
    maker = traversal.producer(node.value) if isinstance(node, External) else None
    if maker is None or maker.name != "arith.constant" or not isinstance(node.type, ir.IntegerType):
        return None
    return maker.attributes["value"]


def _form(kernel: Kernel) -> _Form:
    extents = [axis.extent for axis in kernel.axes]
    roots = [*kernel.axes, *kernel.totals, *extents, *kernel.roots, *kernel.targets]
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
    whole = (*key, len(kernel.totals), kernel.ends_early, *map(numbers.get, roots))
    return _Form(whole, list(pointers), scalars)


class KernelEmitter:
    def __init__(self, module: ir.Module, kernels: Iterable[Kernel], target: Target) -> None:
        """`kernels` are all the flat kernels that will be emitted."""
        self._module, self._target = module, target
        large = [x for x in kernels if x.iterations * x.step_work() >= _WORTH_A_CALL]
        forms = {id(x): _form(x) for x in large} if len(large) >= _WORTH_SHARING else {}
        counts = Counter(form.key for form in forms.values())
        self._shared = {k: form for k, form in forms.items() if counts[form.key] >= _WORTH_SHARING}
        self._names: dict[tuple[Any, ...], str] = {}

    def emit(self, kernel: Kernel) -> None:
        form = self._shared.get(id(kernel))
        if form is None:
            emit_blocked(kernel, self._target)
            return
        operands = [*form.pointers, *map(ScalarWriter().value, form.scalars)]
        if form.key not in self._names:
            self._names[form.key] = f"barejax_kernel_{len(self._names)}"
            self._define(self._names[form.key], kernel, form, [x.type for x in operands])
        ops.call(self._names[form.key], operands)

    def _define(self, name: str, kernel: Kernel, form: _Form, signature: list[ir.Type]) -> None:
        with ir.InsertionPoint(self._module.body):
            function = ops.function(name, signature, [])
        make_internal(function, "noinline")
        with ops.block(function.regions[0], signature) as arguments:
            pointers = dict(zip(form.pointers, arguments))
            given: dict[Any, Node] = {
                node: External(value)
                for node, value in zip(form.scalars, arguments[len(pointers) :])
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
            emit_blocked(moved, self._target)
            ops.create("func.return")
