"""Describes the machine that this process runs on."""

import functools
from pathlib import Path

import llvmlite.binding as llvm

from barejax.core.target import Target


def describe(triple: str, cpu: str, features: str) -> Target:
    """A desktop or server target, with the abilities that its LLVM features imply."""
    enabled = {feature[1:] for feature in features.split(",") if feature.startswith("+")}
    if triple.startswith(("aarch64", "arm64")):
        return Target(
            triple,
            cpu,
            features,
            vector_bits=128,
            registers=32,
            has_fma=True,
            has_rounding=True,
            dot_unit="neon",
        )
    if not triple.startswith("x86_64"):
        return Target(triple, cpu, features)
    wide = {"avx512f", "avx512vl", "avx512bw", "avx512dq"} <= enabled
    return Target(
        triple,
        cpu,
        features,
        vector_bits=512 if wide else 256 if "avx2" in enabled else 128,
        registers=32 if wide else 16,
        has_fma="fma" in enabled,
        has_masks=wide,
        has_rounding="sse4.1" in enabled,
        dot_unit="pmaddwd",
    )


def _cache_sizes() -> dict[str, int]:
    sizes = {}
    try:
        for cache in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
            level = (cache / "level").read_text().strip()
            if level in ("1", "2") and (cache / "type").read_text().strip() != "Instruction":
                sizes[f"l{level}_bytes"] = int((cache / "size").read_text().strip("K\n")) << 10
    except (OSError, ValueError):
        return {}
    return sizes


@functools.cache
def host_target() -> Target:
    features = llvm.get_host_cpu_features().flatten()
    target = describe(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)
    return Target(**{**vars(target), **_cache_sizes()})
