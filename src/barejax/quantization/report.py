"""What `barejax.quantize` did to each layer, and how much that cost."""

import itertools
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from barejax.autodiff.graph import Op
from barejax.quantization.blocks import is_float, location
from barejax.quantization.epilogues import RESHAPES
from barejax.quantization.layers import Layer
from barejax.quantization.planning import FLOAT_INPUT, FLOAT_OUTPUT
from barejax.quantization.products import Bilinear

_MOST_NAMES = 4


@dataclass(frozen=True)
class LayerReport:
    """An int8 layer, or operations of one line that have stayed float."""

    file: str | None
    line: int | None
    kind: str
    shape: tuple[int, ...]
    dtype: str  # "int8" or "float".
    error: float | None  # What it alone adds, as a share of the root mean square of its result.
    reason: str  # Why it is float, or a remark on an int8 layer.

    @property
    def where(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}" if self.file else ""


@dataclass(frozen=True, repr=False)
class Report:
    """Prints as a table."""

    layers: tuple[LayerReport, ...]
    errors: tuple[float, ...]  # For each leaf of the result, on the samples.
    samples: int
    left_out: tuple[int, ...]  # The numbers of the samples that were outliers.
    weight_bytes: int
    notes: tuple[str, ...]

    @property
    def error(self) -> float:
        return max(self.errors, default=0.0)

    @property
    def left_in_float(self) -> tuple[LayerReport, ...]:
        return tuple(layer for layer in self.layers if layer.dtype == "float")

    def __repr__(self) -> str:
        rows = [("line", "layer", "result", "type", "error", "")]
        for x in self.layers:
            error = "" if x.error is None else f"{x.error:.2%}"
            shape = "x".join(map(str, x.shape)) or "scalar"
            rows.append((x.where, x.kind, shape, x.dtype, error, x.reason))
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        errors = ", ".join(f"{error:.2%}" for error in self.errors)
        lines.append(f"Error of the result on {self.samples} samples: {errors}.")
        lines.append(f"Weights in int8: {self.weight_bytes:,} bytes.")
        return "\n".join([*lines, *self.notes])


def relative(error: float, exact: float) -> float:
    """An error as a share of the exact values, from the sums of their squares."""
    return math.sqrt(error / exact) if exact else math.inf if error else 0.0


def rows(
    steps: Sequence[Op | Layer],
    errors: Mapping[Layer, float],
    reasons: Mapping[Op, str],
    dead: Sequence[Layer],
) -> Iterator[LayerReport]:
    """A row for each layer that computes, and for each line's run of float operations."""
    shown = [x for x in steps if (x in errors if isinstance(x, Layer) else _uses_floats(x))]
    for _, group in itertools.groupby(shown, _group):
        first, *rest = group
        if isinstance(first, Layer):
            remark = "it multiplies two run-time arrays" if isinstance(first, Bilinear) else ""
            remark = "it is 0 on every sample" if first in dead else remark
            yield _row(first.ops, first.kind, errors[first], remark)
        else:
            ops = [x for x in (first, *rest) if isinstance(x, Op)]
            names = list(dict.fromkeys(op.name for op in ops))
            kind = ", ".join(names[:_MOST_NAMES]) + ", ..." * (len(names) > _MOST_NAMES)
            found = [reasons.get(op, FLOAT_OUTPUT) for op in ops]
            yield _row(ops, kind, None, min(found, key=lambda x: x in (FLOAT_INPUT, FLOAT_OUTPUT)))


def _group(step: Op | Layer) -> object:
    return step if isinstance(step, Layer) else str(location(step))


def _uses_floats(op: Op) -> bool:
    if op.name in RESHAPES:
        return False
    kinds = (getattr(getattr(x.array_type, "dtype", None), "kind", "") for x in op.outputs)
    return any(map(is_float, [*op.inputs, *op.outputs])) or "c" in kinds


def _row(ops: Sequence[Op], kind: str, error: float | None, reason: str) -> LayerReport:
    where, last = location(ops[0]), [*ops[-1].outputs, *ops[-1].inputs][0]
    file, line = (where.file, where.line) if where else (None, None)
    dtype = "float" if error is None else "int8"
    return LayerReport(file, line, kind, getattr(last.aval, "shape", ()), dtype, error, reason)
