"""The machines that exported code can be built for."""

import functools
import re
from dataclasses import replace

import llvmlite.binding as llvm

from barejax.backend import isolated, triples
from barejax.backend.codegen import target_machine
from barejax.backend.host import describe, host_target
from barejax.core.errors import ArgumentError
from barejax.core.target import Target

# LLVM avoids Cortex-M's fused multiply-add, which takes as long as a product and a sum that waits
# for it, in half the code.
_FUSING = "-slowfpvfmx"
_NO_MVE_FLOATS = "-mve.fp"  # Or LLVM would vectorise floats by itself.


def _firmware(triple: str, cpu: str, features: str = "", abi: str = "") -> Target:
    """With no FPU, and no instructions but the basic ones."""
    is_smallest = triple.startswith(("thumbv6m", "thumbv8m.base"))
    return Target(
        triple,
        cpu,
        features,
        abi,
        relocation="static",
        code_model="medium" if triple.startswith("riscv") else "small",
        pointer_bits=32,
        has_sqrt=False,
        stack_bytes=256 if is_smallest else 512,
        registers=4 if is_smallest else 8,
        integer_registers=7 if is_smallest else 26 if triple.startswith("riscv") else 14,
        # There is seldom a cache, but tiles are sized by these, and RAM is scarce.
        l1_bytes=2 << 10,
        l2_bytes=8 << 10,
        small_code=True,
    )


NAMED = {
    "x86_64-linux": describe("x86_64-unknown-linux-gnu", "x86-64", ""),
    "aarch64-linux": describe("aarch64-unknown-linux-gnu", "generic", "+neon"),
    "cortex-m4": replace(
        _firmware("thumbv7em-unknown-none-eabihf", "cortex-m4", _FUSING),
        registers=32,
        has_fpu=True,
        has_single_fma=True,
        dot_unit="smlad",
    ),
    "cortex-m55": replace(
        _firmware(
            "thumbv8.1m.main-unknown-none-eabihf", "cortex-m55", f"{_FUSING},{_NO_MVE_FLOATS}"
        ),
        vector_bits=128,
        has_fma=True,
        has_rounding=True,
        has_sqrt=True,
        has_fpu=True,
        has_single_fma=True,
        vector_float_bits=0,
        dot_unit="helium",
    ),
    "cortex-m0": _firmware("thumbv6m-unknown-none-eabi", "cortex-m0"),
    "riscv32": _firmware("riscv32-unknown-none-elf", "generic-rv32", "+m,+a,+c", "ilp32"),
    "wasm32": Target(
        "wasm32-unknown-unknown",
        "generic",
        "+simd128",
        relocation="static",
        pointer_bits=32,
        vector_bits=128,
        has_rounding=True,
        dot_unit="wasm",
    ),
}

# What a CPU lacks shows in this code's assembly as a call to libm.
_PROBE = """
define void @probe(ptr %p, ptr %q, ptr %r, ptr %s, double %x, float %y) {
  %bytes = load volatile <64 x i8>, ptr %p
  %others = load volatile <64 x i8>, ptr %q
  %sum = add <64 x i8> %bytes, %others
  store volatile <64 x i8> %sum, ptr %p
  %fused = call double @llvm.fma.f64(double %x, double %x, double %x)
  %root = call double @llvm.sqrt.f64(double %fused)
  %whole = call double @llvm.floor.f64(double %root)
  store double %whole, ptr %r
  %square = fmul float %y, %y
  %more = call float @llvm.fma.f32(float %square, float %y, float %y)
  %single = call float @llvm.sqrt.f32(float %more)
  store float %single, ptr %s
  ret void
}
define i32 @halves(i16 %a, i16 %b, i32 %c) {
  %wide.a = sext i16 %a to i32
  %wide.b = sext i16 %b to i32
  %product = mul i32 %wide.a, %wide.b
  %sum = add i32 %product, %c
  ret i32 %sum
}
define void @floats(ptr %p, ptr %q) {
  %singles = load <4 x float>, ptr %p
  %doubles = load <2 x double>, ptr %q
  %sums = fadd <4 x float> %singles, %singles
  %products = fmul <2 x double> %doubles, %doubles
  store <4 x float> %sums, ptr %p
  store <2 x double> %products, ptr %q
  ret void
}
"""
# Shows which unit does float arithmetic. It calls nothing, so any CPU of a family can take it.
_ARITHMETIC_PROBE = """
define void @probe(ptr %p, ptr %q) {
  %x = load float, ptr %p
  %y = load double, ptr %q
  %xx = fmul float %x, %x
  %yy = fmul double %y, %y
  store float %xx, ptr %p
  store double %yy, ptr %q
  ret void
}
"""
_VECTORS = {
    r"vpaddb.*zmm": 512,
    r"vpaddb.*ymm": 256,
    r"paddb|i8x16\.add|add\s+v\d+\.16b|add\.16b|vadd\.vv|vldrw\.u32": 128,
}
# The first whose instruction shows is the target's unit for sums of narrow products.
_DOT_UNITS = {
    r"paddb": "pmaddwd",
    r"i8x16\.add": "wasm",
    r"add\s+v\d+\.16b|add\.16b": "neon",
    r"vldrw\.u32": "helium",
    r"smlabb": "smlad",
}


def find_target(name: str, cpu: str | None = None) -> Target:
    """`name` is "host", a key of `NAMED` or a triple. `cpu` may add `+on` and `,-off`."""
    if not isinstance(name, str) or not isinstance(cpu, str | None):
        raise ArgumentError(f"a target and a CPU are strings, not {name!r} and {cpu!r}")
    name = name.lower()
    if name == "host":
        host = host_target()
        return host if cpu in (None, "native") else _probed(triples.Platform(host.triple), cpu)
    if named := NAMED.get(name):
        return named if cpu in (None, named.cpu) else _probed(triples.Platform(named.triple), cpu)
    if platform := triples.read(name):
        return _probed(platform, cpu or "")
    raise ArgumentError(
        f"there is no target {name!r}",
        remedy=f"The targets are host, {', '.join(NAMED)}, or a triple such as `riscv64-linux-gnu` "
        "for a little-endian x86, Arm, RISC-V, LoongArch, POWER or MIPS of 32 or 64 bits. For any "
        'other processor, `kind="c"` writes portable C source.',
    )


def _parts(triple: str) -> llvm.Triple:
    return llvm.get_triple_parts(triple)


def is_wasm(target: Target) -> bool:
    return target.triple.startswith("wasm")


def architecture_of(target: Target) -> str:
    """LLVM's name for the family, such as "i386", "thumb" or "ppc64le"."""
    return _parts(target.triple).Arch


def has_operating_system(target: Target) -> bool:
    return _parts(target.triple).OS not in ("unknown", "uefi") and not is_wasm(target)


def is_msvc(target: Target) -> bool:
    """Whether it follows Microsoft's tools, and not MinGW's."""
    return object_format(target) == "COFF" and _parts(target.triple).Env != "gnu"


def symbol_prefix(target: Target) -> str:
    """What the object file puts before the name of a C function."""
    format_ = object_format(target)
    return "_" * (format_ == "MachO" or (format_, architecture_of(target)) == ("COFF", "i386"))


def object_format(target: Target) -> str:
    """One of "ELF", "MachO", "COFF" and "Wasm"."""
    return _parts(target.triple).ObjectFormat


@functools.cache
def _probed(platform: triples.Platform, choice: str) -> Target:
    """A target whose abilities are found by compiling for it."""
    if not re.fullmatch(r"[\w.-]*((,\+?|\+)[\w.-]+)*", choice):
        raise ArgumentError(
            f"{choice!r} is not a CPU", remedy="Give LLVM's name, as in `x86-64-v3` or `cortex-m7`."
        )
    is_named = choice[:1] not in ("", "+", ",")
    cpu, *flags = re.split(r",\+?|\+", choice if is_named else platform.usual_cpu + choice)
    signed = (flag if flag.startswith("-") else f"+{flag}" for flag in flags)
    triple, features = platform.triple, ",".join((*platform.features, *signed))
    target = Target(triple, cpu, features, platform.abi)
    architecture = architecture_of(target)
    bare = not has_operating_system(target) and object_format(target) == "ELF"
    if bare:
        target = _firmware(triple, cpu, features, platform.abi)
    elif is_wasm(target):
        target = replace(target, relocation="static")
    if architecture in ("i386", "x86_64"):
        _require_sse2(target, choice)
    assembly = _probe_assembly(target, choice, _PROBE)
    layout = str(target_machine(target).target_data)
    pointer_bits = int(found[1]) if (found := re.search(r"-p:(\d+)", layout)) else 64
    if architecture.startswith("riscv") and not target.abi:
        # A named CPU brings extensions of its own, and the assembly lists them all.
        (listed,) = re.findall(r'\.attribute\s+5, "rv\d\d(\w+)"', assembly)
        letters = "".join(re.findall(r"(?:^|_)([a-z])\d+p", listed))
        target = replace(target, abi=triples.riscv_abi(architecture, letters))
    vector_bits = next((bits for mark, bits in _VECTORS.items() if re.search(mark, assembly)), 0)
    calls = set(
        re.findall(r"(?<![\w.])_?(fmaf?|sqrtf?|floor|_mulsf3|_aeabi_fmul)\b(?![.\w])", assembly)
    )
    if calls & {"_mulsf3", "_aeabi_fmul"}:
        if triple.endswith("eabihf"):
            raise ArgumentError(
                f"{triple} passes floats in the registers of an FPU, and "
                f"{f'the CPU {choice!r}' if choice else 'its oldest CPU'} has none",
                remedy="Name a CPU with one, as in `cpu='cortex-m4'` or `cpu='arm1176jzf-s'`, or "
                f"use the target {triple.removesuffix('hf')}.",
            )
        registers = target.registers if bare else 8
    elif architecture == "i386" or (vector_bits and triple.startswith("thumb")):
        registers = 8
    else:
        registers = 32 if vector_bits == 512 or not triple.startswith(("x86", "wasm")) else 16
    dot_unit = next((unit for mark, unit in _DOT_UNITS.items() if re.search(mark, assembly)), "")
    if dot_unit == "smlad" and re.match(r"(arm|thumb)v[45]", triple):
        dot_unit = ""  # These have only the single multiply-add.
    float_bits = 0 if dot_unit == "helium" else 64
    if vector_bits and architecture.startswith("riscv"):
        float_bits = 64 if "vfmul.vv" in assembly else 32 if "vfadd.vv" in assembly else 0
    more = [_FUSING] * (triple.startswith("thumb") and "fmaf" not in calls)
    more += [_NO_MVE_FLOATS] * (dot_unit == "helium")
    return replace(
        target,
        features=",".join(filter(None, (features, *more))),
        has_single_fma="fmaf" not in calls,
        dot_unit=dot_unit,
        vector_float_bits=float_bits,
        has_fpu="sqrtf" not in calls,
        pointer_bits=pointer_bits,
        vector_bits=vector_bits,
        registers=registers,
        has_fma="fma" not in calls,
        has_masks=vector_bits == 512,
        has_rounding="floor" not in calls,
        has_sqrt="sqrt" not in calls,
    )


def _require_sse2(target: Target, choice: str) -> None:
    """Our `floor`, `sin` and the rest count on each step being rounded to its own type."""
    assembly = _probe_assembly(target, choice, _ARITHMETIC_PROBE)
    if "mulss" in assembly and "mulsd" in assembly:
        return
    how = (
        "on the x87, whose extra precision makes `floor`, `sin`, `exp` and others wrong"
        if re.search(r"^\s*fmul", assembly, re.MULTILINE)
        else "in software, with routines that the usual C runtimes call by another convention"
    )
    raise ArgumentError(
        f"the CPU {choice!r} would do float arithmetic {how}",
        remedy="Name a CPU with SSE2, such as `pentium4` or `x86-64`, or leave `cpu` out.",
    )


def _probe_assembly(target: Target, choice: str, probe: str) -> str:
    try:
        assembly, warnings = isolated.generate(target, probe.encode(), assembly=True)
    except isolated.GeneratorFailed as failure:
        assembly, warnings = b"", str(failure)
    if warnings:
        on = f" with the CPU {choice!r}" if choice else ""
        raise ArgumentError(
            f"LLVM cannot build for {target.triple}{on}: "
            + re.sub(r" \(ignoring \w+\)", "", warnings.splitlines()[0]),
            remedy="A CPU goes by LLVM's name for it, as in `x86-64-v3`, `neoverse-n1`, "
            "`cortex-m7` or `generic-rv32+m+f+c`.",
        )
    return assembly.decode()
