"""The table from primitive to lowering rule."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from barejax.core.errors import CompileError, Error
from barejax.core.jax_internals import Primitive, core
from barejax.mlir import ir

# The result of an equation, or a list of them with None for any that is not used.
Results: TypeAlias = ir.Value | Sequence[ir.Value | None]
# `rule(ctx, *operands, **params)`. It returns `NotImplemented` for a case that it leaves to others.
Rule = Callable[..., Results]
_Rule = TypeVar("_Rule", bound=Rule)

# JAX's primitives go by name, since many are private or exist in only some versions.
RULES: dict[str, Rule] = {}
# Users' primitives go by identity, and win over the names.
USER_RULES: dict[Primitive, Rule] = {}
OUR_ADDED_RULES: set[Primitive] = set()  # Those among them that a part of barejax has added.


def rule(*names: str) -> Callable[[_Rule], _Rule]:
    def register(fn: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(names, fn))
        return fn

    return register


@dataclass
class Additions:
    """What the added rules that one program has run ask of its compilation."""

    passes: list[Any] = field(default_factory=list)
    link: list[Any] = field(default_factory=list)
    # Of the rules that are users': the names of their primitives, and their passes.
    rules: list[str] = field(default_factory=list)
    users_passes: list[Any] = field(default_factory=list)
    is_used: bool = False


_additions: ContextVar[Additions] = ContextVar("additions")


@contextmanager
def collecting_additions() -> Iterator[Additions]:
    token = _additions.set(Additions())
    try:
        yield _additions.get()
    finally:
        _additions.reset(token)


def link_program_to(table: Mapping[str, object]) -> None:
    """From an added rule: addresses of symbols, for the program that is being lowered alone."""
    _additions.get().link.append(table)


def add_user_rule(
    primitive: Primitive,
    fn: Callable[..., object],
    passes: Sequence[Any],
    dialects: Sequence[Any],
    link: Sequence[Any],
    is_ours: bool = False,
) -> None:
    """A rule that `is_ours` leaves, after its passes, only what our own pipeline reads."""

    def guarded(ctx: Any, /, *operands: ir.Value, **params: object) -> Results:
        additions, name = _additions.get(), f"the rule for `{primitive.name}`"
        additions.is_used = True
        if not is_ours and primitive.name not in additions.rules:
            ir.Context.current.load_all_available_dialects()
            additions.rules.append(primitive.name)
            additions.users_passes.extend(passes)
        additions.passes.extend(x for x in passes if x not in additions.passes)
        additions.link.extend(x for x in link if x not in additions.link)
        try:
            load_dialects(dialects)
            results = fn(ctx, *operands, **params)
        except (Error, core.InconclusiveDimensionOperation):
            raise
        except Exception as error:
            raise CompileError(f"{name} raised {type(error).__name__}: {error}") from error
        return results if results is NotImplemented else _values(results, ctx.used, name)

    USER_RULES[primitive] = guarded
    (OUR_ADDED_RULES.add if is_ours else OUR_ADDED_RULES.discard)(primitive)


def as_values(results: object) -> list[Any]:
    """Users may give an operation for its results, and nothing where there are none."""
    if isinstance(results, ir.Operation | ir.OpView):
        return list(results.results)
    if isinstance(results, Sequence):
        return [x.result if isinstance(x, ir.Operation | ir.OpView) else x for x in results]
    return [] if results is None else [results]


def _values(results: object, used: Sequence[bool], rule_name: str) -> list[ir.Value]:
    values = as_values(results)
    if len(values) != len(used) or not all(
        isinstance(value, ir.Value) or not wanted for value, wanted in zip(values, used)
    ):
        raise CompileError(f"{rule_name} must return {len(used)} MLIR value(s), not {results!r}")
    return values


def load_dialects(dialects: Sequence[Any]) -> None:
    """Makes dialects that are defined in Python known to the current context."""
    for dialect in dialects:
        if not ir.Context.current.is_dialect_loaded(dialect.DIALECT_NAMESPACE):
            ir.Context.current.get_dialect_descriptor("irdl")  # They are defined in its terms.
            dialect.load()


def loaded_dialects() -> list[Any]:
    """The dialects defined in Python that the current context has loaded, by whatever means."""
    from barejax.mlir.dialects.ext import Dialect

    modules = ((x, getattr(x, "_mlir_module", None)) for x in Dialect.__subclasses__())
    return [x for x, module in modules if module and module.context is ir.Context.current]
