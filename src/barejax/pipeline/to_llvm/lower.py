"""Takes the "bufferized" stage down to pointers, vectors and plain loops."""

from dataclasses import dataclass

from barejax.core import abi
from barejax.core.options import Options
from barejax.emit import conventions, ops, types
from barejax.mlir import ir
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.ir.upstream import run_upstream
from barejax.pipeline.kernel import expression
from barejax.pipeline.kernel.kernel import Kernel, axes_for, load
from barejax.pipeline.kernel.reader import read_kernel
from barejax.pipeline.kernel.shapes import Shapes
from barejax.pipeline.kernel.writer import ScalarWriter
from barejax.pipeline.to_llvm.clamps import branch_around_clamps
from barejax.pipeline.to_llvm.constants import define_constants
from barejax.pipeline.to_llvm.fma import use_fused_multiply_adds
from barejax.pipeline.to_llvm.interface import Interface, set_llvm_attributes
from barejax.pipeline.to_llvm.opt_level import has_scalar_loops
from barejax.pipeline.to_llvm.polling import Poller
from barejax.pipeline.to_llvm.speculation import keep_late_branches
from barejax.pipeline.to_llvm.tasks import outline_parallel_loops
from barejax.pipeline.vectorize import pointers
from barejax.pipeline.vectorize.flatten import flatten
from barejax.pipeline.vectorize.layouts import Layouts, build_descriptors
from barejax.pipeline.vectorize.outlining import KernelEmitter

_BRIEF_WORK = 200_000
_DIRECT_COMPLEX = ("create", "re", "im", "add", "sub", "mul", "constant")


@dataclass(frozen=True)
class NativeFacts:
    failures: tuple[str, ...]
    grows: bool
    parallel: bool
    brief: bool
    scalar_loops: bool


def lower_to_native(module: ir.Module, options: Options) -> NativeFacts:
    with traversal.main_function(module).location:
        return _Lowering(module, options).run()


class _Lowering:
    def __init__(self, module: ir.Module, options: Options) -> None:
        self._module, self._options = module, options
        self._interface = Interface(module)
        self._function = self._interface.function
        self._declarations = traversal.functions(module)
        self._constants = define_constants(module, options.target)

    def run(self) -> NativeFacts:
        module, interface, target = self._module, self._interface, self._options.target
        keep_late_branches(self._function)
        if not target.small_code:
            branch_around_clamps(self._function)
        self._make_pointers()
        self._layouts = Layouts(Shapes(self._function), target)
        kernels, absorbed = self._read_kernels()
        scalar_loops = has_scalar_loops(self._function, kernels, self._layouts.shapes)
        poller = Poller(interface, self._layouts.shapes, kernels, self._options.interruptible)
        work = poller.run()
        self._lower_accesses(kernels, absorbed)
        run_upstream(module, "trivial-dce")
        self._lower_leftovers()
        build_descriptors(self._function, target)
        parallel = outline_parallel_loops(interface, target)
        interface.define_entry_points()
        use_fused_multiply_adds(module, target)
        for name, function in traversal.functions(module).items():
            if name in (abi.POLL, abi.GROW):
                set_llvm_attributes(function, "cold")
        module.operation.verify()  # Upstream's conversions crash the process on invalid IR.
        run_upstream(module, "convert-scf-to-cf")
        interface.finish_exits()
        run_upstream(module, "symbol-dce")
        brief = poller.is_bounded and work < _BRIEF_WORK and not interface.grows
        return NativeFacts(
            tuple(interface.failures), interface.grows, parallel, brief, scalar_loops
        )

    def _make_pointers(self) -> None:
        """Every memref that is fresh memory becomes a pointer with sizes."""
        for operation in traversal.nested(self._function):
            if len(operation.results) == 1 and traversal.is_memref(operation.result):
                with ir.InsertionPoint(operation), operation.location:
                    memref = self._from_pointer(operation)
                if memref is not None:
                    operation.result.replace_all_uses_with(memref)
                    operation.erase()

    def _from_pointer(self, operation: ir.Operation) -> ir.Value | None:
        interface, name, type_ = self._interface, operation.name, operation.result.type
        operands = list(operation.operands)
        if name == "memref.alloca" and type_.has_static_shape:
            count = expression.product(map(expression.Index.of, type_.shape)).offset
            attributes = {
                k: v for k, v in traversal.attributes_of(operation).items() if k == "alignment"
            }
            if operation.block == interface.entry:
                memory = pointers.on_stack(interface.entry, type_.element_type, count, **attributes)
                return pointers.as_memref(memory, type_)
        elif (
            name == "memref.get_global"
            and traversal.symbol_name(operation, "name") in self._constants
        ):
            symbol = operation.attributes["name"]
            return pointers.as_memref(
                ops.value("llvm.mlir.addressof", [], types.pointer(), global_name=symbol), type_
            )
        elif name == "memref.view" and (base := _pointer_behind(operands[0])) is not None:
            return pointers.as_memref(
                pointers.advance(base, operands[1], types.integer(8)), type_, operands[2:]
            )
        elif name == "func.call":
            callee = traversal.symbol_name(operation, "callee")
            if callee in (markers.RESERVE, markers.RESULT):
                number = traversal.producer(operands[0]).attributes["value"].value  # type: ignore[union-attr]
                if callee == markers.RESERVE:
                    memory = interface.reserve(number, *operands[1:])
                else:
                    memory = interface.result(number, _pointer_behind(operands[1]))
                return pointers.as_memref(memory, type_, [ops.index(0)])
        return None

    def _read_kernels(self) -> tuple[dict[ir.Operation, Kernel], set[ir.Operation]]:
        """Also returns the fills that only start a reduction, which its kernel does itself."""
        shapes, kernels = self._layouts.shapes, {}
        absorbed: set[ir.Operation] = set()
        fills: dict[ir.Value, ir.Operation] = {}  # Those that nothing can have read since.

        def visit(block: ir.Block) -> None:
            for operation in traversal.operations(block):
                name, kernel = operation.name, None
                if name in ("linalg.fill", "memref.copy"):
                    kernel = _assignment(operation.operands[0], operation.operands[1], shapes)
                elif name == "linalg.generic":
                    kernel = read_kernel(operation, shapes)
                if kernel is not None and kernel.totals:
                    own = {t: fills[t.source] for t in kernel.targets if t.source in fills}
                    kernel = kernel.rewritten(
                        {t: shapes.node(x.operands[0]) for t, x in own.items()}
                    )
                    absorbed.update(own.values())
                if kernel is not None:
                    kernels[operation] = kernel
                if name == "linalg.fill":
                    fills[operation.operands[1]] = operation
                elif not name.startswith(
                    ("arith.", "builtin.", "llvm.getelementptr", "memref.subview")
                ):
                    fills.clear()
                if name in traversal.CONTROL_FLOW:
                    for inner in traversal.blocks(operation):
                        visit(inner)
                        fills.clear()

        visit(self._interface.entry)
        return kernels, absorbed

    def _lower_accesses(
        self, kernels: dict[ir.Operation, Kernel], absorbed: set[ir.Operation]
    ) -> None:
        """Old values are replaced last, since the analyses name them."""
        done: list[tuple[ir.Operation, ops.Values]] = []
        flat = {key: flatten(x, self._layouts) for key, x in kernels.items() if key not in absorbed}
        emitter = KernelEmitter(self._module, flat.values(), self._options.target)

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
                            emitter.emit(flat[operation])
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
                self._interface.assertion(operands[0], operation.attributes["msg"].value)
                return []
            case "func.call":
                return self._call(operation)
        return None

    def _call(self, call: ir.Operation) -> ops.Values | None:
        """An external function takes each array as a pointer."""
        name = traversal.symbol_name(call, "callee")
        declaration = self._declarations.get(name)
        if declaration is None or traversal.blocks(declaration) or name == markers.WORKER:
            return None
        arrays = [x for x in call.operands if traversal.is_memref(x)]
        operands = [self._layouts.element_pointer(x) if x in arrays else x for x in call.operands]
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

    def _lower_leftovers(self) -> None:
        """Upstream lowers what is not a kernel, and whatever users' passes have brought in."""
        names = {operation.name for operation in traversal.nested(self._module.operation)}
        dialects = {name.partition(".")[0] for name in names}
        passes = []
        if dialects & {"linalg", "affine"} or names & {
            "memref.subview",
            "scf.forall",
            "scf.parallel",
        }:
            passes += [
                "convert-linalg-to-loops",
                "scf-forall-to-for",
                "expand-strided-metadata",
                "lower-affine",
            ]
        if any(x.startswith("complex.") and x[8:] not in _DIRECT_COMPLEX for x in names):
            passes.append("convert-complex-to-standard")
        if passes:
            run_upstream(self._module, ",".join(passes))


def _pointer_behind(memref: ir.Value) -> ir.Value | None:
    maker = traversal.producer(memref)
    if maker is not None and maker.name == "memref.cast":
        return _pointer_behind(maker.operands[0])
    return maker.operands[0] if maker is not None and maker.name == markers.FROM_POINTER else None


def _assignment(source: ir.Value, target: ir.Value, shapes: Shapes) -> Kernel:
    """A copy, or a fill with a scalar."""
    axes, indices = axes_for(shapes.of(target))
    value = load(source, indices) if traversal.is_memref(source) else shapes.node(source)
    return Kernel(axes, (load(target, indices),), (value,), ir.Location.current)
