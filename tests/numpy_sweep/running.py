"""Runs the sweep's calls compiled, and compares each with the same call in plain Python."""

import ast
import functools
import itertools
import linecache
import warnings
from dataclasses import dataclass

import jax
import numpy as np
import scipy.fft
import scipy.fftpack
import scipy.integrate
import scipy.linalg
import scipy.ndimage
import scipy.signal
import scipy.special
import scipy.stats
from numpy_sweep import inputs

import barejax
from barejax.core.errors import InternalError

NAMESPACE = {"np": np, "scipy": scipy}
BATCH = 16
_serials = itertools.count()


@dataclass(frozen=True)
class Setting:
    """One way to compile the calls, and the data that the result is run on."""

    dtypes: tuple
    data: tuple
    prologue: str = ""
    epilogue: str = ""
    options: tuple = ()
    is_promised: bool = False  # A call that NumPy completes may be refused only if its row says so.


_SIZED = "v = v[:count]; w = w[:count]; e = e[:count]; m = m[:count]; n = n[:count]; t = t[:count]"
_VIEWS = "v = v[::-1]; m = m.T.copy().T; t = t[:, ::-1]"
_NUMPYS = "; ".join(f"{name} = np.array({name})" for name in "vwemntsh")
_DOUBLE = ("float64",)
SETTINGS = {
    "values": Setting(inputs.DTYPES, ("usual", "odd", "extreme"), is_promised=True),
    "empty": Setting(("int8", "float64"), ("empty",)),
    "strided": Setting(_DOUBLE, ("strided",)),
    "views": Setting(_DOUBLE, ("usual",), _VIEWS),
    "sizes from the data": Setting(_DOUBLE, ("usual", "one", "none"), _SIZED),
    "symbolic sizes": Setting(_DOUBLE, ("usual", "empty"), options=(("shapes", True),)),
    "32 bits": Setting(
        ("uint8", "int32", "float32"), ("usual",), _NUMPYS, options=(("x64", False),)
    ),
    "source changes": Setting(_DOUBLE, ("usual",), epilogue="source"),
    "result changes": Setting(_DOUBLE, ("usual",), epilogue="result"),
}
SLOW = ("linalg", "scipy")


def is_run(family, name, dtype):
    """Decompositions are slow to compile, and convert all integers alike."""
    if family not in SLOW or name == "empty":
        return True
    return name == "values" and dtype in ("int8", "float32", "float64", "complex128")


_COUNTS = {"usual": 99, "one": 1, "none": 0}
_SYMBOLS = {"v": "a", "w": "a", "e": "b", "m": "c, d", "n": "c, d", "t": "z, c, d"}
_SYMBOLS |= {"s": "q, q", "h": "q, q"}


@dataclass(frozen=True)
class Verdict:
    kind: str  # "equal", "raises alike", "refused" or "wrong".
    row: object
    case: str
    detail: str = ""

    def __str__(self):
        return f"{self.kind}: {self.row.text}  [{self.case}]  {self.detail}"


def _names(row):
    used = {node.id for node in ast.walk(ast.parse(row.text)) if isinstance(node, ast.Name)}
    return [name for name in (*inputs.SHAPES, *inputs.OTHERS) if name in used]


def _lines(row, number, setting):
    *statements, expression = row.text.split("; ")
    arrays = [name for name in _names(row) if inputs.SHAPES.get(name)]
    lines = [*statements, f"r{number} = {expression}"]
    if not setting.epilogue:
        return lines
    lines = [f"{name} = own_{name}.copy()" for name in arrays] + lines
    if setting.epilogue == "source":
        lines += [f"{name}[...] = 1" for name in arrays]
    else:
        lines += [f"overwrite(r{number})"]
    return [*lines, f"r{number} = r{number}, [{', '.join(arrays)}]"]


def overwrite(result):
    if isinstance(result, tuple | list):
        overwrite(result[0])
    elif np.ndim(result):
        result[...] = 1


def program(rows, setting):
    """A function that makes all of these calls, and the names of its parameters."""
    names = list(dict.fromkeys(name for row in rows for name in _names(row)))
    lines = [line for line in setting.prologue.split("; ") if line[:1] in names]
    lines += [f"own_{name} = {name}" for name in names if setting.epilogue]
    lines += [line for number, row in enumerate(rows) for line in _lines(row, number, setting)]
    lines += [f"return [{', '.join(f'r{number}' for number in range(len(rows)))}]"]
    names += ["count"] * ("count" in setting.prologue)
    source = "".join([f"def calls({', '.join(names)}):\n", *(f"    {line}\n" for line in lines)])
    file, space = f"sweep_{next(_serials)}.py", NAMESPACE | {"overwrite": overwrite}
    linecache.cache[file] = len(source), None, source.splitlines(True), file
    exec(compile(source, file, "exec"), space)
    return space["calls"], names


def _arguments(names, dtype, data):
    values = inputs.operands(dtype, "usual" if data in _COUNTS else data)
    return [_COUNTS[data] if name == "count" else values[name] for name in names]


def _outcome(function, arguments):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return function(*arguments)
        except Exception as error:
            return error


def _compiled(rows, setting):
    function, names = program(rows, setting)
    options = dict(setting.options)
    options["shapes"] = tuple(map(_SYMBOLS.get, names)) if "shapes" in options else "static"
    return barejax.jit(function, **options), names


def difference(got, want, row, precision, is_narrow):
    """What is wrong with the result `got`, or None."""
    if isinstance(want, tuple | list):
        if not isinstance(got, type(want)) or len(got) != len(want):
            return f"gives {got!r}, not {want!r}"
        found = (difference(*pair, row, precision, is_narrow) for pair in zip(got, want))
        return next(filter(None, found), None)
    got, want = np.asarray(got), np.asarray(want)
    dtype = jax.dtypes.canonicalize_dtype(want.dtype) if is_narrow else want.dtype
    if (got.dtype, got.shape) != (dtype, want.shape):
        return f"gives {got.dtype}{list(got.shape)}, not {dtype}{list(want.shape)}"
    with np.errstate(all="ignore"):
        is_equal = _agree(got, want.astype(dtype), row, precision)
    if is_equal.all():
        return None
    places = np.flatnonzero(~is_equal)[:6]
    return f"gives {got.ravel()[places]}, not {want.ravel()[places]}, at {places}"


def _agree(got, want, row, precision):
    if want.dtype.kind not in "fc":
        return got == want
    rounding = max(float(np.finfo(want.dtype).eps), precision)
    tolerance = min(rounding * (16 if "exact" in row.marks else 200), 0.01)
    tolerance = (
        max(tolerance, 2e-5 if rounding < 1e-10 else 1e-3) if "rough" in row.marks else tolerance
    )
    is_finite = np.isfinite(want)
    scale = np.abs(want) if "exact" in row.marks else np.abs(want[is_finite]).max(initial=1)
    is_near = np.abs(got.astype(complex) - want) <= tolerance * scale + np.finfo(want.dtype).tiny
    if want.dtype.kind == "c":  # C leaves open which parts are infinite and which are NaN.
        return np.where(is_finite, is_near, ~np.isfinite(got))
    if "exact" in row.marks:
        is_near &= (np.signbit(got) == np.signbit(want)) | ("unsigned" in row.marks)
    return np.where(is_finite, is_near, (got == want) | (np.isnan(got) & np.isnan(want)))


def _judged(row, got, want, setting, dtype, data):
    verdict = functools.partial(Verdict, row=row, case=f"{dtype}, {data}")
    if isinstance(got, barejax.Error) and not isinstance(got, InternalError):
        is_due = setting.is_promised and data == "usual" and not isinstance(want, Exception)
        is_broken = is_due and not row.is_refused(dtype)
        return verdict("wrong" if is_broken else "refused", detail=f"refused: {got.cause[:200]}")
    if isinstance(got, Exception) or isinstance(want, Exception):
        if type(got) is type(want):
            return verdict("raises alike")
        return verdict("wrong", detail=f"gives {got!r:.300}, not {want!r:.200}")
    if setting.is_promised and data == "usual" and row.is_refused(dtype):
        return verdict("wrong", detail="is listed as refused, but compiles")
    is_narrow = ("x64", False) in setting.options
    is_single = is_narrow or dtype == "float32" or "f" in _names(row)
    fault = difference(got, want, row, float(np.finfo("f4").eps) * is_single, is_narrow)
    return verdict("wrong", detail=fault) if fault else verdict("equal")


def _run(rows, wanted, setting, dtype):
    """`wanted` has, for each row and each kind of data, what plain Python does."""
    function, names = _compiled(rows, setting)
    verdicts = []
    for data in dict.fromkeys(data for row in rows for data in wanted[row]):
        got = _outcome(function, _arguments(names, dtype, data))
        if isinstance(got, Exception) and len(rows) > 1:
            halves = rows[: len(rows) // 2], rows[len(rows) // 2 :]
            return [x for half in halves for x in _run(half, wanted, setting, dtype)]
        for number, row in enumerate(rows):
            if data in wanted[row]:
                own = got if isinstance(got, Exception) else got[number]
                verdicts.append(_judged(row, own, wanted[row][data], setting, dtype, data))
    return verdicts


def sweep(rows, setting, dtype):
    """The verdicts on these rows. Calls that raise nothing are compiled together."""
    wanted = {}
    for row in rows:
        function, names = program([row], setting)
        kinds = [data for data in setting.data if row.takes(dtype, data, setting)]
        found = {data: _outcome(function, _arguments(names, dtype, data)) for data in kinds}
        found = {data: x if isinstance(x, Exception) else x[0] for data, x in found.items()}
        # The installed NumPy may be too old or too new to have the function.
        if found and not any(isinstance(x, AttributeError) for x in found.values()):
            wanted[row] = found
    calm = [
        row for row in wanted if not any(isinstance(x, Exception) for x in wanted[row].values())
    ]
    calm = [row for row in calm if not row.is_refused(dtype)]
    batches = [calm[k : k + BATCH] for k in range(0, len(calm), BATCH)]
    batches += [[row] for row in wanted if row not in calm]
    return [verdict for batch in batches for verdict in _run(batch, wanted, setting, dtype)]
