"""Writes docs/numpy.md from the sweep's rows. In `tests/`: `python -m numpy_sweep.page`."""

from pathlib import Path
from statistics import mode

from numpy_sweep.rows import FAMILIES

from barejax.capture.numpy import table
from barejax.capture.overloads.numpy_methods import METHODS

PAGE = Path(__file__).parents[2] / "docs" / "numpy.md"
TITLES = {
    "ufuncs": "ufuncs",
    "elementwise": "other functions of items",
    "creation": "making arrays",
    "shapes": "shapes and views",
    "indices": "indices",
    "reductions": "reductions",
    "statistics": "statistics",
    "sorting": "sorting and sets",
    "products": "products",
    "calculus": "calculus and polynomials",
    "linalg": "`np.linalg`",
    "fft": "`np.fft`",
    "scipy": "SciPy",
    "filters": "SciPy's [filters](#filters)",
    "cosines": "SciPy's [cosine and sine transforms](#cosine-and-sine-transforms)",
}
_KINDS = {"c": "of complex numbers", "biu": "of integers"}

INTRODUCTION = """\
# Coverage of NumPy

<!-- Written by tests/numpy_sweep/page.py. Edit that. -->

The functions below take run-time values, and follow the installed NumPy and SciPy: dtypes, views
and copies, `out=`, `where=` and exceptions. Any other function, and any unsupported keyword,
raises a `barejax.Error` that names it. On constants, every function runs as the library's own.

```python
import numpy as np
import pytest

import barejax


@barejax.jit
def speeds(flow, depth):
    return np.divide(flow, depth, out=np.zeros(len(flow)), where=depth > 0)


assert speeds(np.uint8([200, 7]), np.uint8([8, 0])).tolist() == [25.0, 0.0]
with pytest.raises(np.linalg.LinAlgError):
    barejax.jit(lambda a: np.linalg.inv(a))(np.ones((2, 2)))
```

A sweep compares each with the undecorated call: on bool, narrow and wide integers, both floats
and complex; with NaN, the ends of each range, and empty and strided arrays; on symbolic sizes and
sizes from the data; and with writes to the operands and to the result afterwards. Run it with
`python -m numpy_sweep` in `tests/`.
"""

SIGNALS = """\
## Filters

Coefficients may be constants or run-time values, and every length may be symbolic. Design a filter
on constants, inside the function or outside it. SciPy computes in the common type of the
coefficients, the signal and `zi`, and designs in float64. So for a processor without doubles, make
all three float32, and write the `a` of an FIR filter as `np.float32(1)`.

```python
import numpy as np
from scipy import signal

import barejax

SECTIONS = signal.butter(4, 0.2, output="sos").astype(np.float32)


def smooth(block, state):
    smoothed, state[:] = signal.sosfilt(SECTIONS, block, zi=state)
    return smoothed


block, state = np.zeros(64, np.float32), np.zeros((2, 2), np.float32)
barejax.export(smooth, block, state, name="smooth", out="firmware", target="cortex-m4")
```

The state stays in registers for up to 16 sections, four to a pass over the signal, and for an
`lfilter` of up to order 16. A longer filter, or one of symbolic length, takes a slower loop.
`filtfilt` has only `method="pad"`. It and `lfilter_zi` refuse an `a` that starts with 0.

## Cosine and sine transforms

A fixed length of up to 64 is a product with constant matrices, which for the DCT-II of 40 float32
items take 2,400 bytes. Any other length goes through an FFT. All items are computed, even if only
the first are used. As in SciPy, `orthogonalize` has no effect on complex input.
"""

DIFFERENCES = """\
## Where NumPy leaves the answer open

| topic | what compiled code does |
|---|---|
| rounding | Sums run in another order. `np.linalg` computes float32 matrices in float32. |
| `empty`, and `where=` without `out=` | The items are 0. |
| ties in `argsort`, and the order in `unique_values` | Both sort, and stably. |
| `partition` and `argpartition` | The order on each side may differ from NumPy's. |
| long convolutions in `scipy.signal` | By FFT, whose error is relative to the largest items. |
| the final state of a recursive `lfilter`, for an empty signal | It is `zi`. |
| `overwrite_x` and its kin | The operand keeps its items. |
| a NaN or a float out of range, cast to `int32` or `int64` | 0, or the nearest end of the range. |
| eigenvectors and singular vectors | Their [signs](linalg.md#conventions) may differ. |
| a bad index or count beside an empty array | It may raise where NumPy skips the check. |
| sizes from the data that do not match | `ValueError`, also where NumPy has another type. |
| `scipy.special` | Most formulas are JAX's. `beta` may have only five digits. |
| warnings | There are none. |

## Floating-point errors

Where `np.errstate` or `np.seterr` says `"raise"` as the function is compiled, ufuncs, operators,
casts, `sum` and `mean` raise `FloatingPointError`. Other functions that do arithmetic, such as
`dot` and `std`, are refused there. So are the modes `"call"` and `"log"`.

## Refused

A result whose dtype depends on the values is compiled for real ones, and raises a `barejax.Error`
where the library would give complex ones. So it is for `eig`, `eigvals`, `roots` and `sqrtm`: pass
a complex operand. A write through `diagonal`, `broadcast_to`, `einsum`, `.real`, `.imag` or
`.view(dtype)` is refused. So is one that may or may not reach another array, depending on how NumPy
would lay a result out in memory.

The sweep has these refusals. `k` is an integer known only at run time, `keep` a mask, and the other
letters are arrays.
"""


def swept():
    """For each name that some row compiles, the family of each such row."""
    families = {}
    for family in TITLES:
        for row in FAMILIES[family]:
            for name in row.names if row.refused_kinds != "biufc" else ():
                families.setdefault(name.replace("np.", "numpy.", 1), []).append(family)
    return families


def _family_of(name, families):
    """That of its module in NumPy, or else that in which it has the most rows."""
    module = name.split(".")[1]
    return module if name.startswith("numpy.") and module in TITLES else mode(families)


def _short(name, family):
    return name.partition(".")[2].removeprefix(f"{family}.")


def page():
    found = swept()
    homes = {name: _family_of(name, found[name]) for name in table.ENTRIES if name in found}
    lines = ["| family | names |", "|---|---|"]
    for family, title in TITLES.items():
        names = sorted(_short(name, family) for name, home in homes.items() if home == family)
        lines.append(f"| {title} | {', '.join(f'`{name}`' for name in names)} |")
    methods = sorted([*METHODS, "fill", "item", "tolist"])
    lines.append("| methods of ufuncs | `accumulate`, `at`, `outer`, `reduce`, `reduceat` |")
    lines.append(f"| methods of arrays and scalars | {', '.join(f'`{x}`' for x in methods)} |")
    rows = [row for family in TITLES for row in FAMILIES[family] if row.refused_kinds]
    refused = [f"- `{row.text}`" for row in rows if row.refused_kinds == "biufc"]
    for kinds, words in _KINDS.items():
        own = (row for row in rows if row.refused_kinds == kinds)
        texts = [row.names[0] if row.text.startswith("scipy") else row.text for row in own]
        refused.append(f"- {words}: {', '.join(f'`{text}`' for text in texts)}")
    sections = [INTRODUCTION, "## Accepted\n", "\n".join(lines) + "\n", SIGNALS, DIFFERENCES]
    return "\n".join([*sections, *refused]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
