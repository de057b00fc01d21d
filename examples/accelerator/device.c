/* The driver of a toy accelerator, which can do one thing: multiply matrices. */
#include <stdint.h>

static int64_t launches;

/* c += a b, where a is m by k and b is k by n. All are row-major. */
void toy_gemm(int64_t m, int64_t n, int64_t k, const float *a, const float *b, float *c) {
    launches++;
    for (int64_t i = 0; i < m; i++)
        for (int64_t p = 0; p < k; p++)
            for (int64_t j = 0; j < n; j++)
                c[i * n + j] += a[i * k + p] * b[p * n + j];
}

int64_t toy_launches(void) { return launches; }
