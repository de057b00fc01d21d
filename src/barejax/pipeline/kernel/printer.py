"""Prints a `Kernel` as pseudocode, for reading and for tests. Nothing parses it.

A matrix product looks like this:

    for i < 8, j < 16:
      acc0 = %out[i, j]
      reduce k < 32:
        t0 = arith.mulf(%a[i, k], %b[k, j])
        t1 = arith.addf(acc0, t0)
        acc0 = t1
      %out[i, j] = acc0
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from barejax.emit import ops
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.ir.upstream import run_transforms
from barejax.pipeline.kernel import expression
from barejax.pipeline.kernel.expression import (
    Apply,
    Axis,
    Dimension,
    External,
    Index,
    Load,
    Node,
    Previous,
)
from barejax.pipeline.kernel.kernel import Kernel
from barejax.pipeline.kernel.reader import read_kernel
from barejax.pipeline.kernel.shapes import Shapes

_COUNTERS = "ijklmn"
_PREDICATES = {"arith.cmpi": ops.INTEGER_PREDICATES, "arith.cmpf": ops.FLOAT_PREDICATES}
_CASTS = ("ext", "trunci", "truncf", "tofp", "fpto", "cast")
# Unlike the pass `linalg-generalize-named-ops`, this neither folds nor erases anything else.
_GENERALIZE = """
    %all = transform.structured.match interface{LinalgOp} in %root
      : (!transform.any_op) -> !transform.any_op
    transform.structured.generalize %all : (!transform.any_op) -> !transform.any_op"""


def format_kernel(kernel: Kernel, name_of: Callable[[ir.Value], str] = ir.Value.get_name) -> str:
    """`name_of` gives the text for an SSA value."""
    return "\n".join(_KernelPrinter(kernel, name_of).lines())


def format_kernels(module: ir.Module) -> list[str]:
    """Each linalg operation of `module` as a kernel, under a heading that identifies it."""
    # Only a `linalg.generic` can be read, so named operations are generalized in a copy.
    copy = ir.Module.parse(module.operation.get_asm(enable_debug_info=True))
    run_transforms(copy, _GENERALIZE)
    texts = []
    for function, general in zip(*(traversal.functions(x).values() for x in (module, copy))):
        if not traversal.blocks(function):
            continue
        pairs = list(zip(_outside_kernels(function), _outside_kernels(general), strict=True))
        state, shapes = ir.AsmState(function), Shapes(general)
        names = {
            new: old.get_name(state)
            for pair in pairs
            for old, new in zip(*map(_defined_values, pair))
        }
        for shown, read in (pair for pair in pairs if _is_structured(pair[0])):
            results = ", ".join(names[result] for result in read.results)
            heading = f"{results} = {shown.name}" if results else shown.name
            kernel = read_kernel(read, shapes) if read.name == "linalg.generic" else None
            body = format_kernel(kernel, names.__getitem__) if kernel else "(is not a kernel)"
            texts.append(f"{heading}\n{body}")
    return texts


def _is_structured(operation: ir.Operation) -> bool:
    return operation.name.startswith("linalg.")


def _outside_kernels(operation: ir.Operation) -> Iterator[ir.Operation]:
    yield operation
    for block in () if _is_structured(operation) else traversal.blocks(operation):
        for inner in traversal.operations(block):
            yield from _outside_kernels(inner)


def _defined_values(operation: ir.Operation) -> list[ir.Value]:
    blocks = () if _is_structured(operation) else traversal.blocks(operation)
    return [*operation.results, *(value for block in blocks for value in block.arguments)]


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


class _KernelPrinter:
    """Gives each operation a line and a name, so that a shared one is printed once."""

    def __init__(self, kernel: Kernel, name_of: Callable[[ir.Value], str]) -> None:
        self._kernel, self._name_of = kernel, name_of
        self._temporaries = (f"t{k}" for k in itertools.count())
        self._texts: dict[Node, str] = {x: f"acc{k}" for k, x in enumerate(kernel.accumulators)}
        self._texts |= {x: f"acc{k}" for k, x in enumerate(kernel.totals)}
        for k, axis in enumerate((*kernel.parallel, *kernel.reduced)):
            self._texts[axis] = _COUNTERS[k] if k < len(_COUNTERS) else f"i{k}"

    def lines(self) -> list[str]:
        kernel = self._kernel
        sizes = self._define([axis.extent for axis in kernel.axes])
        body = self._define(kernel.targets)
        if kernel.accumulators:
            body += self._assign(kernel.accumulators, kernel.initial)
            flag = f" while {self._texts[kernel.accumulators[-1]]}" * kernel.ends_early
            body.append(f"reduce {self._ranges(kernel.reduced)}{flag}:")
            body += _indented(self._assign(kernel.accumulators, kernel.values))
        body += self._assign(
            kernel.targets, kernel.epilogue or kernel.accumulators or kernel.values
        )
        if not kernel.parallel:
            return sizes + body
        return [*sizes, f"for {self._ranges(kernel.parallel)}:", *_indented(body)]

    def _ranges(self, axes: Sequence[Axis]) -> str:
        return ", ".join(f"{self._texts[axis]} < {self._texts[axis.extent]}" for axis in axes)

    def _list(self, nodes: Sequence[Node]) -> str:
        return ", ".join(self._texts[node] for node in nodes)

    def _assign(self, places: Sequence[Node], values: Sequence[Node]) -> list[str]:
        return [*self._define(values), f"{self._list(places)} = {self._list(values)}"]

    def _define(self, roots: Sequence[Node]) -> list[str]:
        """Finds the text of each node under `roots`, and returns the lines that they need."""
        lines = []
        for node in expression.postorder(roots, skip=self._texts):
            text = self._text(node)
            if isinstance(node, Apply) and node.name != "arith.constant":
                name = next(self._temporaries)
                lines.append(f"{name} = {text}")
                text = name
            self._texts[node] = text
        return lines

    def _text(self, node: Node) -> str:
        match node:
            case Index():
                return self._polynomial(node)
            case Apply():
                return self._application(node)
            case External():
                return self._name_of(node.value)
            case Dimension():
                return f"dim({self._name_of(node.source)}, {node.axis})"
            case Previous():
                return self._texts[self._kernel.targets[node.output]]
            case Load():
                array = "new" if node.source is None else self._name_of(node.source)
                element = f"{array}[{self._list(node.indices)}]"
                return f"({element} if {self._texts[node.guard]} else 0)" if node.guard else element
        raise ValueError(f"the kernel uses an {type(node).__name__} that is not its own")

    def _application(self, node: Apply) -> str:
        attributes = node.attributes or {}
        if node.name == "arith.constant":
            return str(attributes["value"].value)
        name = node.name
        if name in _PREDICATES:
            name += " " + _PREDICATES[name][attributes["predicate"].value]
        is_cast = name.startswith("arith.") and any(word in name for word in _CASTS)
        return (
            f"{name}({self._list(node.operands)})" + f" to {expression.mlir_type(node)}" * is_cast
        )

    def _polynomial(self, index: Index) -> str:
        terms = []
        for monomial, factor in sorted(index.terms.items(), key=lambda term: not term[0]):
            number = [] if abs(factor) == 1 and monomial else [str(abs(factor))]
            product = "*".join([*number, *(self._texts[atom] for atom in monomial)])
            terms.append(f"{'-' if factor < 0 else '+'} {product}")
        text = " ".join(terms) or "0"
        return "-" + text[2:] if text.startswith("-") else text.removeprefix("+ ")
