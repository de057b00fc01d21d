/* Start-up for QEMU's `virt` board. Output goes to its serial port. */
#include <stdint.h>

#include "board.h"

#define SERIAL_DATA (*(volatile uint8_t *)0x10000000)
#define POWER (*(volatile uint32_t *)0x100000)

enum { OFF_SUCCEEDED = 0x5555, OFF_FAILED = 0x13333 };

void board_write(const char *text) {
    while (*text) SERIAL_DATA = (uint8_t)*text++;
}

__attribute__((used)) static void start(void) {
    prepare_memory();
    POWER = main() ? OFF_FAILED : OFF_SUCCEEDED;
    for (;;) {}
}

__attribute__((naked, section(".start"))) void reset(void) { __asm__("la sp, stack_top; j start"); }
