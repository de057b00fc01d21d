/* Buffers with no slack, for generated calls of exported functions.
 *
 * With "heap" they come from malloc, for Valgrind to watch. With "before" or "after", an unreadable
 * page lies on that side, which also checks the AVX-512 code that Valgrind cannot run. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const char *placement;
static FILE *inputs, *outputs;

static void *empty(size_t size) {
    if (!strcmp(placement, "heap")) return malloc(size);
    size_t page = (size_t)sysconf(_SC_PAGESIZE), room = (size + page - 1) / page * page;
    char *start = mmap(NULL, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || mprotect(start + page, room, PROT_READ | PROT_WRITE)) abort();
    memset(start + page, 0xA5, room);
    return start + page + (strcmp(placement, "after") ? 0 : room - size);
}

static void *input(size_t size) {
    void *data = empty(size);
    if (fread(data, 1, size, inputs) != size) abort();
    return data;
}

/* Valgrind reports any byte here that was never set. */
static void output(const void *data, size_t size) {
    if (fwrite(data, 1, size, outputs) != size || fflush(outputs)) abort();
}

#include "calls.inc"

int main(int count, char **words) {
    if (count != 2) return 2;
    placement = words[1];
    inputs = fopen("inputs.bin", "rb");
    outputs = fopen("outputs.bin", "wb");
    return call_all();
}
