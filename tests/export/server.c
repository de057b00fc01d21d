/* Reads, writes and calls on request, for AArch64 Linux with no C library. */
#include <stdint.h>

enum { READ = 63, WRITE = 64, EXIT = 93 };

uintptr_t dispatch(int function, char *slots);

static long system_call(long number, long first, void *second, long third) {
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = first, x2 __asm__("x2") = third;
    register void *x1 __asm__("x1") = second;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
    return x0;
}

static void transfer(long direction, void *data, long size) {
    for (long done = 0, step; done < size; done += step)
        if ((step = system_call(direction, direction == WRITE, (char *)data + done, size - done)) <= 0)
            system_call(EXIT, 0, 0, 0);
}

void serve(void) {
    static _Alignas(64) char memory[8 << 20];
    struct { long kind; char *address; long number; } request;
    uintptr_t answer = (uintptr_t)memory;
    for (transfer(WRITE, &answer, 8);;) {
        transfer(READ, &request, sizeof request);
        if (request.kind == 'c') {
            answer = dispatch((int)request.number, request.address);
            transfer(WRITE, &answer, 8);
        } else {
            transfer(request.kind == 'r' ? WRITE : READ, request.address, request.number);
        }
    }
}
