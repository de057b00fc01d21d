"""Compiles one math operation in a loop over arrays, with no front end."""

import ctypes
import dataclasses
import functools
import itertools
import platform

import llvmlite.binding as llvm
import numpy as np

from barejax.backend.codegen import LlvmModule, target_machine
from barejax.backend.helpers import missing_helpers
from barejax.backend.host import describe, host_target
from barejax.backend.narrow_bits import as_integers
from barejax.emit import ops
from barejax.mlir import ir
from barejax.pipeline.to_llvm.translate import to_llvm_text
from barejax.pipeline.vector_math import expand_math

HOST = host_target()
# This machine, with nothing beyond add, multiply and divide: the code that firmware gets.
_BASE = describe(HOST.triple, "x86-64", "") if platform.machine() == "x86_64" else HOST
PLAIN = dataclasses.replace(_BASE, has_fma=False, has_rounding=False)
BARE = dataclasses.replace(PLAIN, has_sqrt=False, vector_bits=0, small_code=True)
TARGETS = {"host": HOST, "plain": PLAIN, "bare": BARE}

_ELEMENTS = {"float16": "f16", "bfloat16": "bf16", "float32": "f32", "float64": "f64"}
_ELEMENTS |= {"int8": "i8", "int32": "i32", "int64": "i64"}
_ARITH = ("remf", "maximumf", "minimumf", "maxnumf", "minnumf", "truncf", "extf")
_libraries = itertools.count()


def loop_source(name, dtypes, lanes, symbol="kernel"):
    """`symbol(count, inputs..., output)`. The output has the last of `dtypes`."""
    elements = [_ELEMENTS[np.dtype(dtype).name] for dtype in dtypes]
    *inputs, output = [f"vector<{lanes}x{element}>" if lanes else element for element in elements]
    lines = [
        f"%p{i} = llvm.getelementptr %a{i}[%i] : (!llvm.ptr, i32) -> !llvm.ptr, {element}"
        for i, element in enumerate(elements)
    ]
    load = "llvm.load" if lanes else "llvm.load volatile"  # So that a scalar loop stays one.
    lines += [
        f"%x{i} = {load} %p{i} {{alignment = 1}} : !llvm.ptr -> {type_}"
        for i, type_ in enumerate(inputs)
    ]
    operands = ", ".join(f"%x{i}" for i in range(len(inputs)))
    operation = f"{'arith' if name in _ARITH else 'math'}.{name}"
    lines.append(f'%y = "{operation}"({operands}) : ({", ".join(inputs)}) -> {output}')
    lines.append(f"llvm.store %y, %p{len(inputs)} {{alignment = 1}} : {output}, !llvm.ptr")
    pointers = ", ".join(f"%a{i}: !llvm.ptr" for i in range(len(elements)))
    body = "\n".join(lines)
    return f"""func.func @{symbol}(%count: i32, {pointers}) {{
        %zero = arith.constant 0 : i32
        %step = arith.constant {lanes or 1} : i32
        scf.for %i = %zero to %count step %step : i32 {{ {body} }}
        return
    }}"""


def compile_source(source, target, expand=True):
    with ops.new_context(), ir.Location.unknown():
        module = ir.Module.parse(source)
        if expand:
            expand_math(module, target)
        module.operation.verify()
        text = as_integers(to_llvm_text(module, target))
    return LlvmModule(target, text, missing_helpers(text, target)).optimize()


@functools.cache
def _jit():
    return llvm.create_lljit_compiler(target_machine(HOST))


@functools.cache
def kernel(name, dtypes, lanes, target, expand=True):
    code = compile_source(loop_source(name, dtypes, lanes), target, expand).object_code()
    builder = llvm.JITLibraryBuilder().add_object_img(code).export_symbol("kernel")
    library = builder.link(_jit(), f"math{next(_libraries)}")
    signature = ctypes.CFUNCTYPE(None, ctypes.c_int32, *[ctypes.c_void_p] * len(dtypes))
    function = signature(library["kernel"])
    function.library = library
    return function


def run(name, *arrays, lanes=4, target=HOST, result=None, expand=True):
    """`lanes=0` runs the operation on scalars, and `expand=False` leaves it to LLVM."""
    count = len(arrays[0])
    padded = [np.resize(array, count + -count % (lanes or 1)) for array in arrays]
    padded.append(np.empty(len(padded[0]), result or arrays[0].dtype))
    function = kernel(name, tuple(array.dtype for array in padded), lanes, target, expand)
    function(len(padded[0]), *(array.ctypes.data for array in padded))
    return padded[-1][:count]
