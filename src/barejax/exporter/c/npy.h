/* NumPy's .npy files, and numbers given as text. */
#ifndef BAREJAX_NPY_H
#define BAREJAX_NPY_H

#include <stdio.h>

#include "scalars.h"

enum { MAX_RANK = 64 };

/* Row-major, in native byte order. `data` comes from malloc. */
struct array {
    int rank;
    int64_t shape[MAX_RANK];
    size_t count;
    void *data;
};

/* These two return NULL, or else what is wrong. A value is converted to `type` if it fits: floats
   are rounded, and nothing else may change. */
const char *npy_parse(const unsigned char *file, size_t length, struct dtype type, struct array *out);
const char *number_parse(const char *text, struct dtype type, struct array *out);

/* Whether the text is a number rather than a path. */
int is_number(const char *text);

/* Sets `count` from the shape. Returns 0 where the array would be too large for any memory. */
int array_count(struct array *array, size_t element_size);

/* The format has no bfloat16, so that is written as float32. */
void npy_write(FILE *file, struct dtype type, const struct array *array);

#endif
