"""`match` on run-time values, in both captures."""

from typing import NamedTuple

import pytest
from against_python import assert_like_python


class Point(NamedTuple):
    x: float
    y: float


def on_classes(a, b):
    match Point(a, b):
        case Point(x=0, y=y):
            return y
        case Point(x, y) if x == y:
            return 5
        case _:
            return -1


def on_mappings(a, b):
    match {"op": a, "value": b}:
        case {"missing": _}:
            return 9
        case {"op": 0, **rest}:
            return rest["value"]
        case {"op": 1, "value": value}:
            return -value
    return 4


def on_stars(a, b):
    match [a, b, b + 1]:
        case [0, *rest]:
            return sum(rest)
        case [first, *_, last] if last > 1:
            return first
    return 7


def on_flags(a, b):
    match a > 0, b > 0:
        case True, True:
            return 1
        case False, _:
            return 2
    return 3


@pytest.mark.parametrize("capture", ["ast", "bytecode"])
@pytest.mark.parametrize("fn", [on_classes, on_mappings, on_stars, on_flags])
def test_patterns(fn, capture):
    assert_like_python(fn, [(0, 1), (1, 1), (2, 0)], capture=capture)
