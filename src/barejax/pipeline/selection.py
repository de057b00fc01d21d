"""Selects from the pass table: by name, by what is switched off, and for one compilation."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from barejax.core.errors import ArgumentError
from barejax.pipeline.compilation import Compilation
from barejax.pipeline.rows import BuiltinPass, ExtensionPoint
from barejax.pipeline.stages import PARTS, PASSES
from barejax.pipeline.user_passes.passes import Pass
from barejax.pipeline.user_passes.running import apply_pass

DISABLE_VARIABLE = "BAREJAX_DISABLE_PASSES"


class ScheduledPass(NamedTuple):
    """A pass of ours or of the user's, as one compilation is about to run it."""

    name: str
    run: Callable[[Compilation], None]
    is_users: bool = False


def builtin_passes() -> dict[str, BuiltinPass]:
    """By name, in order. A pass that has two rows is given by the first."""
    found: dict[str, BuiltinPass] = {}
    for row in (row for rows in PASSES.values() for row in rows):
        if isinstance(row, BuiltinPass):
            found.setdefault(row.name, row)
    return found


def optimisations() -> list[str]:
    """The names that can be switched off."""
    return [*(name for name, row in builtin_passes().items() if row.optional), *PARTS]


def disabled_passes() -> frozenset[str]:
    """The optimisations that the environment switches off."""
    names = {name.strip() for name in os.environ.get(DISABLE_VARIABLE, "").split(",")} - {""}
    for name in sorted(names.difference(optimisations())):
        why = "which is a required pass" if name in builtin_passes() else "which is not a pass"
        raise ArgumentError(
            f"{DISABLE_VARIABLE} names {name!r}, {why}",
            remedy=f"These can be switched off: {', '.join(optimisations())}.",
        )
    return frozenset(names)


def scheduled_passes(stage: str, unit: Compilation) -> Iterator[ScheduledPass]:
    """The passes that lead to `stage`. Run each before taking the next: conditions read the IR."""
    for row in PASSES[stage]:
        if isinstance(row, ExtensionPoint):
            for own in unit.user_passes:
                if own.before == row.before:
                    yield ScheduledPass(str(own.name), partial(_apply, own), is_users=True)
        elif row.is_due(unit):
            yield ScheduledPass(row.name, row.apply)


def _apply(own: Pass, unit: Compilation) -> None:
    if unit.is_extended or not callable(own.run):
        unit.module = apply_pass(own, unit.module)
    else:  # One of our own rules has brought it, and it needs no checks.
        own.run(unit.module)
