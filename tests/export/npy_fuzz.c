/* Mutates the .npy files named on the command line, and reads each mutant from a block of its exact
   size, so that a sanitizer sees any read beyond it. Usage: npy_fuzz ROUNDS FILE... */
#include "npy.h"

static const char *const DTYPES[] = {"bool", "i8", "u16", "i32", "i64", "u64", "f16", "bf16", "f32", "f64", "c64", "c128"};
static const char *const WORDS[] = {
    "'", "\"", "(", ")", ",", "}", "{", ":", "[", "L", "-1", "0", "0, ", "1,", "True", "False", "'>f8'",
    "'<c32'", "'>f16'", "'|V2'", "'<i3'", "'|O'", "'<f0'", "'shape': ()", "4294967296, ",
    "9223372036854775807", "2305843009213693952, ", "1e999", "nan", "j", "+",
    "1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,"};
enum { HEADER = 128 }; /* What follows is data, in the files that NumPy writes. */
#define PICK(list) list[below(sizeof list / sizeof *list)]

static size_t below(size_t limit) {
    static uint64_t state = 88172645463325252u;
    state ^= state << 13, state ^= state >> 7, state ^= state << 17;
    return (size_t)(state % limit);
}

static size_t mutate(unsigned char *file, size_t length) {
    size_t at = below(below(2) && length > 80 ? 80 : length + 1), cut = below(4);
    const char *word = PICK(WORDS);
    size_t added = strlen(word);
    switch (below(8)) {
    case 0:
        return at;
    case 1:
    case 2:
    case 3:
        file[at] = (unsigned char)below(256);
        return length;
    }
    if (cut > length - at) cut = length - at;
    memmove(file + at + added, file + at + cut, length - at - cut);
    memcpy(file + at, word, added);
    if (at > 11) file[8] = (unsigned char)(file[8] + added - cut); /* Keeps the header's length right. */
    return length + added - cut;
}

int main(int argc, char **argv) {
    static unsigned char seed[1 << 12], file[1 << 13];
    long accepted = 0, refused = 0;
    FILE *sink = tmpfile();
    for (int k = 2; k < argc; k++) {
        FILE *source = fopen(argv[k], "rb");
        size_t seed_length = fread(seed, 1, sizeof seed, source);
        fclose(source);
        for (long round = atol(argv[1]); round > 0; round--) {
            struct dtype type = dtype_named(PICK(DTYPES));
            struct array array;
            char number[256];
            size_t length = seed_length;
            memcpy(file, seed, length);
            for (size_t at = HEADER; at < length; at++) file[at] ^= below(8) ? 0 : (unsigned char)below(256);
            for (size_t count = below(4); count; count--) length = mutate(file, length);
            unsigned char *exact = memcpy(malloc(length), file, length);
            if (npy_parse(exact, length, type, &array)) {
                refused++;
            } else {
                accepted++;
                rewind(sink);
                if (accepted % 16 == 0) npy_write(sink, type, &array);
            }
            free(array.data);
            free(exact);
            snprintf(number, sizeof number, "%s%s", PICK(WORDS), below(2) ? PICK(WORDS) : "");
            number_parse(number, type, &array);
            free(array.data);
        }
    }
    fclose(sink);
    printf("%ld %ld\n", accepted, refused);
    return 0;
}
