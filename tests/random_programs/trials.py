"""The generators, and the program and setting that a seed stands for."""

import random
from dataclasses import replace

from random_programs import aliases, jax_arrays, nests, programs, settings, stores, updates
from random_programs.settings import Setting

# These make programs of any size, which run on every machine.
ARRAY_KINDS = {"jax": jax_arrays.generate, "updates": updates.generate, "nests": nests.generate}
PYTHON_KINDS = {
    "python": programs.generate,
    "smooth": lambda seed: programs.generate(seed, smooth=True),
    "stores": stores.generate,
    "aliases": aliases.generate,
}
KINDS = (*ARRAY_KINDS, *PYTHON_KINDS)
# By how often a seed chooses each. An export takes longer, with its linker and emulator.
_MACHINES = {
    "sse2": 5,
    "avx2": 5,
    "avx512": 4,
    "wide": 1,
    "wasm32": 2,
    "cortex-m4": 1,
    "riscv32": 1,
}


def trial(kind, seed, **changes):
    """`changes` are fields of the setting. The seed chooses the others."""
    choose = random.Random(f"setting {kind} {seed}")
    (machine,) = choose.choices(list(_MACHINES), list(_MACHINES.values()))
    setting = Setting(machine, capture=choose.choice(settings.CAPTURES))
    if not settings.can_run(machine) or (kind in PYTHON_KINDS and setting.is_exported):
        setting = replace(setting, machine="wide")
    setting = replace(setting, small_functions=random.Random(f"calls {seed}").random() < 0.25)
    if kind in PYTHON_KINDS:
        meaning = choose.choice([*settings.MEANINGS, "default"])
        return PYTHON_KINDS[kind](seed), replace(setting, **{"meaning": meaning, **changes})
    drawn = {"symbolic": choose.random() < 0.3, "small_tiles": choose.random() < 0.25}
    setting = replace(setting, **{**drawn, **changes})
    return ARRAY_KINDS[kind](seed, setting.symbolic, setting.most_items), setting
