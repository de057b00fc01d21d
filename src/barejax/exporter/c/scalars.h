/* One number of any dtype, read from memory in native byte order. */
#ifndef BAREJAX_SCALARS_H
#define BAREJAX_SCALARS_H

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* `kind` is NumPy's letter (b, i, u, f or c), or B for bfloat16. */
struct dtype {
    char kind;
    size_t size;
};

/* Booleans and integers are exact in `magnitude` and `negative`; the others use `real`. */
struct scalar {
    int is_integer, negative;
    uint64_t magnitude;
    double real, imaginary;
};

/* For a name such as "f32", "u8", "c64", "bf16" or "bool". */
static inline struct dtype dtype_named(const char *name) {
    struct dtype type;
    int is_bfloat = name[0] == 'b' && name[1] == 'f';
    type.kind = is_bfloat ? 'B' : name[0];
    type.size = is_bfloat ? 2 : name[0] == 'b' ? 1 : (size_t)atoi(name + 1) / 8;
    return type;
}

static inline double float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline double load_real(char kind, size_t size, const unsigned char *data) {
    uint64_t bits = 0;
    double value;
    if (size > 8) {
        long double wide;
        memcpy(&wide, data, sizeof wide);
        return (double)wide;
    }
    memcpy(&bits, data, size);
    if (size == 8) {
        memcpy(&value, &bits, sizeof value);
        return value;
    }
    if (size == 4 || kind == 'B') return float_from_bits((uint32_t)(size == 4 ? bits : bits << 16));
    value = float_from_bits((uint32_t)(bits & 0x7fff) << 13) * 0x1p112;
    if ((bits & 0x7c00) == 0x7c00) value = float_from_bits(0x7f800000 | (uint32_t)(bits & 0x3ff) << 13);
    return bits & 0x8000 ? -value : value;
}

static inline struct scalar load_scalar(struct dtype type, const unsigned char *data) {
    struct scalar x = {0, 0, 0, 0.0, 0.0};
    if (type.kind == 'c') {
        x.real = load_real('f', type.size / 2, data);
        x.imaginary = load_real('f', type.size / 2, data + type.size / 2);
    } else if (type.kind == 'f' || type.kind == 'B') {
        x.real = load_real(type.kind, type.size, data);
    } else {
        x.is_integer = 1;
        x.negative = type.kind == 'i' && data[type.size - 1] >> 7;
        x.magnitude = x.negative ? UINT64_MAX : 0;
        memcpy(&x.magnitude, data, type.size);
        if (x.negative) x.magnitude = 0 - x.magnitude;
        if (type.kind == 'b') x.magnitude = x.magnitude != 0;
        x.real = x.negative ? -(double)x.magnitude : (double)x.magnitude;
    }
    return x;
}

/* The nearest 16-bit float with that many fraction bits: 10 for f16, and 7 for bf16. */
static inline uint16_t narrow_float(double value, int fraction_bits) {
    const int bias = (1 << (14 - fraction_bits)) - 1;
    const uint64_t infinity = (uint64_t)(2 * bias + 1) << fraction_bits;
    uint64_t bits, significand, rounded;
    int exponent, shift = 52 - fraction_bits;
    memcpy(&bits, &value, sizeof bits);
    if (value != value) return (uint16_t)(infinity | 1u << (fraction_bits - 1));
    significand = (bits & ((UINT64_C(1) << 52) - 1)) | UINT64_C(1) << 52;
    exponent = (int)(bits >> 52 & 0x7ff) - 1023 + bias;
    if (exponent < 1) {
        shift = exponent < -12 ? 60 : shift + 1 - exponent;
        exponent = 1;
    }
    rounded = (significand + (UINT64_C(1) << (shift - 1)) - 1 + (significand >> shift & 1)) >> shift;
    rounded += (uint64_t)(exponent - 1) << fraction_bits;
    return (uint16_t)((bits >> 48 & 0x8000) | (rounded < infinity ? rounded : infinity));
}

#endif
