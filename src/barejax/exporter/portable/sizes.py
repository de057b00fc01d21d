"""The sizes of a call's arrays, as C expressions."""

from collections.abc import Sequence

from barejax.backend.c.helpers import Helpers
from barejax.exporter.formulas import Formula
from barejax.exporter.header import c_type
from barejax.exporter.interface import Array, Axis

# In these, INT64_MIN stands for a size that is out of range. As elsewhere, zero divides as one.
_OPERATIONS = {
    "add": [
        "if (b > 0 ? a > INT64_MAX - b : a < INT64_MIN - b) return INT64_MIN;",
        "return a + b;",
    ],
    "mul": [
        "if (b && (a < 0 ? -a : a) > INT64_MAX / (b < 0 ? -b : b)) return INT64_MIN;",
        "return a * b;",
    ],
    "floordiv": ["return b ? a / b - (a % b != 0 && (a < 0) != (b < 0)) : a;"],
    "mod": ["return b ? a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0) : a;"],
    "max": ["return a > b ? a : b;"],
    "min": ["return a < b ? a : b;"],
}


class SizeWriter:
    """Checked arithmetic gives a negative number where it overflows."""

    def __init__(self, helpers: Helpers) -> None:
        self._helpers = helpers

    def checked(self, name: str, left: object, right: object) -> str:
        body = ["if (a == INT64_MIN || b == INT64_MIN) return INT64_MIN;", *_OPERATIONS[name]]
        function = self._helpers.function(f"size_{name}", "int64_t", "int64_t a, int64_t b", *body)
        return f"{function}({left}, {right})"

    def is_within(self, size: str, most: str) -> str:
        helper = self._helpers.function(
            "size_is_within",
            "bool",
            "int64_t size, int64_t most",
            "return size >= 0 && size <= most;",
        )
        return f"{helper}({size}, {most})"

    def _plain(self, name: str, left: object, right: object) -> str:
        if name == "add":
            return f"({left} + {right})".replace("+ -", "- ")
        return f"{left} * {right}" if name == "mul" else self.checked(name, left, right)

    def axis(self, axis: Axis, is_checked: bool = False) -> str:
        assert axis is not None
        return str(Formula.of(axis).evaluate(str, self.checked if is_checked else self._plain))

    def _factors(self, array: Array, is_checked: bool) -> Sequence[str]:
        if array.has_capacity:
            return [f"{array.name}_capacity"]
        return [self.axis(x, is_checked) for x in array.shape]

    def checked_bytes(self, array: Array) -> str:
        total = str(array.dtype.itemsize)
        for factor in self._factors(array, is_checked=True):
            total = self.checked("mul", total, factor)
        return total

    def bytes(self, array: Array) -> str:
        """A `size_t`, for sizes that have passed the checks."""
        factors = [x if x.isdigit() else f"(size_t)({x})" for x in self._factors(array, False)]
        return " * ".join([f"sizeof({c_type(array)})", *factors, *"2" * (array.dtype.kind == "c")])
