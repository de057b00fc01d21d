"""Runs one of the user's passes, and checks what it leaves."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from barejax.core import abi
from barejax.core.errors import CompileError, Error, Location
from barejax.core.user_code import is_project_file
from barejax.emit import conventions
from barejax.lowering.registry import load_dialects
from barejax.mlir import ir
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.user_passes.passes import Pass, is_schedule
from barejax.pipeline.user_passes.patterns import apply_patterns
from barejax.pipeline.user_passes.pipelines import run_pipeline, run_schedule

_CALLERS_RELY_ON = (
    "function_type",
    conventions.UPDATES,
    markers.INPUT_COUNT,
    markers.RESULT_NUMBERS,
)
_LONGEST_MESSAGE = 25  # Lines. MLIR's diagnostics can quote the whole module.


def apply_pass(own: Pass, module: ir.Module) -> ir.Module:
    """Returns the module that results, which may be `module` itself."""
    interface, title = _interface(module), f"the pass `{own.name}`"
    try:
        load_dialects(own.dialects)
        module = _run(own, module)
    except Error as error:
        error.cause = f"{title} failed: {_shortened(error.cause)}"
        raise
    except Exception as error:
        cause = f"{title} raised {type(error).__name__}: {_shortened(error)}"
        raise CompileError(cause, _raised_at(error), _advice(error)) from error
    try:
        merge_declarations(module)
        module.operation.verify()
    except ir.MLIRError as error:
        raise CompileError(f"{title} left invalid IR: {_shortened(error)}") from None
    after = _interface(module)
    for name, signature in interface.items():
        if after.get(name) != signature:
            found = f"is now {after[name]}" if name in after else "is gone"
            raise CompileError(
                f"{title} must keep the function @{name} as {signature}, but it {found}",
                remedy="Callers rely on its name, its type and its `barejax.` attributes.",
            )
    return module


def merge_declarations(module: ir.Module) -> None:
    """Lets users declare a C function wherever they call it."""
    seen = set()
    for operation in traversal.operations(module.body):
        if operation.name == "func.func" and not traversal.blocks(operation):
            text = repr(sorted(map(str, traversal.attributes_of(operation).items())))
            operation.erase() if text in seen else seen.add(text)


def _run(own: Pass, module: ir.Module) -> ir.Module:
    if isinstance(own.run, str):
        return (run_schedule if is_schedule(own.run) else run_pipeline)(module, own.run)
    with _checked_erasure():
        if isinstance(own.run, Mapping):
            apply_patterns(module, own.run)
            return module
        result = own.run(module)
    if isinstance(result, ir.Module) and result.context is not module.context:
        result = result.operation.get_asm(enable_debug_info=True)
    if isinstance(result, str):
        try:
            return ir.Module.parse(result)
        except ir.MLIRError as error:
            raise CompileError(f"its text is not valid MLIR: {error}") from None
    return result if isinstance(result, ir.Module) else module


@contextmanager
def _checked_erasure() -> Iterator[None]:
    """MLIR frees an operation whose results are in use without a word, and crashes later."""
    erase, context = ir._OperationBase.erase, ir.Context.current

    def checked(operation: ir._OperationBase) -> None:
        results = operation.results if operation.context is context else ()
        for user in (user for result in results for user in traversal.users(result)):
            raise ValueError(
                f"`{operation.operation.name}` cannot be erased while `{user.name}` uses its "
                "result. Call `replace_all_uses_with` first."
            )
        erase(operation)

    ir._OperationBase.erase = checked  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        ir._OperationBase.erase = erase  # type: ignore[method-assign]


def _interface(module: ir.Module) -> dict[str, str]:
    symbols = ir.SymbolTable(module.operation)
    is_native = abi.ENTRY in symbols
    names = (abi.ENTRY, abi.WORKSPACE) if is_native else (conventions.MAIN, markers.WORKSPACE_SIZE)
    functions = {name: symbols[name].operation for name in names if name in symbols}
    return {
        name: " ".join(
            [x.name, *(str(x.attributes[key]) for key in _CALLERS_RELY_ON if key in x.attributes)]
        )
        for name, x in functions.items()
        if traversal.blocks(x)
    }


def _shortened(message: object) -> str:
    lines = str(message).strip().splitlines()
    return "\n".join(lines[:_LONGEST_MESSAGE] + ["..."] * (len(lines) > _LONGEST_MESSAGE))


def _advice(error: Exception) -> str:
    is_unknown = "unregistered" in str(error) or "not registered" in str(error)
    return "Name a dialect of your own in `dialects=`." if is_unknown else ""


def _raised_at(error: Exception) -> Location | None:
    location, entry = None, error.__traceback__
    while entry is not None:
        file = entry.tb_frame.f_code.co_filename
        if is_project_file(file):
            location = Location(file, entry.tb_lineno)
        entry = entry.tb_next
    return location
