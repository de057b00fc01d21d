"""Fits the polynomials of the vector math and the special functions, and writes their modules.

Run `python tools/fit_coefficients.py` after changing an interval or a length below.
"""

import itertools
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mpmath import mp, mpf

PACKAGE = Path(__file__).parents[1] / "src/barejax"
HEADER = '"""Written by tools/fit_coefficients.py: change that script, not this file."""'
PRECISION = {32: 24, 64: 53}
GRID_POINTS = 500
REFITTED = 3  # So many leading coefficients have their rounding made up for by the others.
mp.prec = 200


@dataclass(frozen=True)
class Fit:
    """Minimises the largest `weight(v) * |P(v) - function(v)|` for v from `low` to `high`."""

    formula: str
    function: Callable
    weight: Callable
    low: float
    high: float
    length: int


def odd_fit(name, function, reach, length):
    return Fit(
        f"{name}(r) = r + r^3 P(r^2)",
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        0,
        reach**2,
        length,
    )


def elementary_fits(bits):
    def choose(single, double):
        return single if bits == 32 else double

    def log_ratio(z):
        return 2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z)

    def erfc_argument(t):
        return 3 * (1 + t) / (1 - t)

    def scaled_erfc(t):
        a = erfc_argument(t)
        return (1 + 2 * a) * mp.exp(a * a) * mp.erfc(a)

    quarter_turn = mp.pi / 4 * choose(1.011, 1.001)  # The quotient's rounding widens the range.
    log_reach = (3 - 2 * mp.sqrt(2)) ** 2
    erfc_end = choose(10.25, 27.5)
    return {
        "exp": Fit(
            "exp(r) = 1 + r + r^2 P(r)",
            lambda r: (mp.expm1(r) - r) / r**2,
            lambda r: abs(r**2 / mp.expm1(r)),
            -0.3467,
            0.3467,
            choose(5, 10),
        ),
        "tanh": odd_fit("tanh", mp.tanh, 0.1734, choose(3, 6)),
        "log": Fit(
            "2 atanh(s) = 2 s + s^3 P(s^2)",
            lambda z: (log_ratio(z) - 2) / z,
            lambda z: z / 2,
            0,
            log_reach,
            choose(3, 7),
        ),
        "long_log": Fit(
            "2 atanh(s) = 2 s + 2/3 s^3 + s^5 P(s^2)",
            lambda z: (log_ratio(z) - 2 - 2 * z / 3) / z**2,
            lambda z: z**2 / 2,
            0,
            log_reach,
            choose(3, 7),
        ),
        "sin": odd_fit("sin", mp.sin, quarter_turn, choose(4, 7)),
        "cos": Fit(
            "cos(r) = 1 + r^2 P(r^2)",
            lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
            lambda z: z / mp.cos(mp.sqrt(z)),
            0,
            quarter_turn**2,
            choose(4, 7),
        ),
        "asin": odd_fit("asin", mp.asin, 0.5, choose(5, 12)),
        "atan": odd_fit("atan", mp.atan, 0.5, choose(5, 12)),
        "cbrt": Fit("cbrt(v) = P(v), roughly", mp.cbrt, lambda v: 1 / mp.cbrt(v), 0.35, 2.83, 6),
        "erf": Fit(
            "erf(a) = a + a P(a^2)",
            lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
            lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
            0,
            1,
            choose(7, 12),
        ),
        "erf_tail": Fit(
            "erf(1 + v) = 1 - 2^P(v)",
            lambda v: mp.log(mp.erfc(1 + v), 2),
            lambda v: mp.erfc(1 + v) * mp.ln2,
            0,
            choose(3, 5),
            choose(7, 17),
        ),
        "erfc": Fit(
            "(1 + 2 a) exp(a^2) erfc(a) = 1 + u P(2 u - 1), where u = a / (a + 3)",
            lambda t: (scaled_erfc(t) - 1) / ((1 + t) / 2),
            lambda t: (1 + t) / 2 / scaled_erfc(t),
            -1,
            (erfc_end - 3) / (erfc_end + 3),
            choose(10, 22),
        ),
    }


def special_fits(bits):
    def relative(formula, function, low, high, single, double):
        length = single if bits == 32 else double
        return Fit(formula, function, lambda v: 1 / abs(function(v)), low, high, length)

    def near_i1(z):
        return mp.besseli(1, mp.sqrt(z)) / mp.sqrt(z)

    def far_i1e(t):
        a = 16 / (1 + t)
        return mp.sqrt(a) * mp.exp(-a) * mp.besseli(1, a)

    return {
        "lgamma": relative(
            "lgamma(2 + t) = t P(t)", lambda t: mp.loggamma(2 + t) / t, -0.5, 0.5, 9, 18
        ),
        "digamma": relative("digamma(2 + t) = P(t)", lambda t: mp.psi(0, 2 + t), -0.5, 0.5, 11, 22),
        "i1": relative("I1(a) = a P(a^2)", near_i1, 0, 64, 10, 15),
        "i1e": relative("sqrt(a) exp(-a) I1(a) = P(16 / a - 1)", far_i1e, -1, 1, 6, 23),
    }


def evaluate(coefficients, v):
    total = mpf(0)
    for coefficient in reversed(coefficients):
        total = total * v + coefficient
    return total


def remez(samples, fixed, length):
    """The best polynomial that starts with `fixed`, on (point, value, weight) samples."""
    free = length - len(fixed)
    # Dividing out the fixed powers leaves an ordinary problem, whose error alternates.
    samples = [
        (v, (value - evaluate(fixed, v)) / v ** len(fixed), weight * abs(v) ** len(fixed))
        for v, value, weight in samples
    ]
    reference = [int((i + 0.6) / (free + 1.1) * len(samples)) for i in range(free + 1)]
    for _ in range(40):
        chosen = [samples[i] for i in reference]
        rows = [
            [v**power for power in range(free)] + [(-1) ** i / weight]
            for i, (v, _, weight) in enumerate(chosen)
        ]
        *rest, level = mp.lu_solve(rows, [value for _, value, _ in chosen])
        errors = [weight * (evaluate(rest, v) - value) for v, value, weight in samples]
        if max(map(abs, errors)) < 1.01 * abs(level):
            return fixed + rest
        runs = itertools.groupby(range(len(errors)), key=lambda i: errors[i] > 0)
        reference = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
        while len(reference) > free + 1:
            reference.pop(0 if abs(errors[reference[0]]) < abs(errors[reference[-1]]) else -1)
    raise ArithmeticError("the exchange did not converge")


def solve(fit, precision):
    """Coefficients of `precision` bits, and their worst error in units of 2^-precision."""

    def rounded(numbers):
        with mp.workprec(precision):
            return [+number for number in numbers]

    middle, radius = (mpf(fit.high) + fit.low) / 2, (mpf(fit.high) - fit.low) / 2
    points = [middle - radius * mp.cospi((i + 0.5) / GRID_POINTS) for i in range(GRID_POINTS)]
    samples = [(v, fit.function(v), fit.weight(v)) for v in points]
    coefficients = remez(samples, [], fit.length)
    # Higher powers can only make up for a lower one on one side of zero, and away from it.
    if fit.low == 0 and samples[0][2] < 1e-3:
        for count in range(1, min(REFITTED + 1, fit.length)):
            coefficients = remez(samples, rounded(coefficients[:count]), fit.length)
    coefficients = rounded(coefficients)
    error = max(abs(weight * (evaluate(coefficients, v) - value)) for v, value, weight in samples)
    return [float(number) for number in coefficients], float(error * 2**precision)


def wrapped(text, indent):
    return textwrap.wrap(text, 100, initial_indent=" " * indent, subsequent_indent=" " * indent)


def constant_lines():
    lines = []
    for name, value in (("PI", mp.pi), ("LN2", mp.ln2), ("LN10", mp.ln10)):
        lines.append(f"{name} = Fraction({int(mp.ldexp(value, 192)):#x}, 2**192)")
    with mp.workprec(1400):
        digits = f"{int(mp.ldexp(2 / mp.pi, 1280)):x}"
    lines += ["", "# The hexadecimal digits of 2 / pi.", "TWO_OVER_PI = ("]
    return lines + [f'    "{row}"' for row in textwrap.wrap(digits, 80)] + [")"]


def polynomial_lines(fits):
    lines = [
        "# By name and float width, lowest power first.",
        "POLYNOMIALS: dict[tuple[str, int], tuple[float, ...]] = {",
    ]
    for name, bits in itertools.product(fits(32), PRECISION):
        fit = fits(bits)[name]
        coefficients, error = solve(fit, PRECISION[bits])
        lines.append(f"    # {fit.formula}; error {error:.2g} / 2^{PRECISION[bits]}")
        print(lines[-1].strip("# "))
        lines.append(f'    ("{name}", {bits}): (')
        lines += [*wrapped(" ".join(f"{number!r}," for number in coefficients), 8), "    ),"]
    return [*lines, "}"]


def main():
    elementary = ["from fractions import Fraction", "", "# fmt: off", *constant_lines(), ""]
    modules = {
        "pipeline/vector_math/coefficients.py": elementary + polynomial_lines(elementary_fits),
        "transforms/special_coefficients.py": ["# fmt: off", *polynomial_lines(special_fits)],
    }
    for path, lines in modules.items():
        (PACKAGE / path).write_text("\n".join([HEADER, "", *lines, ""]))


if __name__ == "__main__":
    main()
