/* Makes one call on an AVR, and sends its result and the memory through the UART. The test writes
   `image` into the ELF file before each run. */
#include <avr/interrupt.h>
#include <avr/sleep.h>
#include <stdint.h>

uintptr_t dispatch(int function, char *slots);

struct {
    char mark[8];
    uint16_t function, is_text, length;
    char memory[MEMORY];
} image = {"an image", 0, 0, 0, {0}};

static void put(char letter) {
    while (!(UCSR0A & 1 << UDRE0)) {}
    UDR0 = letter;
}

static void send(const char *bytes, uint16_t count) {
    for (uint16_t k = 0; k < count; k++) {
        put('A' + ((uint8_t)bytes[k] >> 4));
        put('A' + (bytes[k] & 15));
        if (k % 64 == 63 || k == count - 1) put('\n');
    }
}

int main(void) {
    const uintptr_t answer = dispatch(image.function, image.memory);
    UCSR0A = 1 << U2X0;
    UCSR0B = 1 << TXEN0;
    send((const char *)&answer, 2);
    if (image.is_text) {
        for (const char *text = (const char *)answer; *text; text++) send(text, 1);
    } else {
        send(image.memory, image.length);
    }
    cli();
    sleep_mode();
    return 0;
}
