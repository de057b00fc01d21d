"""Sees to it that exported code has all of its state as inputs, and none as constants."""

import re
from collections.abc import Iterable

from barejax.core.errors import CompileError, Location
from barejax.core.sources import Resolver, Source
from barejax.jitted.outer.survey import Node, Survey, is_list_of_numbers


def order(source: Source) -> list[str]:
    """Sorts state by its path, so that an edit of the function's body moves no parameter."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", str(source))]


def _is_leaf(node: Node) -> bool:
    is_container = type(node.value) is list and not is_list_of_numbers(node.value)
    return node.is_variable and not is_container and not isinstance(node.value, str | bytes)


def refuse_constants(nodes: Iterable[Node]) -> None:
    """`nodes` are compiled in."""
    for node in nodes:
        if node.is_kept and _is_leaf(node):
            raise CompileError(
                f"{node.source} changes from call to call, and is reached in a way that makes it "
                "a constant of exported code",
                remedy="Keep plain numbers and arrays in attributes of `self`, in globals or in "
                "arguments: not in a class, a default value or a `functools.partial`. Hand them "
                "to a library's function as arguments.",
            )


def refuse_identity_tests(
    survey: Survey, compared: Iterable[tuple[Source, Source]], location: Location | None
) -> None:
    """A field keeps the items of the array that it was last given, and not which one that was."""
    rebound = {x.source for x in survey.nodes if any(link.is_rebound for link in x.links)}
    for pair in compared:
        if not rebound.isdisjoint(pair):
            cause = f"the function asks whether {pair[0]} is {pair[1]}, which C does not keep"
            raise CompileError(cause, location, "Keep a flag that says so.")


def refuse_unseen_changes(survey: Survey, now: Resolver, location: Location | None) -> None:
    """A trace of unconverted code changes Python's own objects, and only once."""
    for node in filter(_is_leaf, survey.nodes):
        is_own = not any(link.in_library for link in node.links)
        if is_own and node.links[0].owner is not None and now(node.source) is not node.value:
            raise CompileError(
                f'the function changes {node.source}, which `capture="trace"` cannot export',
                location,
                "Leave `capture` out, or pass the state as an argument.",
            )
