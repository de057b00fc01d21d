"""The C types of a scalar program's arrays, and the definitions of its global ones."""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from barejax.backend.c import syntax
from barejax.backend.c.helpers import Helpers
from barejax.backend.c.syntax import CType, signed_type, unsigned_type
from barejax.backend.scalar.aliases import Aliases
from barejax.backend.scalar.program import (
    BOOL,
    I32,
    I64,
    RESERVE,
    RESULT,
    ArrayValue,
    Invoke,
    Procedure,
    Read,
    Write,
    walk,
)

_BYTE = CType("unsigned char")


class Storage:
    """For the functions of one file. `name_for` gives a new name for a global array."""

    def __init__(
        self, procedures: Sequence[Procedure], name_for: Callable[[ArrayValue], str]
    ) -> None:
        self.helpers = Helpers()
        self.by_value: dict[
            ArrayValue, CType
        ] = {}  # The parameters that are passed as their one item.
        self._aliases, self._name_for = Aliases(procedures), name_for
        self._types: dict[ArrayValue, CType] = {}
        self._globals: dict[tuple[str, bytes, bool], tuple[str, ArrayValue]] = {}
        statements = list(walk(x for procedure in procedures for x in procedure.body or ()))
        arrays = {
            x: None for each in statements for x in each.inputs() if isinstance(x, ArrayValue)
        }
        self.most_items = max((x.count or 0 for x in arrays), default=0)
        self.most_bytes = max(((x.count or 0) * x.scalar.dtype.itemsize for x in arrays), default=0)
        self._pointed_to = {
            x for each in statements if not isinstance(each, Read | Write) for x in each.inputs()
        }
        for each in statements:
            if isinstance(each, Invoke) and each.callee in (RESERVE, RESULT):
                self.declare_bytes(cast(ArrayValue, each.results[0]))
        self.has_rom = False

    def declare_bytes(self, array: ArrayValue) -> None:
        self._types |= dict.fromkeys(self._aliases.group(array), _BYTE)

    def declare(self, array: ArrayValue, is_unsigned: bool, holds_keys: bool) -> None:
        """Gives a parameter the caller's type. PRNG keys are only aligned as their 32-bit words."""
        for member in self._aliases.group(array):
            if holds_keys:
                self._types[member] = unsigned_type(I32)
            elif is_unsigned:
                self._types.setdefault(member, unsigned_type(array.scalar))

    def item_type(self, array: ArrayValue) -> CType:
        """A boolean is read as a byte, since memory that was never set may hold any value."""
        return self._types.get(array, _BYTE if array.scalar == BOOL else signed_type(array.scalar))

    def words(self, array: ArrayValue) -> int:
        """How many items in C make one of the program's."""
        return 2 if array.scalar == I64 and self.item_type(array) == unsigned_type(I32) else 1

    def length(self, array: ArrayValue) -> int:
        return max(array.count or 0, 1) * self.words(array)

    def pointer_type(self, array: ArrayValue) -> CType:
        is_written = array in self._aliases.written and not array.is_constant
        return CType(f"{'' if is_written else 'const '}{self.item_type(array).name} *")

    def global_name(self, array: ArrayValue) -> str:
        """Equal constants are defined once."""
        assert array.items is not None
        key = self.pointer_type(array).name, array.items.tobytes(), array in self._pointed_to
        if key not in self._globals:
            self._globals[key] = self._name_for(array), array
        return self._globals[key][0]

    def definitions(self) -> list[str]:
        """Of the global arrays that have been named. One that is only indexed can stay in flash."""
        texts = []
        for (pointer, data, is_pointed_to), (name, array) in self._globals.items():
            item, count = pointer.removesuffix(" *"), self.length(array)
            is_rom = item.startswith("const") and not is_pointed_to
            self.has_rom |= is_rom
            dtype = array.scalar.dtype
            if self.item_type(array).is_modular or self.item_type(array) == _BYTE:
                dtype = np.dtype(f"u{dtype.itemsize // self.words(array)}")
            items = syntax.initializer(np.frombuffer(data, dtype))
            texts.append(f"static {'BAREJAX_ROM ' * is_rom}{item} {name}[{count}] = {items};")
        return texts
