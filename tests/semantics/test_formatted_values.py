"""The text of a number that has become a run-time value is Python's, or is refused."""

import collections
import dataclasses
import json
import logging
import operator
import re
import string
import types

import numpy as np
import pytest
from against_python import assert_as_undecorated

import barejax

SQUARES = {f"k{k}": k * k for k in range(13)}
FIELDS = types.SimpleNamespace(**SQUARES)


@dataclasses.dataclass
class Point:
    x: int


class Named:
    def __init__(self, number):
        self.number = number

    def __repr__(self):
        return f"<{self.number}>"


USES = {
    "item": lambda i: f"{i:04b}"[2] == "1",
    "slice": lambda i: int(f"{i:04b}"[::-1], 2),
    "digits": lambda i: sum(int(digit) for digit in str(i)),
    "bin": lambda i: bin(i).count("1"),
    "hex": lambda i: len(hex(7 * i)),
    "ascii": lambda i: len(f"{i!a}"),
    "percent": lambda i: len("%*d" % (i, 1)) + len("%5s" % f"{i}"),  # noqa: UP031
    "percent of an object": lambda i: len("%s" % Named(i)),  # noqa: UP031
    "format": lambda i: len("{0.real:{1}}".format(i, 1)),
    "format_map": lambda i: len("{a}".format_map({"a": i})),
    "as a format": lambda i: len(f"{1.5:.{i}f}"),
    "key": lambda i: SQUARES[f"k{i}"],
    "in a key": lambda i: ("a", str(i)) in {("a", "1")},
    "needle": lambda i: str(i) in "0123",
    "haystack": lambda i: "1" in str(i),
    "in a list": lambda i: [str(i)] == ["3"],
    "set": lambda i: len({str(i), "3"}),
    "getattr": lambda i: getattr(FIELDS, f"k{i}"),
    "keyword": lambda i: bool(re.match(pattern=r"1\d", string=str(i))),
    "nested argument": lambda i: len(json.dumps({"a": str(i)})),
    "float": lambda i: float(f"{i / 7:.1f}"),
    "method's argument": lambda i: "1x".startswith((str(i), "z")),
    "strip": lambda i: len(f"{i:4d}".strip()),
    "join": lambda i: len(",".join(map(str, (i, i)))),
    "concat": lambda i: len(operator.concat("a", str(i))),
    "repr of it": lambda i: len(repr(str(i))),
    "deque": lambda i: len(str(collections.deque([i]))),
    "exception": lambda i: len(str(ValueError(i))),
    "special method": lambda i: len(i.__repr__()),
    "generated method": lambda i: len(Point(i).__repr__()),
    "unconverted": lambda i: len(string.Template("$a").substitute(a=i)),
    "array": lambda i: np.array(list(f"{i:04b}"), int).sum(),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_loop_that_looks_into_its_counters_text_is_left_to_python(use):
    def weighted(x):
        total = 0.0
        for i in range(8, 13):
            total += x[i] * use(i) + use(i - 8)
        return total

    assert_as_undecorated(weighted, [(np.arange(13.0),)])


@pytest.mark.parametrize("name", ["item", "digits", "key", "unconverted"])
def test_a_size_whose_text_is_looked_into_stays_static(name):
    def scaled(x):
        return x.sum() * USES[name](len(x))

    assert_as_undecorated(scaled, [(np.ones(n),) for n in (8, 9, 10, 11)])


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_the_text_of_an_argument_is_refused(use):
    with pytest.raises(barejax.Error) as caught:
        barejax.jit(use)(3)
    assert caught.value.location.file == __file__


def test_strings_that_leave_a_loop():
    def labelled(x):
        names, joined = {}, ""
        for i in range(3):
            x = x + 1
            names[f"x{i}"], last = x, f"s{i}"
            joined += str(i)
        return names, last, joined

    assert_as_undecorated(labelled, [(1.0,)])


def test_strings_that_are_only_joined_are_shown_when_the_code_runs():
    def report(i, v, a):
        print([f"{x:.2f}" for x in a], ", ".join(f"{x:.1f}" for x in a), bin(i), hex(i), oct(i))
        print("%5d|%-5d|%05d|% d|%#o|%e|%-9g|%5s|%r|%%" % (i, i, i, i, i, v, v, i, v))  # noqa: UP031
        print("{0!r:>4} {x[1]} {1:{2}}".format(i, v, 6, x=a), "%(a)d" % {"a": v})  # noqa: UP031
        print(f"{i} {v} ".strip() + "!" * 2, (f"{i}" * 2), collections.deque([i]), f"{i=} {v!a}")

    calls = [(12, 2.5, np.array([1.5, -2.25])), (-3, 0.1, np.array([1e10, 3]))]
    assert assert_as_undecorated(report, calls).cache_info().compiles == 1


def test_a_long_loop_that_prints_stays_a_loop():
    def count(x):
        for i in range(50_000):
            x += 1
            if i % 20_000 == 0:
                line = f"{i}: " + str(x) + " "
                print(line.rstrip(), hex(i))
        return x

    assert_as_undecorated(count, [(0.5,)])


def test_a_log_shows_run_time_values(caplog):
    def chatter(n):
        for i in range(n):
            logging.warning(f"step {i} of {n / 2:.1f}")

    barejax.jit(chatter)(2)
    assert caplog.messages == ["step 0 of 1.0", "step 1 of 1.0"]
