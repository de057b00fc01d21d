"""Operations on a string, enum member, function or type of number that is chosen at run time."""

from collections.abc import Callable
from typing import Any

from barejax.capture.join.arms import EXPRESSION
from barejax.capture.join.branches import cond
from barejax.capture.state import tagging
from barejax.capture.state.values import Choice, Tagged


def has_choice(*values: object) -> bool:
    return any(isinstance(value, Choice) for value in values)


def by_case(operation: Callable[..., object], *operands: Any) -> Any:
    """Traces `operation` once for each option of the first `Choice` among `operands`."""
    position, choice = next(item for item in enumerate(operands) if has_choice(item[1]))
    label = tagging.BY_CASE if isinstance(choice, Tagged) else EXPRESSION

    def starting_at(number: int) -> object:
        def this() -> object:
            return operation(
                *operands[:position], choice.options[number], *operands[position + 1 :]
            )

        if number == len(choice.options) - 1:
            return this()
        return cond(choice.index == number, this, lambda: starting_at(number + 1), label)

    return starting_at(0)
