"""Libraries: functions that are the same in every program, and so are compiled apart from it.

The JIT compiles each library once and links programs to it. Exported code holds a copy, which is
cut to the program's needs. For LLVM a library's function is like a service of `core.abi`: it takes
the context, a pointer for each array and the scalars, and returns a status. For the back ends that
write source it takes memrefs of dynamic size, and returns nothing.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from barejax.core.options import Options
from barejax.emit import conventions, ops, tensors, types
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.to_llvm.translate import to_llvm_text
from barejax.pipeline.vector_math import expand_math

# The least that a program asks of a library, such as a size. None asks for all that it can do.
Needs = Mapping[str, int] | None


class SharedLibrary(NamedTuple):
    """The names of a library's functions, and what defines them in a module."""

    functions: Sequence[str]
    define: Callable[[ir.Module, Options, Needs], None]


LIBRARIES: dict[str, SharedLibrary] = {}

_USED = "barejax.libraries"  # On the module: for each library, the program's needs.


def symbol(library: str, function: str = "") -> str:
    return f"barejax_{library}_{function}"


def used_by(module: ir.Module) -> dict[str, dict[str, int]]:
    if _USED not in module.operation.attributes:
        return {}
    return {
        library.name: {need.name: need.attr.value for need in library.attr}
        for library in module.operation.attributes[_USED]
    }


class LibraryCalls:
    """Emits a program's calls of one library, on tensors."""

    def __init__(self, module: ir.Module, library: str, needs: Mapping[str, int]) -> None:
        self._module, self._library = module, library
        self._declared = set(traversal.functions(module))
        self._names: dict[tuple[str, ir.Type], str] = {}
        used = used_by(module)
        before = used.get(library, {})
        used[library] = {name: max(need, before.get(name, 0)) for name, need in needs.items()}
        module.operation.attributes[_USED] = ir.DictAttr.get(
            {
                name: ir.DictAttr.get({key: ops.integer_attribute(x) for key, x in each.items()})
                for name, each in used.items()
            }
        )

    def call(
        self,
        function: str,
        operands: ops.Values,
        updates: Sequence[int],
        outputs: Sequence[ir.Type] = (),
        work: int = 0,
    ) -> list[ir.Value]:
        """The `outputs`, which it fills after its operands, and then the operands it `updates`.

        `work` is the least that it does, in the units of `cost_model`.
        """
        results = [*outputs, *(operands[k].type for k in updates)]
        signature = ir.FunctionType.get([x.type for x in operands], results)
        if (function, signature) not in self._names:
            name = f"{self._library}_{function}_{len(self._declared)}"
            self._declared.add(name)
            self._names[function, signature] = name
            with ir.InsertionPoint(self._module.body):
                declaration = ops.function(name, signature.inputs, results)
            conventions.mark_updates(declaration, updates)
            target = ir.StringAttr.get(symbol(self._library, function))
            declaration.attributes[conventions.LIBRARY_FUNCTION] = target
            declaration.attributes[conventions.LIBRARY_WORK] = ops.integer_attribute(work)
        made = ops.call(self._names[function, signature], operands, results)
        updated = map(_as_large_as, made[len(outputs) :], (operands[k] for k in updates))
        return [*made[: len(outputs)], *updated]


def _as_large_as(result: ir.Value, operand: ir.Value) -> ir.Value:
    """A slice tells later passes the size of a vector that has been updated."""
    if result.type.has_static_shape:
        return result
    size = ops.value("tensor.dim", [operand, ops.index(0)], types.index())
    return tensors.extract_slice(result, [0], [size])


def llvm_text(library: str, options: Options, needs: Needs) -> str:
    with ops.new_context(), ir.Location.unknown():
        module = ir.Module.create()
        LIBRARIES[library].define(module, options, needs)
        expand_math(module, options.target)
        return to_llvm_text(module, options.target)


def define_in(module: ir.Module, options: Options) -> None:
    """Gives a program on memrefs the functions that it calls, for a back end that writes source."""
    for name, declaration in traversal.functions(module).items():
        if conventions.LIBRARY_FUNCTION in declaration.attributes:
            callee = declaration.attributes[conventions.LIBRARY_FUNCTION].value
            for call in traversal.calls_to(module.operation, name):
                with ir.InsertionPoint(call), call.location:
                    ops.call(callee, list(map(_of_any_size, call.operands)))
                call.erase()
            declaration.erase()
    for library, needs in used_by(module).items():
        with ir.Location.unknown():
            LIBRARIES[library].define(module, options, needs)


def _of_any_size(operand: ir.Value) -> ir.Value:
    if not traversal.is_memref(operand):
        return operand
    return ops.value("memref.cast", [operand], types.memref([None], operand.type.element_type))
