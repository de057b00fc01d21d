/* The command line of an exported executable. */
#include <errno.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <time.h>

#include "program.h"

#ifdef _WIN32
#include <direct.h>
#define mkdir(path, mode) _mkdir(path)
#endif

enum { FAILED = 1, BAD_INPUT = 2, SPARE_WORDS = 4, SHAPE_TEXT = 22 * MAX_RANK + 3 };

/* A call that runs out of room is repeated, and must not print again what it has printed. */
static uint64_t pieces_printed, pieces_seen;

static void fail(int status, const char *format, ...) {
    va_list values;
    fflush(stdout);
    fprintf(stderr, "%s: ", barejax_name);
    va_start(values, format);
    vfprintf(stderr, format, values);
    va_end(values);
    fputc('\n', stderr);
    exit(status);
}

static void *resize(void *memory, size_t bytes) {
    if (bytes > PTRDIFF_MAX || (memory = realloc(memory, bytes + 1)) == NULL)
        fail(FAILED, "there is not enough memory");
    return memory;
}

static size_t element_size(int parameter) {
    return dtype_named(barejax_parameters[parameter].dtype).size;
}

static int count_streams(void) {
    int k, count = 0;
    for (k = 0; k < barejax_inputs; k++) count += barejax_parameters[k].seed != NULL;
    return count;
}

static void usage(FILE *file) {
    int k;
    fprintf(file, "usage: %s", barejax_name);
    for (k = 0; k < barejax_inputs; k++)
        fprintf(file, barejax_parameters[k].seed ? " [%s]" : " %s", barejax_parameters[k].name);
    fputs(count_streams() ? " [--seed N] [-o DIR]\n" : " [-o DIR]\n", file);
}

static void help(void) {
    int k, width = 8;
    for (k = 0; k < barejax_inputs; k++)
        width = (int)size_max(width, (int64_t)strlen(barejax_parameters[k].name));
    usage(stdout);
    for (k = 0; barejax_parameters[k].name; k++) {
        const struct parameter *p = &barejax_parameters[k];
        if (k == barejax_inputs) puts("\nresults:");
        else if (k == 0) puts("\narguments, each a .npy file or a number:");
        printf("  %-*s  %s", width, p->name, p->type);
        if (k < barejax_inputs && p->is_written) printf(", which -o writes to DIR/%s.updated.npy", p->name);
        putchar('\n');
    }
    printf("\noptions:\n  %-*s  write DIR/out0.npy, ... instead of printing the results\n", width, "-o DIR");
    if (count_streams())
        printf("  %-*s  seed the states of random numbers, which are otherwise fresh unless all are given\n",
               width, "--seed N");
    printf("  %-*s  show this text\n", width, "--help");
}

static const char *shape_text(const struct array *array, char *text) {
    int axis, length = sprintf(text, "(");
    for (axis = 0; axis < array->rank; axis++)
        length += sprintf(text + length, axis ? ", %lld" : "%lld", (long long)array->shape[axis]);
    strcpy(text + length, array->rank == 1 ? ",)" : ")");
    return text;
}

/* Reads to the end, so that a pipe serves as well as a file. */
static const char *read_file(const char *path, struct dtype type, struct array *array) {
    FILE *file = fopen(path, "rb");
    unsigned char *bytes = NULL;
    size_t length = 0, room = 0;
    const char *problem;
    if (!file) return strerror(errno);
    while (length == room && (!length || bytes[0] == 0x93)) {
        bytes = resize(bytes, room = 2 * room + 65536);
        length += fread(bytes + length, 1, room - length, file);
    }
    problem = ferror(file) ? strerror(errno) : npy_parse(bytes, length, type, array);
    fclose(file);
    free(bytes);
    return problem;
}

static void read_argument(const struct parameter *p, const char *text, struct array *array) {
    struct dtype type = dtype_named(p->dtype);
    struct stat status;
    char shape[SHAPE_TEXT];
    const char *problem;
    if (is_number(text))
        problem = number_parse(text, type, array);
    else if (!p->rank && stat(text, &status) && errno == ENOENT)
        problem = "it is neither a number nor a file";
    else
        problem = read_file(text, type, array);
    if (problem) fail(BAD_INPUT, "argument %s (%s): cannot use '%s': %s", p->name, p->type, text, problem);
    if (array->rank != p->rank)
        fail(BAD_INPUT, "argument %s (%s): '%s' has the wrong shape, %s", p->name, p->type, text,
             shape_text(array, shape));
}

static uint64_t fresh_seed(void) {
    uint64_t seed = 0;
    FILE *file = fopen("/dev/urandom", "rb");
    if (!file || fread(&seed, sizeof seed, 1, file) != 1) seed = (uint64_t)time(NULL) ^ (uintptr_t)&seed;
    if (file) fclose(file);
    return seed;
}

static uint64_t parse_seed(const char *text) {
    char *end;
    uint64_t seed = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end || seed > UINT32_MAX)
        fail(BAD_INPUT, "--seed needs a whole number from 0 to 4294967295, not '%s'", text);
    return seed;
}

/* Each stream gets the seed after that of the one before, so that no two are alike. */
static void seed_streams(struct array *arrays, const char *text) {
    uint64_t seed = text ? parse_seed(text) : fresh_seed();
    int k;
    for (k = 0; k < barejax_inputs; k++) {
        if (!barejax_parameters[k].seed) continue;
        arrays[k].rank = 1;
        barejax_shape(k, NULL, arrays[k].shape);
        arrays[k].count = (size_t)arrays[k].shape[0];
        arrays[k].data = resize(NULL, arrays[k].count * sizeof(uint32_t));
        barejax_parameters[k].seed(arrays[k].data, seed);
        seed += arrays[k].count > SPARE_WORDS;
    }
}

/* Moves the texts apart, to leave out the states of random numbers. Gives their new number. */
static int skip_streams(char **texts, int given) {
    int k;
    for (k = 0; k < barejax_inputs && k <= given; k++)
        if (barejax_parameters[k].seed) {
            memmove(texts + k + 1, texts + k, (size_t)(given++ - k) * sizeof *texts);
            texts[k] = NULL;
        }
    return given;
}

static void check_shapes(const struct array *arrays, const int64_t *sizes, char **texts) {
    char given[SHAPE_TEXT], wanted[SHAPE_TEXT];
    int k;
    for (k = 0; barejax_symbols[k].name; k++) {
        const struct symbol *s = &barejax_symbols[k];
        const struct parameter *p = &barejax_parameters[s->input];
        if (sizes[k] < s->minimum)
            fail(BAD_INPUT, "argument %s (%s): '%s' has the wrong shape, %s: %s must be at least %lld",
                 p->name, p->type, texts[s->input], shape_text(&arrays[s->input], given), s->name,
                 (long long)s->minimum);
    }
    for (k = 0; k < barejax_inputs; k++) {
        const struct parameter *p = &barejax_parameters[k];
        struct array expected = arrays[k];
        barejax_shape(k, sizes, expected.shape);
        if (memcmp(expected.shape, arrays[k].shape, (size_t)p->rank * sizeof(int64_t)))
            fail(BAD_INPUT, "argument %s (%s): '%s' has the wrong shape, %s instead of %s", p->name,
                 p->type, texts[k], shape_text(&arrays[k], given), shape_text(&expected, wanted));
    }
}

static void print_once(void *user, const char *text, const char *dtype, int rank, const int64_t *shape,
                       const void *data) {
    if (++pieces_seen <= pieces_printed) return;
    pieces_printed++;
    barejax_print_stdio(user, text, dtype, rank, shape, data);
}

/* Gives a result the room that its shape needs, if that is more than it has. */
static int make_room(int parameter, struct array *array) {
    size_t had = array->count;
    if (!array_count(array, element_size(parameter))) fail(FAILED, "a result is too large");
    if (array->data && array->count <= had) {
        array->count = had;
        return 0;
    }
    array->data = resize(array->data, array->count * element_size(parameter));
    return 1;
}

static void run(const int64_t *sizes, struct array *arrays) {
    size_t bytes = barejax_workspace_size(sizes), capacity = 1 << 16;
    int k, code, again;
    if (bytes == SIZE_MAX) fail(BAD_INPUT, "the arguments' sizes are too large");
    for (k = 0; k < barejax_inputs; k++)
        if (arrays[k].count > capacity) capacity = arrays[k].count;
    for (; barejax_parameters[k].name; k++) {
        arrays[k].rank = barejax_parameters[k].rank;
        barejax_shape(k, sizes, arrays[k].shape);
        if (barejax_parameters[k].has_capacity)
            arrays[k].data = resize(NULL, (arrays[k].count = capacity) * element_size(k));
        else
            make_room(k, &arrays[k]);
    }
    do {
        void *workspace = resize(NULL, bytes);
        pieces_seen = 0;
        code = barejax_call(sizes, arrays, workspace, bytes, print_once);
        free(workspace);
        again = code == barejax_out_of_memory && barejax_grows;
        if (again) bytes = bytes > SIZE_MAX / 4 ? SIZE_MAX : 4 * bytes;
        for (k = barejax_inputs; code == barejax_no_room && barejax_parameters[k].name; k++)
            again |= make_room(k, &arrays[k]);
    } while (again);
    if (code) fail(FAILED, "%s", barejax_error(code));
    for (k = barejax_inputs; barejax_parameters[k].name; k++) array_count(&arrays[k], element_size(k));
}

static void save(const char *folder, const struct parameter *p, const char *suffix,
                 const struct array *array) {
    char *path = resize(NULL, strlen(folder) + strlen(p->name) + strlen(suffix) + 2), *slash = path;
    FILE *file;
    int failed;
    sprintf(path, "%s/%s%s", folder, p->name, suffix);
    while ((slash = strchr(slash + 1, '/')) != NULL) {
        *slash = 0;
        mkdir(path, 0777); /* If this fails for a reason that matters, so does fopen. */
        *slash = '/';
    }
    if ((file = fopen(path, "wb")) != NULL) npy_write(file, dtype_named(p->dtype), array);
    failed = !file || ferror(file);
    if (failed || fclose(file)) fail(FAILED, "cannot write %s: %s", path, strerror(errno));
    free(path);
}

int main(int argc, char **argv) {
    const char *folder = NULL, *seed = NULL;
    char **texts = resize(NULL, (size_t)(argc + barejax_inputs) * sizeof(char *));
    struct array *arrays;
    int64_t *sizes;
    int k, given = 0, options = 1, seeds;
    for (k = 1; k < argc; k++) {
        if (!options || argv[k][0] != '-' || !(argv[k][1] == '-' || strchr("ho", argv[k][1]))) {
            texts[given++] = argv[k];
        } else if (!strcmp(argv[k], "--")) {
            options = 0;
        } else if (!strcmp(argv[k], "-h") || !strcmp(argv[k], "--help")) {
            help();
            return 0;
        } else if (!strcmp(argv[k], "--seed") && count_streams()) {
            seed = ++k < argc ? argv[k] : "";
        } else if (strcmp(argv[k], "-o")) {
            fail(BAD_INPUT, "there is no option %s; try --help", argv[k]);
        } else if (++k == argc || !*(folder = argv[k])) {
            fail(BAD_INPUT, "-o needs a folder");
        }
    }
    seeds = count_streams() && (seed || given <= barejax_inputs - count_streams());
    if (seeds) given = skip_streams(texts, given);
    if (given != barejax_inputs) usage(stderr);
    if (given > barejax_inputs) fail(BAD_INPUT, "'%s' is one argument too many", texts[barejax_inputs]);
    if (given < barejax_inputs)
        fail(BAD_INPUT, "argument %s (%s) is missing", barejax_parameters[given].name,
             barejax_parameters[given].type);

    for (k = 0; barejax_symbols[k].name;) k++;
    sizes = resize(NULL, (size_t)k * sizeof *sizes);
    for (k = 0; barejax_parameters[k].name;) k++;
    arrays = memset(resize(NULL, (size_t)k * sizeof *arrays), 0, (size_t)k * sizeof *arrays);
    for (k = 0; k < given; k++)
        if (texts[k]) read_argument(&barejax_parameters[k], texts[k], &arrays[k]);
    if (seeds) seed_streams(arrays, seed);
    barejax_solve(arrays, sizes);
    check_shapes(arrays, sizes, texts);
    run(sizes, arrays);
    for (k = barejax_inputs; barejax_parameters[k].name; k++) {
        const struct parameter *p = &barejax_parameters[k];
        if (folder) {
            save(folder, p, ".npy", &arrays[k]);
        } else {
            barejax_print_stdio(NULL, "", p->dtype, p->rank, arrays[k].shape, arrays[k].data);
            putchar('\n');
        }
    }
    for (k = 0; folder && k < barejax_inputs; k++)
        if (barejax_parameters[k].is_written) save(folder, &barejax_parameters[k], ".updated.npy", &arrays[k]);
    if (fflush(stdout) || ferror(stdout)) fail(FAILED, "cannot write the output: %s", strerror(errno));
    return 0;
}
