"""The NumPy arrays that a function can reach without being passed them.

Compiled code holds their values as constants, so it would not see a write that reaches one of
them through an argument. The search errs towards finding too many.
"""

import dis
import functools
import sys
import types
from collections import defaultdict, deque
from collections.abc import Iterable

import jax
import numpy as np

from barejax.core.user_code import global_names, is_installed, is_user_file, nested_codes
from barejax.jitted.static_keys import attributes_of

_ATOMS = (int, float, complex, str, bytes, type(None), np.generic, jax.Array)
# The instructions that may read an attribute of the name that they hold.
_MENTIONS = frozenset(
    code
    for code in dis.hasname
    if not dis.opname[code].startswith(("STORE", "LOAD_GLOBAL", "LOAD_NAME"))
)


class _Search:
    """A breadth-first walk of objects, through those attributes that the user's code names."""

    def __init__(self, package: str) -> None:
        self.arrays: list[np.ndarray] = []
        self._package = package  # Installed or not, this one is the user's.
        self._pending: deque[object] = deque()
        self._seen: dict[int, object] = {}
        self._names: set[str] = set()  # Those that the user's code mentions.
        self._unmentioned: dict[str, list[object]] = defaultdict(list)  # Attributes, by name.

    def run(self, *roots: object) -> None:
        self._pending += roots
        while self._pending:
            item = self._pending.popleft()
            if not isinstance(item, _ATOMS) and id(item) not in self._seen:
                self._seen[id(item)] = item
                self._visit(item)

    def _is_users(self, module: str | None, file: str | None = None) -> bool:
        file = file or getattr(sys.modules.get(module or ""), "__file__", None)
        if file is None:
            return module not in sys.stdlib_module_names
        is_own = (module or "").partition(".")[0] == self._package
        return is_user_file(file) and (is_own or not is_installed(file))

    def _visit(self, item: object) -> None:
        if isinstance(item, np.ndarray):
            self.arrays.append(item)
        elif isinstance(item, types.FunctionType):
            self._visit_function(item)
        elif isinstance(item, types.ModuleType):
            if self._is_users(item.__name__):
                self._offer({k: v for k, v in vars(item).items() if not k.startswith("__")})
        elif isinstance(item, type):
            if self._is_users(item.__module__):
                self._pending += item.__bases__
                self._offer(dict(vars(item)))
        elif isinstance(item, types.MethodType | types.BuiltinMethodType):
            self._pending += [item.__self__, getattr(item, "__func__", None)]
        elif isinstance(item, functools.partial):
            self._pending += [item.func, item.args, item.keywords]
        elif isinstance(item, property):
            self._pending.append(item.fget)
        elif isinstance(item, staticmethod | classmethod):
            self._pending.append(item.__func__)
        elif isinstance(item, memoryview):
            self._pending.append(item.obj)
        else:
            self._visit_instance(item)

    def _visit_function(self, function: types.FunctionType) -> None:
        self._pending += [function.__defaults__, function.__kwdefaults__, vars(function)]
        for cell in function.__closure__ or ():
            try:
                self._pending.append(cell.cell_contents)
            except ValueError:  # The variable is not set.
                continue
        if not self._is_users(function.__module__, function.__code__.co_filename):
            return
        if "__create_fn__" in function.__code__.co_qualname:  # A dataclass's names every field.
            return
        self._pending += map(function.__globals__.get, global_names(function.__code__))
        for code in nested_codes(function.__code__):
            self._mention(c for c in jax.tree.leaves(code.co_consts) if isinstance(c, str))
            for instruction in dis.get_instructions(code):
                if instruction.opname == "IMPORT_NAME":
                    self._pending.append(sys.modules.get(instruction.argval))
                elif instruction.opcode in _MENTIONS:
                    self._mention([instruction.argval])

    def _mention(self, names: Iterable[str]) -> None:
        for name in names:
            self._names.add(name)
            self._pending += self._unmentioned.pop(name, ())

    def _visit_instance(self, item: object) -> None:
        if isinstance(item, dict):
            self._pending += dict.values(item)
        elif isinstance(item, list | tuple | deque):
            self._pending += item
        attributes, kind = attributes_of(item), type(item)
        self._pending.append(kind)
        is_own = all(self._is_users(base.__module__) for base in kind.__mro__[:-1])
        if callable(item) and "__wrapped__" in attributes:  # Its other attributes are caches.
            self._pending.append(attributes["__wrapped__"])
        elif isinstance(item, types.SimpleNamespace) or (
            is_own and jax.tree_util.all_leaves([item])
        ):
            self._offer(attributes)
        elif kind.__module__ not in sys.stdlib_module_names:
            self._pending += attributes.values()  # A library's code may read any of them.

    def _offer(self, attributes: dict[str, object]) -> None:
        """Follows each attribute if, or once, some code mentions it."""
        for name, value in attributes.items():
            is_used = name in self._names or str(name).endswith("__")
            (self._pending if is_used else self._unmentioned[name]).append(value)


def outer_arrays(fn: object, *static: object) -> tuple[np.ndarray, ...]:
    """The non-empty arrays that `fn` can reach by itself or through its static arguments."""
    search = _Search(str(getattr(fn, "__module__", "")).partition(".")[0])
    search.run(fn, *static)
    return tuple(array for array in search.arrays if array.size)
