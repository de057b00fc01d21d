/* Start-up for Arm's MPS2 board with a Cortex-M4. Output goes to the debugger, by semihosting. */
#include <stdint.h>

#include "board.h"

#define COPROCESSOR_ACCESS (*(volatile uint32_t *)0xe000ed88)

enum { WRITE_STRING = 0x04, EXIT = 0x18, EXIT_SUCCEEDED = 0x20026, EXIT_FAILED = 0x20023 };

static void semihost(uintptr_t operation, uintptr_t argument) {
    register uintptr_t r0 __asm__("r0") = operation, r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

void board_write(const char *text) { semihost(WRITE_STRING, (uintptr_t)text); }

void reset(void) {
    COPROCESSOR_ACCESS |= 0xf << 20; /* The FPU is off until now. */
    __asm__ volatile("dsb; isb");
    prepare_memory();
    semihost(EXIT, main() ? EXIT_FAILED : EXIT_SUCCEEDED);
}

static void fault(void) { semihost(EXIT, EXIT_FAILED); }

__attribute__((used, section(".start"))) static const void *const vectors[] = {stack_top, reset, fault, fault};
