#include "npy.h"

#include <errno.h>

static const char MAGIC[] = "\x93NUMPY";
static const char BAD_HEADER[] = "the .npy header is damaged";
static const char TRUNCATED[] = "the file is truncated";
static const char NO_MEMORY[] = "there is not enough memory";
static const char OUT_OF_RANGE[] = "a value is out of range";

struct header {
    struct dtype type;
    int swapped, fortran;
};

struct cursor {
    const unsigned char *at, *end;
};

static void skip_spaces(struct cursor *c) {
    while (c->at < c->end && *c->at && strchr(" \t\r\n", *c->at)) c->at++;
}

static int accept(struct cursor *c, const char *word) {
    size_t length = strlen(word);
    skip_spaces(c);
    if ((size_t)(c->end - c->at) < length || memcmp(c->at, word, length)) return 0;
    c->at += length;
    return 1;
}

static int read_string(struct cursor *c, char *text, size_t room) {
    unsigned char quote;
    size_t length = 0;
    if (!accept(c, "'") && !accept(c, "\"")) return 0;
    for (quote = c->at[-1]; c->at < c->end && *c->at != quote; c->at++) {
        if (length + 1 == room || !*c->at) return 0;
        text[length++] = (char)*c->at;
    }
    text[length] = 0;
    return c->at < c->end && c->at++;
}

static int read_shape(struct cursor *c, struct array *array) {
    if (!accept(c, "(")) return 0;
    for (array->rank = 0; !accept(c, ")");) {
        const unsigned char *start = c->at;
        int64_t size = 0;
        for (; c->at < c->end && *c->at >= '0' && *c->at <= '9'; c->at++) {
            if (size > (INT64_MAX - 9) / 10) return 0;
            size = 10 * size + (*c->at - '0');
        }
        if (c->at == start || array->rank == MAX_RANK) return 0;
        array->shape[array->rank++] = size;
        accept(c, "L"); /* Python 2 wrote long integers so. */
        if (!accept(c, ",")) return accept(c, ")");
    }
    return 1;
}

static const char *read_dtype(struct cursor *c, struct dtype wanted, struct header *header) {
    static const char NOT_NUMERIC[] = "the file's dtype is not a numeric one";
    char text[32], *at = text, *end;
    size_t size, part;
    if (accept(c, "[")) return NOT_NUMERIC;
    if (!read_string(c, text, sizeof text)) return BAD_HEADER;
    header->swapped = *at == '>';
    if (*at && strchr("<>|=", *at)) at++;
    if (!*at || at[1] < '1' || at[1] > '9') return NOT_NUMERIC;
    size = strtoul(at + 1, &end, 10);
    part = *at == 'c' ? size / 2 : size;
    header->type.kind = *at;
    header->type.size = size;
    if (*end) return NOT_NUMERIC;
    switch (*at) {
    case 'b':
        return size == 1 ? NULL : NOT_NUMERIC;
    case 'i':
    case 'u':
        return size == 1 || size == 2 || size == 4 || size == 8 ? NULL : NOT_NUMERIC;
    case 'f':
    case 'c':
        if (size % 2 == 0 && (part == 4 || part == 8 || part == sizeof(long double))) return NULL;
        return *at == 'f' && size == 2 ? NULL : NOT_NUMERIC;
    case 'V': /* NumPy saves bfloat16 as two raw bytes. */
        header->type.kind = 'B';
        return size == 2 && wanted.kind == 'B' ? NULL : NOT_NUMERIC;
    }
    return NOT_NUMERIC;
}

static const char *read_header(struct cursor c, struct dtype wanted, struct header *header,
                               struct array *array) {
    int seen = 0;
    if (!accept(&c, "{")) return BAD_HEADER;
    while (!accept(&c, "}")) {
        char key[16];
        if (!read_string(&c, key, sizeof key) || !accept(&c, ":")) return BAD_HEADER;
        if (!strcmp(key, "descr")) {
            const char *problem = read_dtype(&c, wanted, header);
            if (problem) return problem;
            seen |= 1;
        } else if (!strcmp(key, "fortran_order")) {
            header->fortran = accept(&c, "True");
            if (!header->fortran && !accept(&c, "False")) return BAD_HEADER;
            seen |= 2;
        } else if (!strcmp(key, "shape") && read_shape(&c, array)) {
            seen |= 4;
        } else {
            return BAD_HEADER;
        }
        if (accept(&c, "}")) break;
        if (!accept(&c, ",")) return BAD_HEADER;
    }
    skip_spaces(&c);
    return seen == 7 && c.at == c.end ? NULL : BAD_HEADER;
}

/* Returns whether the value stayed finite, if it was. */
static int store_real(char kind, size_t size, double value, unsigned char *data) {
    float single = (float)value;
    uint16_t half = size == 2 ? narrow_float(value, kind == 'B' ? 7 : 10) : 0;
    double stored;
    memcpy(data, size == 8 ? (void *)&value : size == 4 ? (void *)&single : (void *)&half, size);
    stored = load_real(kind, size, data);
    return stored - stored == 0 || value - value != 0;
}

static const char *store_scalar(struct dtype type, struct scalar x, unsigned char *data) {
    uint64_t largest;
    if (type.kind != 'c' && x.imaginary != 0) return "a value has an imaginary part";
    if (strchr("fcB", type.kind)) {
        size_t part = type.kind == 'c' ? type.size / 2 : type.size;
        int fits;
        /* By way of a double, a long integer would be rounded twice. */
        if (x.is_integer && part == 4) x.real = (x.negative ? -1 : 1) * (float)x.magnitude;
        fits = store_real(type.kind, part, x.real, data);
        if (type.kind == 'c') fits &= store_real('f', part, x.imaginary, data + part);
        return fits ? NULL : OUT_OF_RANGE;
    }
    if (!x.is_integer) {
        double size = x.real < 0 ? -x.real : x.real;
        if (size >= 0x1p64) return OUT_OF_RANGE;
        if (size != size || (double)(uint64_t)size != size) return "a value is not a whole number";
        x.negative = x.real < 0;
        x.magnitude = (uint64_t)size;
    }
    largest = type.kind == 'b' ? 1 : UINT64_MAX >> (64 - 8 * type.size);
    if (type.kind == 'i') largest = largest / 2 + (uint64_t)x.negative;
    else if (x.negative) largest = 0;
    if (x.magnitude > largest) return OUT_OF_RANGE;
    if (x.negative) x.magnitude = 0 - x.magnitude;
    memcpy(data, &x.magnitude, type.size);
    return NULL;
}

static const char *convert(struct header from, const unsigned char *source, struct dtype type,
                           struct array *array) {
    size_t stride[MAX_RANK], step = from.type.size, at = 0, i, k;
    size_t part = from.type.kind == 'c' ? step / 2 : step;
    int64_t index[MAX_RANK] = {0};
    int axis, same = from.type.kind == type.kind && step == type.size && type.kind != 'b';
    if (same && !from.swapped && !from.fortran) {
        memcpy(array->data, source, array->count * step);
        return NULL;
    }
    for (k = 0; k < (size_t)array->rank; k++) {
        axis = from.fortran ? (int)k : array->rank - 1 - (int)k;
        stride[axis] = step;
        step *= (size_t)array->shape[axis];
    }
    for (i = 0; i < array->count; i++) {
        unsigned char element[2 * sizeof(long double)];
        unsigned char *place = (unsigned char *)array->data + i * type.size;
        const char *problem = NULL;
        for (k = 0; k < from.type.size; k++)
            element[k] = source[at + (from.swapped ? k - k % part + part - 1 - k % part : k)];
        if (same) memcpy(place, element, type.size);
        else problem = store_scalar(type, load_scalar(from.type, element), place);
        if (problem) return problem;
        for (axis = array->rank - 1; axis >= 0; axis--) {
            at += stride[axis];
            if (++index[axis] < array->shape[axis]) break;
            at -= stride[axis] * (size_t)index[axis];
            index[axis] = 0;
        }
    }
    return NULL;
}

int array_count(struct array *array, size_t element_size) {
    uint64_t count = 1, most = PTRDIFF_MAX / element_size;
    int axis, empty = 0;
    for (axis = 0; axis < array->rank; axis++) {
        uint64_t size = (uint64_t)array->shape[axis];
        if (size > most / count) return 0;
        if (size) count *= size;
        else empty = 1;
    }
    array->count = empty ? 0 : (size_t)count;
    return 1;
}

const char *npy_parse(const unsigned char *file, size_t length, struct dtype type, struct array *out) {
    struct header header = {{0, 0}, 0, 0};
    struct cursor text;
    uint32_t header_length = 0;
    size_t start;
    const char *problem;
    out->data = NULL;
    if (memcmp(file, MAGIC, length < 6 ? length : 6)) return "the file is not a .npy file";
    if (length < 12) return TRUNCATED;
    if (file[6] < 1 || file[6] > 3 || file[7]) return "the .npy format version is not 1, 2 or 3";
    start = file[6] == 1 ? 10 : 12;
    memcpy(&header_length, file + 8, start - 8);
    if (header_length > length - start) return TRUNCATED;
    text.at = file + start;
    text.end = text.at + header_length;
    if ((problem = read_header(text, type, &header, out)) != NULL) return problem;
    if (!array_count(out, header.type.size > type.size ? header.type.size : type.size))
        return "the shape is too large";
    if (out->count * header.type.size > length - start - header_length) return TRUNCATED;
    if ((out->data = malloc(out->count * type.size + 1)) == NULL) return NO_MEMORY;
    return convert(header, text.end, type, out);
}

/* Reads a boolean, an integer, a float or a complex number, as Python writes them. */
static int read_number(const char *text, struct scalar *x) {
    const char *digits = text + (*text == '-' || *text == '+');
    char *end;
    int is_true = !strcmp(text, "True") || !strcmp(text, "true");
    memset(x, 0, sizeof *x);
    errno = 0;
    if (is_true || !strcmp(text, "False") || !strcmp(text, "false")) {
        x->is_integer = 1;
        x->real = (double)(x->magnitude = (uint64_t)is_true);
        return 1;
    }
    x->real = strtod(text, &end);
    if (end == text) return 0;
    if (*digits && !digits[strspn(digits, "0123456789")] && !errno) {
        x->magnitude = strtoull(digits, NULL, 10);
        x->is_integer = !errno;
        x->negative = *text == '-';
    } else if (*end == '+' || *end == '-') {
        const char *start = end;
        x->imaginary = strtod(start, &end);
        return end != start && !strcmp(end, "j");
    } else if (!strcmp(end++, "j")) {
        x->imaginary = x->real;
        x->real = 0;
    } else {
        return !end[-1];
    }
    return 1;
}

int is_number(const char *text) {
    struct scalar x;
    return read_number(text, &x);
}

const char *number_parse(const char *text, struct dtype type, struct array *out) {
    struct scalar x;
    out->rank = 0;
    out->count = 1;
    out->data = NULL;
    if (!read_number(text, &x)) return "it is not a number";
    if (errno == ERANGE && (x.real - x.real != 0 || x.imaginary - x.imaginary != 0)) return OUT_OF_RANGE;
    if ((out->data = malloc(type.size)) == NULL) return NO_MEMORY;
    return store_scalar(type, x, (unsigned char *)out->data);
}

void npy_write(FILE *file, struct dtype type, const struct array *array) {
    char header[128 + 22 * MAX_RANK];
    int axis, widened = type.kind == 'B';
    int length = sprintf(header, "{'descr': '%c%c%d', 'fortran_order': False, 'shape': (",
                         type.size == 1 ? '|' : '<', widened ? 'f' : type.kind,
                         widened ? 4 : (int)type.size);
    size_t i;
    for (axis = 0; axis < array->rank; axis++)
        length += sprintf(header + length, "%lld, ", (long long)array->shape[axis]);
    length += sprintf(header + length, "), }");
    length += sprintf(header + length, "%*s\n", 63 - (length + 10) % 64, "");
    fprintf(file, "%s%c%c%c%c%s", MAGIC, 1, 0, length % 256, length / 256, header);
    if (!widened) fwrite(array->data, type.size, array->count, file);
    for (i = 0; widened && i < array->count; i++) {
        uint32_t bits = (uint32_t)((const uint16_t *)array->data)[i] << 16;
        fwrite(&bits, sizeof bits, 1, file);
    }
}
