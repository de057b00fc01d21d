"""The start of a C file: what it needs of the machine, as tests that the compiler makes."""

import os
from collections.abc import Sequence

from barejax.backend.identifiers import c_string
from barejax.backend.scalar.program import F32, F64, Procedure, ScalarType, walk

_INTEGERS = """\
/* A compiler that reports a negative size here has integers that the code cannot use. */
typedef char barejax_needs_twos_complement[(-1 & 3) == 3 && (-3L >> 1) == -2 ? 1 : -1];
typedef char barejax_needs_wrapping_casts[(int32_t)0xfffffffeu == -2 ? 1 : -1];
typedef char barejax_needs_int_of_at_most_32_bits[UINT_MAX <= 0xffffffffu ? 1 : -1];
typedef char barejax_needs_bool_of_one_byte[sizeof(bool) == 1 ? 1 : -1];"""

_FLOATS = """\
#if defined(FLT_EVAL_METHOD) && FLT_EVAL_METHOD != 0 && FLT_EVAL_METHOD != 16
#error "Each operation must round to its own type. On 32-bit x86, use -msse2 -mfpmath=sse."
#endif
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) \\
    || defined(__NO_SIGNED_ZEROS__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "The code counts on IEEE 754's rules. Leave out -ffast-math and -funsafe-math-optimizations."
#endif
#if defined(__clang__) && __clang_major__ >= 13
#pragma clang fp reassociate(off)
#elif defined(__GNUC__) && !defined(__clang__) && __GNUC__ < 12 /* It has no macro for that flag. */
#pragma GCC optimize("no-associative-math", "no-reciprocal-math", "signed-zeros")
#endif

/* A product and a sum are rounded apart: where they were fused, a * a - b * b would not cancel. */
#if defined(__clang__) || !(defined(__GNUC__) || defined(__TINYC__) || defined(__SDCC))
#pragma STDC FP_CONTRACT OFF
#elif defined(__FP_FAST_FMAF) || defined(__FP_FAST_FMA)
#pragma GCC optimize("fp-contract=off")
#endif"""

_VECTORS = """\
/* With its usual settings at -O2, GCC leaves nearly all of these loops scalar. */
#if defined(__GNUC__) && !defined(__clang__) && defined(__OPTIMIZE__) && !defined(__OPTIMIZE_SIZE__)
#if defined(__SSE2__) || defined(__aarch64__)
#pragma GCC optimize("tree-vectorize", "vect-cost-model=dynamic", "peel-loops", "unroll-loops")
#pragma GCC optimize("no-trapping-math", "no-math-errno")
{}#endif
#endif"""
_ROOTS = """\
float sqrtf(float) __attribute__((const));
double sqrt(double) __attribute__((const));
"""

ROM = """\
/* Keeps a table in flash, on a machine that would copy it into RAM. */
#if defined(__AVR__) && defined(__FLASH) && !defined(__STRICT_ANSI__)
#define BAREJAX_ROM __flash
#else
#define BAREJAX_ROM
#endif"""

SPECIAL_VALUES = """\
#ifndef INFINITY
#define INFINITY (1.0f / 0.0f)
#endif
#ifndef NAN
#define NAN (0.0f / 0.0f)
#endif"""

_LITERALS = """
typedef char barejax_needs_no_single_precision_constants[sizeof(1.0) == sizeof(double) ? 1 : -1];"""
_FORMATS = {F32: ("float", "FLT", 24, 128), F64: ("double", "DBL", 53, 1024)}


def _format_test(scalar: ScalarType, procedures: Sequence[Procedure], in_header: bool) -> list[str]:
    users = (x for procedure in reversed(procedures) for x in walk(procedure.body or ()))
    user = next((x for x in users if any(v.scalar == scalar for v in x.outputs())), None)
    if user is None and not in_header:
        return []
    name, prefix, digits, exponent = _FORMATS[scalar]
    where = user and user.location
    need = f"{os.path.basename(where.file)}:{where.line}" if where else "The code"
    message = f"{need} needs a {name} of {scalar.bits} bits, as IEEE 754 has it."
    message += " Give it float32 data and constants." * (scalar == F64)
    test = f"FLT_RADIX != 2 || {prefix}_MANT_DIG != {digits} || {prefix}_MAX_EXP != {exponent}"
    return [f"#if {test}\n#error {c_string(message)}\n#endif" + _LITERALS * (scalar == F64)]


def tests(procedures: Sequence[Procedure], header_types: set[str], most_bytes: int) -> list[str]:
    """`most_bytes` is the size of the largest array, or of the workspace, that is fixed."""
    formats = [
        test
        for scalar, (name, *_) in _FORMATS.items()
        for test in _format_test(scalar, procedures, name in header_types)
    ]
    sections = [_INTEGERS, *formats, *[_FLOATS] * bool(formats)]
    if most_bytes >= 2**15:
        message = f'"The code needs {most_bytes} bytes in one piece, which is too much here."'
        sections.append(f"#if PTRDIFF_MAX < {most_bytes}\n#error {message}\n#endif")
    return sections


def vectors(uses_roots: bool) -> str:
    """GCC fixes whether a root sets `errno` before it reads a pragma, so those are declared."""
    return _VECTORS.format(_ROOTS * uses_roots)
