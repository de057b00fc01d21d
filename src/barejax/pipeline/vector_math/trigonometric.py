"""sin, cos and tan, which write x = n pi/2 + r with r small, and their inverses."""

import functools
import math

from barejax.emit import ops, types
from barejax.emit.number import Number
from barejax.mlir import ir
from barejax.pipeline.bufferize import memrefs
from barejax.pipeline.vector_math.arithmetic import Arithmetic, resize, unless_rare, with_sign
from barejax.pipeline.vector_math.coefficients import PI, TWO_OVER_PI
from barejax.pipeline.vector_math.rounding import sqrt


def _reduction_limit(m: Arithmetic) -> float:
    """Up to here, subtracting n pi/2 in a few parts leaves r accurate."""
    return m.pick(2.0**17, 2.0**40) if m.has_fma else m.pick(6400.0, 2.0**27)


def _reduce_huge(m: Arithmetic, x: Number, shifter: Number) -> list[Number]:
    """Payne and Hanek's reduction of a scalar: r, and `shifter` plus the last two bits of n.

    Only a window of the digits of 2/pi matters: earlier ones add whole turns.
    """
    window = 3 * m.width
    huge = abs(x) > _reduction_limit(m)
    bits = m.bits(huge.where(x, 1))
    # |x| = digits 2^(8 step - origin), so that the window starts on a byte.
    origin = m.bias + m.fraction_bits
    exponent = (bits & m.exponent_mask) >> m.fraction_bits
    digits = ((bits & m.fraction_mask) | (m.fraction_mask + 1)) << (exponent & 7)
    step = resize(exponent >> 3, 32)

    last_step = (2 * m.bias + 1) >> 3
    places = 8 * last_step - origin + window - 2
    content = int(TWO_OVER_PI, 16) >> (4 * len(TWO_OVER_PI) - places)
    length = last_step - (m.bias >> 3) + window // 8
    table = m.library.table(f"two_over_pi.f{m.width}", content.to_bytes(length, "little"))
    turns = _load(table, last_step - step, window) * resize(digits, window)

    # The top two bits count quarter turns. The rest, read as signed, is r / (pi/2).
    n = resize(((turns >> (window - 3)) + 1) >> 1, 32).cast("arith.sitofp", m.dtype)
    fraction = Number((turns << 2).value, m.signed) >> m.width
    fixed = fraction * round(PI / 2 * 2 ** (m.width - 1))
    r = x * 0  # NaN for an infinity.
    for index in (1, 2, 3):
        piece = resize(fixed >> (window - index * m.precision), m.width)
        piece = piece if index == 1 else piece & ((1 << m.precision) - 1)
        r = r + piece.cast("arith.sitofp", m.dtype) * 2.0 ** (1 - index * m.precision)
    sign = with_sign(x.like(1), x)
    return [huge.where(r * sign, x), huge.where(shifter + n * sign, shifter)]


def _load(table: ir.Value, offset: Number, bits: int) -> Number:
    start = ops.value("arith.index_cast", [offset.value], types.index())
    place = memrefs.view(table, start, [], type_ := types.integer(bits))
    word = ops.value("memref.load", [place], type_, alignment=ops.integer_attribute(1))
    return Number(word, offset.dtype)


def _reduce(m: Arithmetic, x: Number, offset: int = 0) -> tuple[Number, Number, Number]:
    """r, its square, and bits of which the lowest two hold n + offset."""
    if m.target.language != "c":
        return _reduce_any(m, x, offset)
    # Scalar code gains from leaving a small angle alone, most of all where floats are software.
    as_it_is = x, x * x, m.bits(x.like(m.shifter + offset))
    r, square, bits = unless_rare(~(abs(x) < 0.78), as_it_is, lambda: _reduce_any(m, x, offset))
    return r, square, bits


def _reduce_any(m: Arithmetic, x: Number, offset: int) -> tuple[Number, Number, Number]:
    shifter = x.like(m.shifter + offset)
    # A huge lane comes back small, with its quadrant in the shifter, and then goes on as usual.
    huge = abs(x) > _reduction_limit(m)
    body, pair = functools.partial(_reduce_huge, m), [x, shifter]
    x, shifter = unless_rare(huge, pair, lambda: m.call_cold("reduce_angle", body, *pair, count=2))
    shifted = m.fma(x, float(2 / PI), shifter)
    n = shifted - shifter
    lengths = [m.precision] * 2 if m.has_fma else [m.precision // 2] * 4
    *parts, last = m.split(PI / 2, *lengths)
    for part in parts:
        x = m.fma(n, -part, x)
    # The last part only matters where the square does not.
    return m.fma(n, -last, x), x * x, m.bits(shifted)


def _sine(m: Arithmetic, x: Number, quarter_turns: int) -> Number:
    r, square, quadrant = _reduce(m, x, quarter_turns)
    # Choosing the coefficients is off the critical path, and saves a second polynomial.
    even = (quadrant & 1) == 0
    pairs = zip(m.coefficients("sin"), m.coefficients("cos"))
    series = m.polynomial([even.where(r.like(sine), cosine) for sine, cosine in pairs], square)
    sign = (quadrant << (m.width - 2)) & m.sign_mask
    first = m.from_bits(m.bits(even.where(r, 1)) ^ sign)
    return m.fma(m.fma(first, square, 0), series, first)  # Adding zero keeps sin(-0) negative.


def sin(m: Arithmetic, x: Number) -> Number:
    return _sine(m, x, 0)


def cos(m: Arithmetic, x: Number) -> Number:
    return _sine(m, x, 1)


def sincos(m: Arithmetic, x: Number) -> list[Number]:
    """Both, from one reduction."""
    r, square, quadrant = _reduce(m, x)
    sine = m.fma(m.fma(r, square, 0), m.polynomial("sin", square), r)
    cosine = m.fma(square, m.polynomial("cos", square), 1)
    even = (quadrant & 1) == 0
    pairs = (even.where(sine, cosine), quadrant), (even.where(cosine, sine), quadrant + 1)
    return [m.from_bits(m.bits(y) ^ ((n << (m.width - 2)) & m.sign_mask)) for y, n in pairs]


def tan(m: Arithmetic, x: Number) -> Number:
    r, square, quadrant = _reduce(m, x)
    # Only the excess of tan(r) over r is a quotient, which keeps its rounding errors small.
    cosine = m.polynomial("cos", square)
    excess = (m.polynomial("sin", square) - cosine) / m.fma(square, cosine, 1)
    tangent = m.fma(r * square, excess, r)
    return ((quadrant & 1) == 0).where(tangent, -1 / tangent)


def _arcsine(m: Arithmetic, x: Number) -> tuple[Number, Number, Number]:
    """Whether |x| > 1/2, and two terms of asin(|x|), or else of acos(|x|) / 2 if it is."""
    a = abs(x)
    outer = a > 0.5
    square = outer.where(m.fma(a, -0.5, 0.5), a * a)
    s = outer.where(sqrt(m, square), a)
    return outer, s, s * square * m.polynomial("asin", square)


def _turn(m: Arithmetic, eighths: Number, factor: Number, large: Number, small: Number) -> Number:
    """eighths pi/4 + factor (large + small), for a factor that is a power of two."""
    high, low = m.split(PI / 4, m.precision - 2)
    return m.fma(factor, large, eighths * high) + m.fma(factor, small, eighths * low)


def asin(m: Arithmetic, x: Number) -> Number:
    outer, s, rest = _arcsine(m, x)
    return with_sign(_turn(m, outer.where(2, x.like(0)), outer.where(-2, x.like(1)), s, rest), x)


def acos(m: Arithmetic, x: Number) -> Number:
    outer, s, rest = _arcsine(m, x)
    sign = with_sign(x.like(1), x)
    eighths = outer.where(m.fma(sign, -2, 2), 2)
    return _turn(m, eighths, outer.where(sign + sign, -sign), s, rest)


def atan2(m: Arithmetic, y: Number, x: Number) -> Number:
    a, b = abs(y), abs(x)
    steep = a > b
    low, high = steep.where(b, a), steep.where(a, b)
    # Near the diagonal, measure from it: atan(q) = pi/4 + atan((q - 1) / (q + 1)).
    diagonal = (low + low > high) | (low == math.inf)
    shrink = (high > 2.0**m.bias / 2).where(0.5, x.like(1))
    near_low, near_high = low * shrink, high * shrink
    q = diagonal.where(near_low - near_high, low) / diagonal.where(near_low + near_high, high)
    q = (a == b).where(0, q)
    square = q * q
    rest = q * square * m.polynomial("atan", square)

    eighths, sign = diagonal.where(1, x.like(0)), x.like(1)
    for mirrored, axis in ((steep, 2), (with_sign(sign, x) < 0, 4)):
        eighths, sign = mirrored.where(axis - eighths, eighths), mirrored.where(-sign, sign)
    return with_sign(_turn(m, eighths, sign, q, rest), y)


def atan(m: Arithmetic, x: Number) -> Number:
    return atan2(m, x, x.like(1))
