"""The kinds of row in the pass table: a pass of ours, and a place for users' passes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from barejax.emit import conventions
from barejax.pipeline.compilation import Compilation, Level
from barejax.pipeline.ir import markers, traversal


class RunsWhen(NamedTuple):
    """A condition on a pass."""

    description: str  # Completes "It runs only ...".
    holds: Callable[[Compilation], bool]


@dataclass(frozen=True)
class BuiltinPass:
    """A row of the table."""

    name: str
    purpose: str
    run: Callable[[Compilation], None]
    reads: tuple[Level, ...]
    optional: bool = False  # An optimisation, which may be switched off. Otherwise it is required.
    when: RunsWhen | None = None

    def is_due(self, unit: Compilation) -> bool:
        return self.name not in unit.disabled and (self.when is None or self.when.holds(unit))

    def apply(self, unit: Compilation) -> None:
        """Runs it. Operations that get no location of their own get the main function's."""
        functions = traversal.functions(unit.module)
        main = functions.get(markers.BODY) or functions.get(conventions.MAIN)
        with (main or unit.module.operation).location:
            self.run(unit)


class ExtensionPoint(NamedTuple):
    """The row at which users' passes with this `before=` run."""

    before: str
