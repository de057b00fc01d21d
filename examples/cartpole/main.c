/* Ten seconds of closed-loop control, with a shove halfway. The pole is simulated on the chip. */
#include "boards/board.h"
#include "physics.h"
#include "policy.h"

enum { STEPS = 500, SHOVE_AT = 250, TRACK = 41 };

/* Enough for either function, and not empty even if neither needs any. */
static unsigned char workspace[POLICY_WORKSPACE_SIZE + PHYSICS_WORKSPACE_SIZE + 1];

static void write_number(const char *label, float value) {
    char text[] = " 0.000";
    int thousandths = (int)(1000 * (value < 0 ? -value : value) + 0.5f);
    if (value < 0) text[0] = '-';
    for (int k = 5; k > 0; k--) {
        if (k == 2) continue;
        text[k] += thousandths % 10;
        thousandths /= 10;
    }
    board_write(label);
    board_write(text);
}

static void draw(int step, const float *state) {
    char track[] = "  .........................................\n";
    track[2 + (int)(TRACK / 2 + 0.5f + 8 * state[0])] = state[2] > 0.03f ? '/' : state[2] < -0.03f ? '\\' : '|';
    write_number("time", 0.02f * (float)step);
    write_number("  position ", state[0]);
    write_number("  angle ", state[2]);
    board_write(track);
}

static int fail(const char *why) {
    board_write(why);
    board_write("\n");
    return 1;
}

int main(void) {
    float state[4] = {-1.0f, 0.0f, 0.2f, 0.0f}, next[4], force;
    for (int step = 0; step < STEPS; step++) {
        int code;
        if (state[0] * state[0] > 2.4f * 2.4f || state[2] * state[2] > 1) return fail("the pole fell");
        if (step % 20 == 0) draw(step, state);
        if (step == SHOVE_AT) state[3] += 1.0f;
        if ((code = policy(state, &force, workspace, sizeof workspace))) return fail(policy_error(code));
        if ((code = physics(state, force, next, workspace, sizeof workspace))) return fail(physics_error(code));
        for (int k = 0; k < 4; k++) state[k] = next[k];
    }
    board_write("balanced\n");
    return 0;
}
