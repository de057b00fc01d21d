"""The state that passes share: a module, and how far it has been lowered."""

import enum
from dataclasses import dataclass, field

from barejax.core import abi
from barejax.core.abi import Metadata
from barejax.core.options import Options
from barejax.emit import conventions
from barejax.mlir import ir
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.user_passes.passes import Pass


@dataclass
class Compilation:
    """A module on its way through the passes, and what they have found out about it."""

    module: ir.Module
    options: Options
    disabled: frozenset[str] = frozenset()  # The optimisations that are switched off.
    user_passes: tuple[Pass, ...] = ()
    is_extended: bool = False  # The module may hold operations that our lowering never emits.
    ends_at_loops: bool = False  # The "loops" stage is wanted for itself.
    metadata: Metadata = field(default_factory=Metadata)


class Level(enum.Enum):
    """How far a module has been lowered. Each pass reads only some levels."""

    TENSORS = "@main on tensors"
    MEMREFS = "@main on memrefs that have no place yet"
    PLANNED = "@main on memrefs with a memory plan"
    POINTERS = f"@{markers.BODY} on pointers"
    NATIVE = f"a module with @{abi.ENTRY}"
    OTHER = "a module that defines no `func.func @main`"


def level_of(module: ir.Module) -> Level:
    defined = {name: x for name, x in traversal.functions(module).items() if traversal.blocks(x)}
    if markers.BODY in defined:
        return Level.NATIVE if abi.ENTRY in defined else Level.POINTERS
    if conventions.MAIN not in defined:
        return Level.OTHER
    if markers.INPUT_COUNT not in defined[conventions.MAIN].attributes:
        return Level.TENSORS
    return Level.PLANNED if markers.WORKSPACE_SIZE in defined else Level.MEMREFS
