/* Calls the exported network, which calls the driver in device.c. */
#include <stdio.h>
#include <stdlib.h>

#include "network.h"

int64_t toy_launches(void);

int main(void) {
    float x[3 * 4], y[3 * 2];
    for (int i = 0; i < 3 * 4; i++) x[i] = i / 10.0f;

    size_t size = network_workspace_size(3);
    void *workspace = malloc(size);
    int code = network(3, x, y, workspace, size);
    free(workspace);
    if (code) {
        fprintf(stderr, "%s\n", network_error(code));
        return 1;
    }
    printf("C:");
    for (int i = 0; i < 3 * 2; i++) printf(" %.3f", y[i]);
    printf("\nlaunches: %d\n", (int)toy_launches());
    return 0;
}
