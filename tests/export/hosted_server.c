/* As server.c, for this machine's C compilers. Under AddressSanitizer, guards are poisoned. */
#include <stdint.h>
#include <stdio.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) (void)0
#define ASAN_UNPOISON_MEMORY_REGION(address, size) (void)(size)
#endif

uintptr_t dispatch(int function, char *slots);

static uint64_t memory[1 << 20];

int main(void) {
    struct { uint64_t kind, address, number; } request;
    uint64_t answer = (uintptr_t)memory, top = answer;
    fwrite(&answer, 8, 1, stdout);
    while (!fflush(stdout) && fread(&request, sizeof request, 1, stdin)) {
        char *address = (char *)(uintptr_t)request.address;
        if (request.kind == 'c') {
            answer = dispatch((int)request.number, address);
            ASAN_UNPOISON_MEMORY_REGION(memory, top - (uintptr_t)memory);
            fwrite(&answer, 8, 1, stdout);
        } else if (request.kind == 'p') {
            ASAN_POISON_MEMORY_REGION(address, request.number);
            top = request.address + request.number;
        } else if (request.kind == 'r') {
            fwrite(address, 1, request.number, stdout);
        } else if (fread(address, 1, request.number, stdin) != request.number) {
            return 1;
        }
    }
    return 0;
}
