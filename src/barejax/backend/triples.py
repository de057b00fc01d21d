"""Reads a triple as GCC, Clang, Rust, Zig or Debian spells it, and gives LLVM's spelling.

LLVM's code generator reads a triple by position, and takes any word that it does not know for a
bare machine with ELF and soft floats. So each word is looked up here, and the rest are refused.
"""

import re
from typing import NamedTuple

from barejax.core.errors import ArgumentError


class Platform(NamedTuple):
    """What a triple stands for."""

    triple: str  # As LLVM's code generator reads it.
    usual_cpu: str = ""  # With any features, as `cpu=` takes it. It serves where none is named.
    features: tuple[str, ...] = ()  # Those that the triple promises of any CPU.
    abi: str = ""


_ARM_VERSIONS = (
    r"4t|5te?|6(?:k|kz|t2|m)?|7(?:a|r|m|em|ve)?|8(?:a|r|m\.base|m\.main)?|8\.1m\.main|[89]\.\da|9a"
)
_FAMILIES = {
    "x86_64": "x86_64|amd64|x64",
    "i686": "i[3-6]86|x86",
    "aarch64": "aarch64|arm64",
    "arm": rf"(?P<mode>arm|thumb)(?:v(?P<version>{_ARM_VERSIONS}))?(?P<mark>l|hl|hf|el|neon)?",
    "riscv32": "riscv32(?P<letters>(?:[ie]m?a?(?:fd?)?|g)c?v?)?",
    "riscv64": "riscv64(?P<letters>(?:im?a?(?:fd?)?|g)c?v?)?",
    "loongarch64": "loongarch64|loong64",
    "powerpc64le": "powerpc64le|ppc64le|ppc64el",
    "mipsel": "mipsel",
    "mips64el": "mips64el",
    "wasm32": "wasm32",
    "wasm64": "wasm64",
}
# What C compilers assume where no CPU is named, and LLVM does not.
_USUAL_CPUS = {"i686": "pentium4", "mipsel": "mips32r2", "mips64el": "mips64r2"}
# The least FPU of each version of Arm for which LLVM assumes none.
_ARM_FPUS = {
    "6|6k|6kz|6t2": "+vfp2",
    "7r": "+vfp3d16sp",
    "7em": "+vfp4d16sp",
    r"8r|8m\.main|8\.1m\.main": "+fp-armv8d16sp",
}

_APPLE = ("darwin", "macosx", "ios", "tvos", "watchos", "xros")
_UNIXES = ("freebsd", "netbsd", "openbsd", "dragonfly", "solaris", "haiku", "fuchsia")
_WASM = ("wasi", "wasip1", "wasip2", "emscripten")
# Other words for a system, or for a system with its environment.
_SYSTEM_ALIASES = {
    "macos": "macosx",
    "maccatalyst": "ios-macabi",
    "visionos": "xros",
    "win32": "windows",
    "mingw32": "windows-gnu",
    "mingw64": "windows-gnu",
    "android": "linux-android",
    "illumos": "solaris",
    "elf": "none-elf",
    "eabi": "none-eabi",
    "eabihf": "none-eabihf",
    # An RTOS is linked with its application, as any firmware is.
    **dict.fromkeys(("freestanding", "zephyr", "nuttx", "rtems", "espidf"), "none"),
}
_SYSTEMS = ("linux", "windows", "uefi", "none", "unknown", *_APPLE, *_UNIXES, *_WASM)
# Before `elf` or `eabi`, any other word may be a misspelt system.
_FIRMWARE_VENDORS = ("", "unknown", "none", "pc", "esp")
# An object with no version names no platform either, and Apple's linker warns of that. These are
# the first versions that run on Apple's own Macs, or in their simulators.
_APPLE_VERSIONS = {"macosx": "11.0", "ios": "14.0", "tvos": "14.0", "watchos": "7.0", "xros": "1.0"}
_FIRST_INTEL_MACOS = "10.13"


def _environments(family: str, system: str) -> dict[str, str]:
    """Those that the pair can have, each with LLVM's word for it. "" stands for none given."""

    def plain(*words: str) -> dict[str, str]:
        return dict(zip(words, words))

    if family.startswith("wasm"):
        return {"": "", "musl": ""} if system in ("unknown", *_WASM) else {}
    if system == "linux":
        if family == "arm":
            both = plain("gnueabi", "gnueabihf", "musleabi", "musleabihf")
            return both | dict.fromkeys(("androideabi", "android"), "androideabi")
        if family == "mipsel":  # With musl, GCC has hard floats and Rust has soft ones.
            return dict.fromkeys(("", "gnu", "gnueabihf"), "gnu")
        if family == "mips64el":
            return plain("gnuabi64", "muslabi64")
        more = ["gnux32", "muslx32"] * (family == "x86_64")
        more += ["android"] * (family in ("x86_64", "i686", "aarch64", "riscv64"))
        more += ["ohos"] * (family in ("x86_64", "aarch64"))
        return {"": "gnu"} | plain("gnu", "musl", *more)
    if system == "windows" and family in ("x86_64", "i686", "aarch64"):
        return {"": "msvc", "gnullvm": "gnu"} | plain("msvc", "gnu")
    if system == "uefi" and family == "x86_64":
        return {"": "", "msvc": ""}
    if system in ("darwin", "macosx") and family in ("x86_64", "aarch64"):
        return plain("")
    if system in _APPLE and family in ("x86_64", "aarch64"):
        usual = {"": "simulator" if family == "x86_64" else "", "sim": "simulator"}
        return usual | plain("simulator", *["macabi"] * (system == "ios"))
    if system in ("freebsd", "netbsd") and family == "arm":
        return plain("eabihf", "gnueabihf")
    if system in _UNIXES and family in ("x86_64", "i686", "aarch64", "riscv64", "powerpc64le"):
        return plain("")
    if system in ("none", "unknown") and not family.startswith("mips"):
        return plain("eabi", "eabihf") if family == "arm" else plain("", "elf")
    return {}


def read(name: str) -> Platform | None:
    """The platform, or None if `name` is no triple of an architecture that barejax builds for."""
    first, *words = name.replace("--", "-unknown-", 1).split("-")  # NetBSD leaves the vendor empty.
    matches = ((family, re.fullmatch(pattern, first)) for family, pattern in _FAMILIES.items())
    family, match = next((pair for pair in matches if pair[1]), ("", None))
    if not match or not words or not all(re.fullmatch(r"[a-z0-9_.]+", word) for word in words):
        return None
    vendor, system, version, given = _split(name, words)
    if family.startswith("wasm") and system == "none":
        system = "unknown"
    if (vendor, system, given) == ("", "windows", ""):
        given = "gnu"  # This is Zig's spelling. With a vendor it is Clang's, which means MSVC.
    if family == "arm" and match["mark"] in ("hl", "hf") and given.endswith("gnueabi"):
        given += "hf"  # Fedora and SUSE put the float ABI in the first word.
    environment = _environment(name, family, system, given)
    if system in _APPLE:
        vendor, system = "apple", "macosx" if (system, version) == ("darwin", "") else system
        is_intel_mac = (family, system) == ("x86_64", "macosx")
        system += version or (_FIRST_INTEL_MACOS if is_intel_mac else _APPLE_VERSIONS[system])
    rest = "-".join(filter(None, (vendor or "unknown", system, environment)))
    has_system = system not in ("none", "unknown")
    if family == "arm":
        return _arm(match, rest, has_system)
    if family.startswith("riscv"):
        return _riscv(family, match["letters"] or "", rest, has_system)
    architecture = first if first.endswith("86") and first != "x86" else family
    abi = "lp64d" if family == "loongarch64" else ""
    return Platform(f"{architecture}-{rest}", _USUAL_CPUS.get(family, ""), abi=abi)


def _system(word: str) -> tuple[str, str, str] | None:
    """The system that a word names, its version, and the environment that it implies."""
    # A version may follow at once, or after a dot as in Zig's `macos.13.0` and `windows.win10`.
    for known in sorted((*_SYSTEMS, *_SYSTEM_ALIASES), key=len, reverse=True):
        if found := re.fullmatch(rf"{known}(?:\.?(\d+(?:\.\d+){{0,2}})|\.win\w+)?", word):
            system, _, environment = _SYSTEM_ALIASES.get(known, known).partition("-")
            return system, found[1] or "", environment
    return None


def _split(name: str, words: list[str]) -> tuple[str, str, str, str]:
    """The vendor, system, version and environment in the words after the architecture."""
    named = [found[0] if (found := _system(word)) else "" for word in words]
    # `none` and `unknown` are also vendors, as in `arm-none-linux-gnueabi` and `arm-none-eabi`.
    is_vendor = not named[0] or (words[0] in ("none", "unknown") and any(named[1:2]))
    vendor, (word, *rest) = (words[0], words[1:] or [""]) if is_vendor else ("", words)
    found = _system(word)
    if not found or (word in ("elf", "eabi", "eabihf") and vendor not in _FIRMWARE_VENDORS):
        raise ArgumentError(
            f"the target {name!r} names no system that barejax knows",
            remedy="Write ARCHITECTURE-SYSTEM-ENVIRONMENT, as in `aarch64-linux-gnu`. The systems "
            f"are linux, windows, macos, {', '.join((*_APPLE[2:], *_UNIXES, *_WASM))}, uefi, and "
            'none for firmware. For any other, `kind="c"` writes portable C source.',
        )
    system, version, implied = found
    # The versions of glibc and of Android make no difference to the code.
    given = [re.sub(r"(\.\d+)+$|(?:(?<=android)|(?<=androideabi))\d+$", "", x) for x in rest]
    environment = "-".join(x for x in (implied, *given) if x not in ("", "none", "unknown"))
    if vendor == "apple" and system not in _APPLE:
        raise ArgumentError(
            f"the target {name!r} names Apple, but none of its systems",
            remedy="Leave the vendor out, or name a system such as macos or ios.",
        )
    return "" if vendor == "none" else vendor, system, version, environment


def _environment(name: str, family: str, system: str, given: str) -> str:
    choices = _environments(family, system)
    if given in choices:
        return choices[given]
    otherwise = '`kind="c"` writes portable C source for your own compiler.'
    if not choices:
        raise ArgumentError(
            f"barejax makes no machine code for {name!r}: it does not know how that system calls "
            f"functions on {family}",
            remedy=otherwise,
        )
    start = f"{name.partition('-')[0]}-{system}"
    spelled = ", ".join(f"{start}-{word}" if word else start for word in choices)
    raise ArgumentError(
        f"the target {name!r} has the environment {given!r}, whose ABI barejax does not know"
        if given
        else f"the target {name!r} does not say which ABI it has",
        remedy=f"Use one of {spelled}. Otherwise, {otherwise}",
    )


def _arm(match: re.Match[str], rest: str, has_system: bool) -> Platform:
    mode, version, is_hard = match["mode"], match["version"] or "", rest.endswith("hf")
    if not version and has_system and (mode == "thumb" or "android" in rest):
        version = "7"
    if version:
        fpus = (fpu for pattern, fpu in _ARM_FPUS.items() if re.fullmatch(pattern, version))
        return Platform(f"{mode}v{version}-{rest}", next(fpus, "") if is_hard else "")
    # As in Clang. With hard floats, Debian means Armv7, and Raspberry Pi OS and Rust mean Armv6.
    # Firmware may as well be for Cortex-M, so there the CPU has to be named.
    usual = "arm7tdmi" if not is_hard else "arm1176jzf-s" if has_system else ""
    return Platform(f"{mode}-{rest}", usual)


def _riscv(family: str, letters: str, rest: str, has_system: bool) -> Platform:
    """Extensions after the architecture fix the ABI, as in Rust. Otherwise firmware's CPU does."""
    letters = (letters or "gc" * has_system).replace("g", "imafd")
    abi = riscv_abi(family, letters) if letters else ""
    return Platform(f"{family}-{rest}", "", tuple(f"+{x}" for x in letters if x != "i"), abi)


def riscv_abi(family: str, extensions: str) -> str:
    """The ABI that Clang picks for these one-letter extensions: it uses the widest FPU."""
    suffix = next((letter for letter in "edf" if letter in extensions), "")
    return ("ilp32" if family == "riscv32" else "lp64") + suffix
