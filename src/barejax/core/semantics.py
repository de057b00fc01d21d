"""What a program means where NumPy and JAX differ, and why it was given that meaning."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Protocol

import jax
import numpy as np

from barejax.core import settings
from barejax.core.errors import Location

SEMANTICS = ("auto", "numpy", "jax")


class Dialect(Protocol):
    """Another compiler's departures from NumPy's meaning, for the code that it would have run."""

    def operate(self, name: str, *operands: object) -> object:
        """The result of an operator, or `NotImplemented` to leave it to Python."""

    def call(
        self,
        run: Callable[..., object],
        callee: object,
        args: tuple[object, ...],
        kwargs: dict[str, object],
    ) -> object:
        """The result of a call, which would otherwise be `run(callee, *args, **kwargs)`."""

    def stored(self, value: object, dtype: np.dtype) -> object:
        """`value`, ready to be assigned to the items of an array of `dtype`."""


@dataclass(frozen=True)
class Semantics:
    """NumPy's meaning, which is that of the undecorated function, or JAX's, that of `jax.jit`."""

    name: str = "jax"
    x64: bool = False  # The precision of JAX's own functions, under either meaning.
    checks: bool | None = None  # Whether a read out of range raises. None leaves it to the meaning.
    division_raises: bool = True  # Python's numbers raise `ZeroDivisionError`.
    integers_wrap: bool = False  # Python's integers wrap round at 64 bits, and do not raise.
    dialect: Dialect | None = None
    # The trace has yet to show whether the function uses JAX.
    is_guess: bool = field(default=False, compare=False)
    is_by_arguments: bool = field(default=False, compare=False)  # JAX arrays alone have chosen it.
    uses_jax: bool = field(default=False, compare=False)  # A trace has met a use of JAX.
    reason: str = field(default="", compare=False)
    location: Location | None = field(default=None, compare=False)  # The line that decided.

    @property
    def is_numpy(self) -> bool:
        return self.name == "numpy"

    @contextmanager
    def precision(self) -> Iterator[None]:
        """The context in which such a program is traced."""
        others = settings.as_numpy() if self.is_numpy else nullcontext()
        with jax.enable_x64(self.is_numpy or self.x64), others:
            yield

    def __str__(self) -> str:
        where = f" ({self.location})" if self.location else ""
        return f"{'NumPy' if self.is_numpy else 'JAX'}'s meaning: {self.reason}{where}"


class OtherSemantics(BaseException):
    """The guess was wrong, and the function must be traced again under `semantics`."""

    def __init__(self, semantics: Semantics) -> None:
        self.semantics = semantics
