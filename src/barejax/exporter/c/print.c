/* A print hook that formats as Python does, and writes to the FILE * in `user`, or to stdout. */
#include <float.h>
#include <stdio.h>

#include "scalars.h"

enum { LONGEST = 640, MOST_DIGITS = 100 };

/* A Python format spec: [[fill]align][sign][z][#][0][width][grouping][.precision][type] */
struct spec {
    char fill[5], align, sign, grouping, type;
    int alternate, no_negative_zero, width, precision;
};

static char take(const char **text, const char *choices) {
    return **text && strchr(choices, **text) ? *(*text)++ : 0;
}

static int take_count(const char **text) {
    int count = 0;
    char digit;
    while ((digit = take(text, "0123456789")) != 0)
        if (count < 10000) count = 10 * count + digit - '0';
    return count;
}

static struct spec parse_spec(const char *text) {
    struct spec spec = {"", 0, 0, 0, 0, 0, 0, 0, -1};
    size_t fill = *text != 0;
    while (fill < 4 && (text[fill] & 0xc0) == 0x80) fill++;
    if (fill && text[fill] && strchr("<>=^", text[fill])) {
        memcpy(spec.fill, text, fill);
        text += fill;
    }
    spec.align = take(&text, "<>=^");
    spec.sign = take(&text, "+- ");
    spec.no_negative_zero = take(&text, "z") != 0;
    spec.alternate = take(&text, "#") != 0;
    if (take(&text, "0") && !spec.fill[0]) {
        spec.fill[0] = '0';
        if (!spec.align) spec.align = '=';
    }
    if (!spec.fill[0]) spec.fill[0] = ' ';
    spec.width = take_count(&text);
    spec.grouping = take(&text, ",_");
    if (take(&text, ".")) spec.precision = take_count(&text);
    if (spec.precision > MOST_DIGITS) spec.precision = MOST_DIGITS;
    spec.type = *text;
    return spec;
}

static int reads_back(const char *text, double value, struct dtype type) {
    double read = strtod(text, NULL);
    int fraction_bits = type.kind == 'B' ? 7 : 10;
    if (type.size == 2) return narrow_float(read, fraction_bits) == narrow_float(value, fraction_bits);
#if FLT_MANT_DIG < DBL_MANT_DIG /* Elsewhere the C library may have no strtof. */
    if (type.size == 4) return strtof(text, NULL) == (float)value;
#endif
    return read == value;
}

/* The fewest digits that give the value back, or at most `most`, as Python lays them out. */
static void shortest(char *text, double value, struct dtype type, int most, int point) {
    int digits = most < 0 ? 1 : most + !most, exponent;
    for (;; digits++) {
        sprintf(text, "%.*e", digits - 1, value);
        if (most >= 0 || digits == 17 || reads_back(text, value, type)) break;
    }
    exponent = atoi(strchr(text, 'e') + 1);
    while (digits > 1 && text[digits] == '0') digits--;
    if (exponent < -4 || exponent >= (most < 0 ? 16 : most - 1)) {
        sprintf(text, "%.*e", digits - 1, value);
    } else if (digits > exponent + 1) {
        sprintf(text, "%.*f", digits - exponent - 1, value);
    } else {
        sprintf(text, point ? "%.0f.0" : "%.0f", strtod(text, NULL));
    }
}

/* Writes the magnitude, and returns whether a minus goes before it. */
static int real_digits(char *text, double value, struct dtype type, struct spec spec, int point) {
    char format[] = "%#.*f";
    int negative = value < 0 || (value == 0 && 1 / value < 0);
    int upper = spec.type >= 'A' && spec.type <= 'Z', percent = spec.type == '%';
    if (negative) value = -value;
    if (percent) value *= 100;
    if (value - value != 0) {
        strcpy(text, value != value ? (upper ? "NAN" : "nan") : (upper ? "INF" : "inf"));
    } else if (spec.type && strchr("eEfFgG%n", spec.type)) {
        format[1] = spec.alternate ? '#' : '-';
        format[4] = percent ? 'f' : spec.type == 'n' ? 'g' : spec.type;
        sprintf(text, format, spec.precision < 0 ? 6 : spec.precision, value);
    } else {
        shortest(text, value, type, spec.precision, point);
    }
    if (spec.no_negative_zero && strtod(text, NULL) == 0) negative = 0;
    if (percent) strcat(text, "%");
    return negative;
}

static void integer_digits(char *text, uint64_t value, unsigned base, int upper) {
    size_t length = 1;
    uint64_t rest;
    for (rest = value / base; rest; rest /= base) length++;
    for (text[length] = 0; length; value /= base)
        text[--length] = (upper ? "0123456789ABCDEF" : "0123456789abcdef")[value % base];
}

static void group_digits(char *text, char mark, unsigned base) {
    size_t run = base == 10 ? 3 : 4, at = base == 10 ? strspn(text, "0123456789") : strlen(text);
    while (at > run) {
        at -= run;
        memmove(text + at + 1, text + at, strlen(text + at) + 1);
        text[at] = mark;
    }
}

static void pad(FILE *file, struct spec spec, const char *prefix, const char *text) {
    int gap = spec.width - (int)(strlen(prefix) + strlen(text));
    int before = spec.align == '<' ? 0 : spec.align == '^' ? gap / 2 : gap, k;
    if (spec.align == '=') fputs(prefix, file);
    for (k = 0; k < before; k++) fputs(spec.fill, file);
    if (spec.align != '=') fputs(prefix, file);
    fputs(text, file);
    for (; k < gap; k++) fputs(spec.fill, file);
}

static void print_complex(FILE *file, struct spec spec, struct dtype type, struct scalar x) {
    char real[LONGEST], imaginary[LONGEST], text[2 * LONGEST + 8];
    int negative, falls, bare = spec.type != 0;
    type.size /= 2;
    negative = real_digits(real, x.real, type, spec, 0);
    falls = real_digits(imaginary, x.imaginary, type, spec, 0);
    if (!bare && x.real == 0 && !negative)
        sprintf(text, "%s%sj", falls ? "-" : "", imaginary);
    else
        sprintf(text, bare ? "%s%s%c%sj" : "(%s%s%c%sj)", negative ? "-" : spec.sign == '+' ? "+" : "",
                real, falls ? '-' : '+', imaginary);
    pad(file, spec, "", text);
}

static void print_scalar(FILE *file, const char *format, struct dtype type, const void *data) {
    struct spec spec = parse_spec(format);
    struct scalar x = load_scalar(type, (const unsigned char *)data);
    unsigned base = spec.type == 'b' ? 2 : spec.type == 'o' ? 8 : (spec.type | 32) == 'x' ? 16 : 10;
    char text[LONGEST], prefix[4] = "", *end = prefix;
    if (type.kind == 'c') {
        print_complex(file, spec, type, x);
        return;
    }
    if (type.kind == 'b' && !*format)
        strcpy(text, x.magnitude ? "True" : "False");
    else if (x.is_integer && (!spec.type || strchr("bdnoxX", spec.type)))
        integer_digits(text, x.magnitude, base, spec.type == 'X');
    else
        x.negative = real_digits(text, x.real, type, spec, 1);
    if (spec.grouping) group_digits(text, spec.grouping, base);
    if (x.negative || spec.sign == '+' || spec.sign == ' ') *end++ = x.negative ? '-' : spec.sign;
    if (spec.alternate && base != 10) {
        *end++ = '0';
        *end++ = spec.type;
    }
    pad(file, spec, prefix, text);
}

/* Prints the axes from `axis` on, and returns the end of their data. */
static const char *print_axes(FILE *file, const char *format, struct dtype type, int axis, int rank,
                              const int64_t *shape, const char *data) {
    int64_t i;
    int k;
    if (axis == rank) {
        print_scalar(file, format, type, data);
        return data + type.size;
    }
    fputc('[', file);
    for (i = 0; i < shape[axis]; i++) {
        for (k = axis + 1; i && k < rank; k++) fputc('\n', file);
        if (i) fprintf(file, "%*s", axis + 1 < rank ? axis + 1 : 1, "");
        data = print_axes(file, format, type, axis + 1, rank, shape, data);
    }
    fputc(']', file);
    return data;
}

void barejax_print_stdio(void *user, const char *text, const char *dtype, int rank,
                         const int64_t *shape, const void *data) {
    FILE *file = user ? (FILE *)user : stdout;
    int axis, empty = 0;
    for (axis = 0; axis < rank; axis++) empty |= shape[axis] == 0;
    if (!dtype || empty)
        fputs(dtype ? "[]" : text, file);
    else
        print_axes(file, text, dtype_named(dtype), 0, rank, shape, (const char *)data);
}
