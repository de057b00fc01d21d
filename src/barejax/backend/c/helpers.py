"""The macros and small functions that generated C defines, each only if it is used."""

from barejax.backend.c.syntax import real, signed_type, unsigned_type
from barejax.backend.scalar.program import ScalarType

_WRAPPING = {"ADD": "+", "SUB": "-", "MUL": "*"}
MACROS = (
    *("MIN", "MAX"),
    *(f"{name}{bits}" for name in _WRAPPING for bits in (32, 64)),
)


class Helpers:
    """Each method returns a name, and notes its definition."""

    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}

    def define(self, name: str, text: str) -> str:
        self.definitions.setdefault(name, text)
        return name

    def function(self, name: str, result: str, parameters: str, *body: str) -> str:
        lines = "".join(f"    {line}\n" for line in body)
        start = f"static inline {result} barejax_{name}({parameters})".replace("* b", "*b")
        return self.define(f"barejax_{name}", f"{start} {{\n{lines}}}")

    def extremum(self, name: str) -> str:
        order = "<" if name == "MIN" else ">"
        return self.define(name, f"#define {name}(a, b) ((a) {order} (b) ? (a) : (b))")

    def wrapping(self, symbol: str, scalar: ScalarType) -> str:
        name = next(key for key, x in _WRAPPING.items() if x == symbol) + str(scalar.bits)
        signed, unsigned = signed_type(scalar).name, unsigned_type(scalar).name
        value = f"(({signed})(({unsigned})(a) {symbol} ({unsigned})(b)))"
        return self.define(name, f"#define {name}(a, b) {value} /* It wraps. */")

    def bits_of(self, scalar: ScalarType) -> str:
        number, bits = signed_type(scalar).name, unsigned_type(scalar).name
        union = f"union {{ {number} number; {bits} bits; }} both;"
        body = union, "both.number = x;", "return both.bits;"
        return self.function(f"bits_of_{number}", bits, f"{number} x", *body)

    def from_bits(self, scalar: ScalarType) -> str:
        number, bits = signed_type(scalar).name, unsigned_type(scalar).name
        union = f"union {{ {number} number; {bits} bits; }} both;"
        body = union, "both.bits = x;", "return both.number;"
        return self.function(f"{number}_from_bits", number, f"{bits} x", *body)

    def copysign(self, scalar: ScalarType) -> str:
        number, bits, mask = signed_type(scalar).name, self.bits_of(scalar), f"INT{scalar.bits}_MAX"
        return self.function(
            f"copysign_f{scalar.bits}",
            number,
            f"{number} x, {number} sign",
            f"const {unsigned_type(scalar).name} rest = {mask};",
            f"return {self.from_bits(scalar)}(({bits}(x) & rest) | ({bits}(sign) & ~rest));",
        )

    def to_integer(self, source: ScalarType, to: ScalarType, is_signed: bool) -> str:
        number = signed_type(source).name
        result = (signed_type if is_signed else unsigned_type)(to).name
        limit = 2.0 ** (to.bits - is_signed)
        # The float next below the least integer that is not itself in range.
        below = (
            -limit - max(1, limit * 2.0 ** (-23 if source.bits == 32 else -52))
            if is_signed
            else -1.0
        )
        low, high = real(below, source).text, real(limit, source).text
        return self.function(
            f"{number}_to_{result.removesuffix('_t')}",
            result,
            f"{number} x",
            "/* A value out of range is never used, but C may not convert it. */",
            f"return x > {low} && x < {high} ? ({result})x : 0;",
        )

    def count_ones(self, scalar: ScalarType) -> str:
        every = (1 << scalar.bits) - 1
        return self.function(
            f"count_ones_{scalar.bits}",
            "int",
            f"{unsigned_type(scalar).name} x",
            f"x -= (x >> 1) & {every // 3:#x}u;",
            f"x = (x & {every // 5:#x}u) + ((x >> 2) & {every // 5:#x}u);",
            f"x = (x + (x >> 4)) & {every // 17:#x}u;",
            f"return (int)((x * {every // 255:#x}u) >> {scalar.bits - 8});",
        )

    def leading_zeros(self, scalar: ScalarType) -> str:
        spread = [f"x |= x >> {1 << k};" for k in range(scalar.bits.bit_length() - 1)]
        last = f"return {scalar.bits} - {self.count_ones(scalar)}(x);"
        parameter = f"{unsigned_type(scalar).name} x"
        return self.function(f"leading_zeros_{scalar.bits}", "int", parameter, *spread, last)

    def read_words(self) -> str:
        body = "return (uint64_t)words[1] << 32 | words[0];"
        return self.function("read_key", "uint64_t", "const uint32_t *words", body)

    def write_words(self) -> str:
        body = "words[0] = (uint32_t)key;", "words[1] = (uint32_t)(key >> 32);"
        return self.function("write_key", "void", "uint32_t *words, uint64_t key", *body)
