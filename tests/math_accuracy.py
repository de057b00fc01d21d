"""Arguments for each math function, and its error on them against mpmath.

`python tests/math_accuracy.py` prints the table of docs/math.md.
"""

import zlib

import numpy as np
from math_kernels import TARGETS, run
from mpmath import mp, mpf

FLOATS = (np.float32, np.float64)
ALL = (-np.inf, np.inf)

# Each function's reference, its domain, and the points near which it is hard to get right.
UNARY = {
    "exp": (mp.exp, (-800, 800), (0, -87, 88, -100, -708, 709, -740)),
    "exp2": (lambda x: 2**x, (-1100, 1100), (0, -126, 127, -145, -1022, 1023, -1070)),
    "expm1": (mp.expm1, (-800, 800), (0, 0.35, -17, -37, 88, 709)),
    "log": (mp.log, (0, np.inf), (1, 0.7, 1.41)),
    "log2": (lambda x: mp.log(x, 2), (0, np.inf), (1, 0.7, 1.41)),
    "log10": (mp.log10, (0, np.inf), (1, 0.7, 1.41)),
    "log1p": (mp.log1p, (-1, np.inf), (0, -1, -0.3, 0.41)),
    "sin": (mp.sin, ALL, (0, 0.785, 6400, 2**17, 2**27, 2**40)),
    "cos": (mp.cos, ALL, (0, 0.785, 6400, 2**17, 2**27, 2**40)),
    "tan": (mp.tan, ALL, (0, 0.785, 6400, 2**17, 2**27, 2**40)),
    "asin": (mp.asin, (-1, 1), (0, 0.5, 1)),
    "acos": (mp.acos, (-1, 1), (0, 0.5, -0.5, 1, -1)),
    "atan": (mp.atan, ALL, (0, 0.5, 1, 2)),
    "sinh": (mp.sinh, (-800, 800), (0, 0.35, 89, 710)),
    "cosh": (mp.cosh, (-800, 800), (0, 89, 710)),
    "tanh": (mp.tanh, (-1e4, 1e4), (0, 0.17, 4, 9, 18)),
    "asinh": (mp.asinh, ALL, (0, 0.35, 2**23, 2**52)),
    "acosh": (mp.acosh, (1, np.inf), (1, 2**23, 2**52)),
    "atanh": (mp.atanh, (-1, 1), (0, 0.17, 1)),
    "erf": (mp.erf, (-30, 30), (0, 1, 4, 6)),
    "erfc": (mp.erfc, (-30, 30), (0, 1, 4, 9.5, 27)),
    "cbrt": (lambda x: mp.sign(x) * mp.cbrt(abs(x)), ALL, (0, 1)),
    "rsqrt": (lambda x: 1 / mp.sqrt(x), (0, np.inf), (1,)),
}
REFERENCES = {name: entry[0] for name, entry in UNARY.items()}
REFERENCES |= {"atan2": mp.atan2, "powf": mp.power, "fpowi": mp.power}


def any_floats(rng, dtype, count):
    """Uniform over bit patterns, so over exponents; and a share of subnormals."""
    bits = np.frombuffer(
        rng.bytes(count * np.dtype(dtype).itemsize), f"u{np.dtype(dtype).itemsize}"
    )
    shifts = rng.integers(np.finfo(dtype).nexp, np.finfo(dtype).bits, count).astype(bits.dtype)
    x = np.where(rng.random(count) < 0.05, bits >> shifts, bits).view(dtype)
    return np.where(np.isfinite(x), x, dtype(1))


def _near_quarter_turns(rng, dtype, count):
    with mp.workprec(200):
        turns = [float(int(2**size) * mp.pi / 2) for size in rng.uniform(0, 42, count)]
    # The floats that come closest of all to a multiple of pi/2, and the closest small ones.
    single = [16367173 * 2.0**72, 252.89820861816406]
    double = [6381956970095103 * 2.0**797, 45.553093477052]
    return np.array(turns + (single if dtype is np.float32 else double))


def _unary_arguments(name, rng, dtype, count):
    _, (low, high), points = UNARY[name]
    signs = rng.choice([-1, 1], count)
    near = rng.choice(points, count)
    parts = [
        any_floats(rng, dtype, count),
        signs * 2 ** rng.uniform(-12, 10, count),
        near + rng.uniform(-1, 1, count) * np.maximum(1, abs(near) / 64),
        near + signs * 2 ** -rng.uniform(1, np.finfo(dtype).nmant / 2, count) * rng.random(count),
        near + signs * 2 ** -rng.uniform(1, np.finfo(dtype).nmant + 1, count),
    ]
    if name in ("sin", "cos", "tan"):
        parts.append(_near_quarter_turns(rng, dtype, count))
    x = np.concatenate(parts).astype(dtype)
    return [x[(x > low) & (x < high)]]


def _power_arguments(name, rng, dtype, count):
    """Exponents are chosen so that results cover the whole range, and a little more."""
    info = np.finfo(dtype)
    near_one = 1 + rng.choice([-1, 1], count) * 2 ** -rng.uniform(1, info.nmant, count)
    parts = [abs(any_floats(rng, dtype, count)), near_one, rng.uniform(0.5, 2, 3 * count)]
    x = np.concatenate(parts).astype(dtype)
    x = x[(x != 1) & (x != 0)]
    y = rng.uniform(info.minexp - info.nmant - 3, info.maxexp + 3, len(x)) / np.log2(x)
    if name == "powf":
        return [x, y.astype(dtype)]
    return [x * rng.choice([-1, 1], len(x)).astype(dtype), y.astype(np.int64)]


def arguments(name, dtype, count):
    """About 5 * count seeded arguments."""
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    if name in UNARY:
        return _unary_arguments(name, rng, dtype, count)
    if name != "atan2":
        return _power_arguments(name, rng, dtype, count)
    x = any_floats(rng, dtype, 5 * count)
    y = np.concatenate([x[count:] * rng.uniform(-1, 1, 4 * count), any_floats(rng, dtype, count)])
    x, y = np.roll(x, -count), y.astype(dtype)
    swap, keep = rng.random(len(x)) < 0.5, (x != 0) & (y != 0)
    return [np.where(swap, x, y)[keep], np.where(swap, y, x)[keep]]


def exact_values(name, inputs):
    """Each true value as (head + tail) 2^exponent, which no float range limits."""
    rows = []
    with mp.workprec(100):
        for values in zip(*(array.tolist() for array in inputs)):
            mantissa, exponent = mp.frexp(REFERENCES[name](*map(mpf, values)))
            rows.append((float(mantissa), float(mantissa - float(mantissa)), exponent))
    head, tail, exponent = np.array(rows).T
    return head, tail, exponent.astype(np.int64)


def errors(result, exact):
    """In units in the last place of the true value. Infinity counts as the float after the last."""
    info = np.finfo(result.dtype)
    head, tail, exponent = exact
    unit = np.maximum(np.where(head == 0, info.minexp, exponent), info.minexp + 1) - info.nmant - 1
    with np.errstate(over="ignore", under="ignore"):
        got = np.ldexp(result.astype(np.float64), -unit)
        got = np.where(
            np.isinf(result), np.copysign(np.ldexp(1.0, info.maxexp - unit), result), got
        )
        error = abs(got - np.ldexp(head, exponent - unit) - np.ldexp(tail, exponent - unit))
    overflowed = (exponent > info.maxexp) & (result == np.copysign(np.inf, head))
    return np.where(overflowed, 0, np.where(np.isnan(error), np.inf, error))


def worst_errors(name, dtype, count):
    """For each kind of target, the largest error and its arguments."""
    inputs = arguments(name, dtype, count)
    exact = exact_values(name, inputs)
    worst = {}
    for label, target in TARGETS.items():
        error = errors(run(name, *inputs, target=target), exact)
        worst[label] = error.max(), [array[error.argmax()] for array in inputs]
    return worst


if __name__ == "__main__":
    print("| function | f32, fused | f32, unfused | f64, fused | f64, unfused |")
    print("|---|--:|--:|--:|--:|")
    for name in REFERENCES:
        cells = []
        for dtype in FLOATS:
            worst = {key: error for key, (error, _) in worst_errors(name, dtype, 8000).items()}
            cells += [worst["host"], max(worst["plain"], worst["bare"])]
        print(f"| `{name}` |", " | ".join(f"{cell:.1f}" for cell in cells), "|", flush=True)
