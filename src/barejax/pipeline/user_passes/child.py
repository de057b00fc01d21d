"""The script that runs upstream passes in a process of their own. It imports nothing of barejax.

It reads a line of JSON and a module, and writes the module that results.
"""

import importlib
import json
import os
import sys
from typing import Any

_ENTRY = "__transform_main"


def _run_passes(passmanager: Any, ir: Any, module: Any, items: list[str], function: str) -> None:
    for item in items:
        try:
            passmanager.PassManager.parse(f"builtin.module({item})").run(module.operation)
        except ir.MLIRError as error:
            # A pass for any kind of function says so only when it is about to run.
            if "unable to schedule" not in str(error):
                raise
            nested = passmanager.PassManager.parse(f"builtin.module({function}({item}))")
            nested.run(module.operation)


def _run_schedule(interpreter: Any, ir: Any, module: Any, text: str) -> None:
    schedule = ir.Module.parse(text)
    symbols = ir.SymbolTable(schedule.operation)
    if _ENTRY not in symbols:
        sys.exit(f"a schedule must define `transform.named_sequence @{_ENTRY}`")
    interpreter.apply_named_sequence(
        module.operation, symbols[_ENTRY].operation, schedule.operation
    )


def _serve() -> None:
    request = json.loads(sys.stdin.buffer.readline())
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Passes may print.
    packages, wheel = os.path.split(request["wheel"])
    sys.path.append(packages)
    ir, passmanager = (importlib.import_module(f"{wheel}.{x}") for x in ("ir", "passmanager"))
    with ir.Context() as context:
        context.enable_multithreading(False)
        context.allow_unregistered_dialects = True  # Those that the user has defined in Python.
        try:
            module = ir.Module.parse(sys.stdin.buffer.read())
            if "schedule" in request:
                interpreter = importlib.import_module(
                    f"{wheel}._mlir_libs._mlirTransformInterpreter"
                )
                _run_schedule(interpreter, ir, module, request["schedule"])
            else:
                _run_passes(passmanager, ir, module, request["passes"], request["function"])
            module.operation.verify()
        except (ir.MLIRError, ValueError) as error:
            sys.exit(str(error))
        module.operation.write_bytecode(output)
        output.flush()


if __name__ == "__main__":
    _serve()
