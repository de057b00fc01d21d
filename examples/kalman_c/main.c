/* Follows a point round a circle with the exported filter. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "kalman.h"

enum { N = 600 };

/* Roughly normal, with a standard deviation of one, and the same on every machine. */
static float jitter(void) {
    static uint32_t seed = 1;
    float sum = -6;
    for (int k = 0; k < 12; k++) sum += (float)(seed = 1664525 * seed + 1013904223) / 4294967296.0f;
    return sum;
}

int main(void) {
    static float truth[N][2], seen[N][2], track[N][4];
    const float dt = 0.1f, noise = 0.5f;
    for (int i = 0; i < N; i++) {
        truth[i][0] = 20 * cosf(0.1f * dt * (float)i);
        truth[i][1] = 20 * sinf(0.1f * dt * (float)i);
        for (int k = 0; k < 2; k++) seen[i][k] = truth[i][k] + noise * jitter();
        if (i % 50 == 20) seen[i][0] = NAN;
        if (i % 50 == 40) seen[i][1] += 30;
    }

    size_t size = kalman_workspace_size(N);
    void *workspace = malloc(size);
    int32_t used;
    int code = kalman(N, &seen[0][0], dt, noise, &track[0][0], &used, workspace, size);
    free(workspace);
    if (code) {
        fprintf(stderr, "kalman: %s\n", kalman_error(code));
        return 1;
    }

    float squares = 0;
    for (int i = 0; i < N; i++)
        for (int k = 0; k < 2; k++) squares += powf(track[i][k] - truth[i][k], 2);
    printf("used %d of %d positions\n", (int)used, N);
    printf("error %.3f, from a noise of %.3f\n", sqrtf(squares / (2 * N)), noise);
    printf("speed %.2f, truly 2.00\n", hypotf(track[N - 1][2], track[N - 1][3]));
    return 0;
}
