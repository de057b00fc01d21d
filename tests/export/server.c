/* Reads, writes and calls on request, with no C library: for Linux on AArch64, Arm, RISC-V or x86,
   and for a Cortex-M whose emulator does semihosting. */
#include <stdint.h>

uintptr_t dispatch(int function, char *slots);

#if defined __aarch64__ || defined __riscv
enum { READ = 63, WRITE = 64, EXIT = 93 };
#else
enum { READ = 3, WRITE = 4, EXIT = 1 };
#endif

#if __ARM_ARCH_PROFILE == 'M'
static long semihost(long number, void *arguments) {
    register long r0 __asm__("r0") = number;
    register void *r1 __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

__attribute__((noinline)) void serve(void);

static void reset(void) {
    *(volatile uint32_t *)0xe000ed88 |= 15 << 20; /* Turns on the FPU and Helium. */
    __asm__ volatile("dsb; isb" ::: "memory");
    serve();
}

__attribute__((used, section(".vectors"))) static void *const vectors[] = {(void *)0x20080000, reset};
#endif

static long system_call(long number, long first, void *second, long third) {
#if __ARM_ARCH_PROFILE == 'M'
    static long handles[2];
    long *handle = &handles[first];
    if (number == EXIT) semihost(0x18, (void *)0x20026);
    if (!*handle) *handle = semihost(0x01, (long[]){(long)":tt", 4 * first, 3});
    return third - semihost(number == READ ? 0x06 : 0x05, (long[]){*handle, (long)second, third});
#elif defined __i386__
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(first), "c"(second), "d"(third) : "memory");
    return number;
#elif defined __arm__
    register long r7 __asm__("r7") = number, r0 __asm__("r0") = first, r2 __asm__("r2") = third;
    register void *r1 __asm__("r1") = second;
    __asm__ volatile("svc 0" : "+r"(r0) : "r"(r7), "r"(r1), "r"(r2) : "memory");
    return r0;
#elif defined __riscv
    register long a7 __asm__("a7") = number, a0 __asm__("a0") = first, a2 __asm__("a2") = third;
    register void *a1 __asm__("a1") = second;
    __asm__ volatile("ecall" : "+r"(a0) : "r"(a7), "r"(a1), "r"(a2) : "memory");
    return a0;
#else
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = first, x2 __asm__("x2") = third;
    register void *x1 __asm__("x1") = second;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
    return x0;
#endif
}

static void transfer(long direction, void *data, long size) {
    for (long done = 0, step; done < size; done += step)
        if ((step = system_call(direction, direction == WRITE, (char *)data + done, size - done)) <= 0)
            system_call(EXIT, 0, 0, 0);
}

void serve(void) {
    static _Alignas(64) char memory[8 << 20];
    struct { uint64_t kind, address, number; } request;
    uint64_t answer = (uintptr_t)memory;
    for (transfer(WRITE, &answer, 8);;) {
        transfer(READ, &request, sizeof request);
        if (request.kind == 'c') {
            answer = dispatch((int)request.number, (char *)(uintptr_t)request.address);
            transfer(WRITE, &answer, 8);
        } else {
            transfer(request.kind == 'r' ? WRITE : READ, (char *)(uintptr_t)request.address,
                     (long)request.number);
        }
    }
}
