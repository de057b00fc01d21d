/* Feeds a recording to the classifier one frame at a time, and says what it hears in each clip. */
#include <stdint.h>

#include "board.h"
#include "recording.h"
#include "spot.h"

/* Kept between calls. The first decision is due when the window is full. */
static spot_state state;
static unsigned char workspace[SPOT_WORKSPACE_SIZE + 1];

static void write_number(int number) {
    char digit[] = {(char)('0' + number % 10), 0};
    if (number > 9) write_number(number / 10);
    board_write(digit);
}

int main(void) {
    int right = 0;
    spot_init(&state);
    for (int clip = 0; clip < CLIPS; clip++) {
        int32_t word = -1;
        for (int k = 0; k < FRAMES; k++) {
            int code = spot_step(&state, recording[clip * FRAMES + k], &word, workspace, sizeof workspace);
            if (code) {
                board_write(spot_error(code));
                return 1;
            }
        }
        /* The window now holds this clip, so a decision has just been due. */
        if (word < 0) return 1;
        right += word == spoken[clip];
        board_write(words[word]);
        board_write(word == spoken[clip] ? "" : "(wrong)");
        board_write(clip % 10 == 9 ? "\n" : " ");
    }
    board_write("Cortex-M4: ");
    write_number(right);
    board_write(" of ");
    write_number(CLIPS);
    board_write(" right\n");
    return 0;
}
