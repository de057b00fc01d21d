"""What the C-facing functions and the services share in writing LLVM IR."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir

POINTER = ir.PointerType()
I1, I8, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
NULL = ir.Constant(POINTER, None)


def function(module: ir.Module, name: str, result: ir.Type, *arguments: ir.Type) -> ir.Function:
    """The function of that name, declared on first use."""
    if name not in module.globals:
        ir.Function(module, ir.FunctionType(result, arguments), name)
    return module.globals[name]


def constant(module: ir.Module, name: str, value: ir.Constant) -> ir.GlobalVariable:
    variable = ir.GlobalVariable(module, value.type, module.get_unique_name(name))
    variable.initializer, variable.global_constant = value, True
    variable.linkage, variable.unnamed_addr, variable.type = "private", True, POINTER
    return variable


def string(module: ir.Module, *texts: str) -> ir.GlobalVariable:
    """The texts one after another, each with its terminator."""
    data = bytearray(b"".join(encoded(text) for text in texts))
    return constant(module, "barejax.text", ir.Constant(ir.ArrayType(I8, len(data)), data))


def encoded(text: str) -> bytes:
    return text.replace("\0", "\\0").encode(errors="backslashreplace") + b"\0"


class Builder(ir.IRBuilder):
    """Starts the body of a function. `word` is the type of `size_t`."""

    def __init__(self, defined: ir.Function, word: ir.IntType) -> None:
        super().__init__(defined.append_basic_block())
        self.word = word

    def slots(self, element: ir.Type, count: int) -> ir.Value:
        """Stack memory. LLVM keeps it in registers only if the first block allocates it."""
        with self.goto_block(self.function.entry_basic_block):
            self.position_at_start(self.block)
            memory = self.alloca(ir.ArrayType(element, max(count, 1)))
        memory.type = POINTER
        return memory

    def at(self, memory: ir.Value, element: ir.Type, index: Any) -> ir.Value:
        index = I32(index) if isinstance(index, int) else index
        return self.gep(memory, [index], source_etype=element)

    def read(self, memory: ir.Value, element: ir.Type, index: int = 0) -> ir.Value:
        return self.load(self.at(memory, element, index), typ=element)

    def fill(self, memory: ir.Value, values: Sequence[ir.Value]) -> ir.Value:
        for index, value in enumerate(values):
            self.store(value, self.at(memory, value.type, index))
        return memory

    def table(self, element: ir.Type, values: Sequence[ir.Value]) -> ir.Value:
        return self.fill(self.slots(element, len(values)), values)

    def copy(self, source: ir.Value, target: ir.Value, length: ir.Value) -> None:
        name = f"llvm.memcpy.p0.p0.i{length.type.width}"
        self.invoke_named(name, ir.VoidType(), target, source, length, I1(0))

    def invoke_named(self, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        callee = function(self.module, name, result, *(value.type for value in arguments))
        return self.call(callee, arguments)

    def return_if(self, condition: ir.Value, value: ir.Value) -> None:
        with self.if_then(condition, likely=False):
            self.ret(value)
