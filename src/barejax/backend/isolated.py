"""Generates code in a child process.

LLVM ends its process over a CPU or an instruction that a target lacks, and tells of stack frames
only on standard error. This file is also the child's script, so it imports nothing of barejax.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from barejax.core.target import Target


class GeneratorFailed(Exception):
    """LLVM could not generate code. The message is what it said."""


def generate(target: "Target", module: bytes, assembly: bool = False) -> tuple[bytes, str]:
    """The object file or assembly for IR text or bitcode, and LLVM's warnings."""
    import llvmlite

    packages = str(Path(llvmlite.__file__).parent.parent)
    request = json.dumps({**vars(target), "assembly": assembly})
    child = subprocess.run(
        [sys.executable, "-I", "-S", __file__, packages, request], input=module, capture_output=True
    )
    said = child.stderr.decode(errors="replace").strip()
    if child.returncode:
        raise GeneratorFailed(said or f"the code generator ended with status {child.returncode}")
    return child.stdout, said


def _serve(packages: str, request: str) -> None:
    sys.path.append(packages)
    import llvmlite.binding as llvm

    wish = json.loads(request)
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
    try:
        machine = llvm.Target.from_triple(wish["triple"]).create_target_machine(
            cpu=wish["cpu"],
            features=wish["features"],
            reloc=wish["relocation"],
            codemodel=wish["code_model"],
            abiname=wish["abi"],
        )
    except RuntimeError as error:
        sys.exit(str(error))
    data = sys.stdin.buffer.read()
    is_bitcode = data.startswith((b"BC\xc0\xde", b"\xde\xc0\x17\x0b"))
    module = llvm.parse_bitcode(data) if is_bitcode else llvm.parse_assembly(data.decode())
    module.triple = wish["triple"]
    module.name = "barejax"
    emitted = machine.emit_assembly(module).encode() if wish["assembly"] else None
    sys.stdout.buffer.write(emitted or machine.emit_object(module))


if __name__ == "__main__":
    _serve(*sys.argv[1:])
