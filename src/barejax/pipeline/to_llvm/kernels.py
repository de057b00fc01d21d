"""Lowers every access to memory: kernels to vector loops, and loads and stores to pointers.

Polling and the estimate of a program's work belong to this pass too, since they need the same
`Kernel`s and `Layouts`.
"""

from collections.abc import Mapping
from dataclasses import replace

from barejax.core import abi
from barejax.core.abi import Metadata
from barejax.core.options import Options
from barejax.emit import conventions, ops, types
from barejax.mlir import ir
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.ir.upstream import run_upstream
from barejax.pipeline.kernel import cost_model
from barejax.pipeline.kernel.buffered import read_kernels
from barejax.pipeline.kernel.guards import guard_stores
from barejax.pipeline.kernel.shapes import Shapes
from barejax.pipeline.kernel.writer import ScalarWriter
from barejax.pipeline.to_llvm.interface import Interface
from barejax.pipeline.to_llvm.opt_level import has_scalar_loops
from barejax.pipeline.to_llvm.polling import Poller
from barejax.pipeline.vectorize import pointers
from barejax.pipeline.vectorize.budget import Budget
from barejax.pipeline.vectorize.flatten import flatten
from barejax.pipeline.vectorize.layouts import Layouts
from barejax.pipeline.vectorize.outlining import KernelEmitter

# Declared by earlier passes, and called as they are.
_SERVICES = (abi.GROW, abi.RESULT, abi.POLL, markers.EXIT, markers.WORKER)


def lower_accesses(module: ir.Module, options: Options, metadata: Metadata) -> Metadata:
    """Returns `metadata` with the program's failures and what is known of its running time."""
    failures: list[str] = []
    works: dict[str, float] = {}
    functions = [_AccessLowering(module, x, options, failures) for x in traversal.bodies(module)]
    scalar_loops = any(function.has_scalar_loops for function in functions)
    emitter = KernelEmitter(
        module, [x for each in functions for x in each.flat.values()], options.target
    )
    is_bounded, work = True, 0.0
    for function in functions:
        poller = function.poller(works)
        works[function.name] = work = poller.run()
        is_bounded &= poller.is_bounded
        function.lower(emitter)
    run_upstream(module, "trivial-dce")
    brief = is_bounded and work < cost_model.BRIEF_WORK and not metadata.grows
    return replace(metadata, failures=tuple(failures), brief=brief, scalar_loops=scalar_loops)


class _AccessLowering:
    """Reads every kernel of a function, and then emits each as loops."""

    def __init__(
        self, module: ir.Module, function: ir.Operation, options: Options, failures: list[str]
    ) -> None:
        self.name = traversal.symbol_name(function).removeprefix(markers.NATIVE)
        self._interface = Interface(module, function)
        self._interface.failures = failures
        self._declarations = traversal.functions(module)
        self._layouts = Layouts(Shapes(function), options.target)
        budget = Budget(self._interface.services, self._interface.context)
        self._budget = budget if options.interruptible else None
        self._kernels, absorbed = read_kernels(function, self._layouts.shapes)
        self.has_scalar_loops = has_scalar_loops(
            function, self._kernels, self._layouts.shapes, self._declarations
        )
        callers = set(self._interface.entry.arguments[2:])  # After the context and the workspace.
        self.flat = {
            key: guard_stores(flatten(kernel, self._layouts), callers)
            for key, kernel in self._kernels.items()
            if key not in absorbed
        }

    def poller(self, works: Mapping[str, float]) -> Poller:
        """`works` has that of each function that this one calls."""
        return Poller(
            self._interface.entry, self._layouts.shapes, self._kernels, self._budget, works
        )

    def lower(self, emitter: KernelEmitter) -> None:
        """Old values are replaced last, since the analyses name them."""
        done: list[tuple[ir.Operation, ops.Values]] = []
        kernels, flat = self._kernels, self.flat

        def visit(block: ir.Block) -> None:
            for operation in traversal.operations(block):
                name = operation.name
                if name.startswith(("arith.", "math.", "llvm.")):
                    continue
                if name in traversal.CONTROL_FLOW:
                    for inner in traversal.blocks(operation):
                        visit(inner)
                    continue
                with ir.InsertionPoint(operation), operation.location:
                    if operation not in kernels:
                        results = self._lower(operation)
                    else:
                        results = []
                        if operation in flat:
                            emitter.emit(flat[operation], self._budget)
                if results is not None:
                    done.append((operation, results))

        visit(self._interface.entry)
        for operation, results in reversed(done):
            for old, new in zip(operation.results, results):
                old.replace_all_uses_with(new)
        for operation, _ in done:
            operation.erase()

    def _lower(self, operation: ir.Operation) -> ops.Values | None:
        """Returns what replaces the results, or None to leave the operation to upstream."""
        layouts, operands = self._layouts, list(operation.operands)
        match operation.name:
            case "memref.load":
                where = layouts.element_pointer(operands[0], operands[1:])
                return [pointers.load(where, operation.result.type)]
            case "memref.store":
                pointers.store(operands[0], layouts.element_pointer(operands[1], operands[2:]))
                return []
            case "memref.dim":
                size = layouts.shapes.node(operation.result)
                is_known = layouts.shapes.index(operands[1]).constant is not None
                return [ScalarWriter().value(size)] if is_known else None
            case "cf.assert":
                self._interface.assertion(operation)
                return []
            case "func.call":
                return self._call(operation)
        return None

    def _call(self, call: ir.Operation) -> ops.Values | None:
        """An external function takes each array as a pointer."""
        name = traversal.symbol_name(call, "callee")
        if name == conventions.HAS_FAILED:
            return [self._interface.has_failed()]
        declaration = self._declarations.get(name)
        if declaration is None or traversal.blocks(declaration) or name in _SERVICES:
            return None
        arrays = [x for x in call.operands if traversal.is_memref(x)]
        operands = [self._layouts.element_pointer(x) if x in arrays else x for x in call.operands]
        if traversal.is_own_call(call):
            self._interface.call_function(call, operands[:-1])  # The last is the workspace.
            return []
        if conventions.LIBRARY_FUNCTION in declaration.attributes:
            symbol = declaration.attributes[conventions.LIBRARY_FUNCTION].value
            self._interface.call_service(symbol, *operands)
            return []
        result_types = [result.type for result in call.results]
        if conventions.HOST_CALL not in declaration.attributes:
            signature = ir.FunctionType.get([operand.type for operand in operands], result_types)
            declaration.attributes["function_type"] = ir.TypeAttr.get(signature)
            return ops.call(name, operands, result_types)
        writer = ScalarWriter()
        sizes = [
            writer.value(size)
            for array in arrays
            for size, static in zip(self._layouts.shapes.of(array), array.type.shape)
            if static == types.DYNAMIC
        ]
        number = declaration.attributes[conventions.HOST_CALL].value
        self._interface.host_call(number, operands, sizes)
        return []
