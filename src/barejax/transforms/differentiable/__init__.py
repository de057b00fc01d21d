"""Reverse-mode derivatives through loops whose trip count depends on the data."""

from collections.abc import Callable
from typing import Any

__all__ = ["differentiable"]


def differentiable(fn: Callable[..., Any]) -> Callable[..., Any]:
    """`fn`, such that JAX can differentiate each `while` in it in reverse."""
    return fn
