#include "dm_algebra.h"

#include <stddef.h>

/* Four sums at once, so that no addition waits for the one before it. */
dm_real dm_dot(const dm_real *one, const dm_real *other, int length) {
    dm_real sums[4] = {0, 0, 0, 0};
    int at = 0;
    for (; at + 4 <= length; at += 4) {
        for (int lane = 0; lane < 4; lane++) sums[lane] += one[at + lane] * other[at + lane];
    }
    dm_real sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (; at < length; at++) sum += one[at] * other[at];
    return sum;
}

/* Four rows at once, so that `sum` is loaded and stored a quarter as often. */
void dm_add_rows(dm_real *restrict sum, int length, const dm_real *restrict rows, int stride, const int *places,
                 const dm_real *restrict weights, int count) {
#define ROW(k) (rows + (ptrdiff_t)stride * (places ? places[k] : (k)))
    int k = 0;
    for (; k + 4 <= count; k += 4) {
        const dm_real *a = ROW(k), *b = ROW(k + 1), *c = ROW(k + 2), *d = ROW(k + 3), *w = weights + k;
        for (int at = 0; at < length; at++) sum[at] = sum[at] + w[0] * a[at] + w[1] * b[at] + w[2] * c[at] + w[3] * d[at];
    }
    for (; k < count; k++) {
        const dm_real *a = ROW(k);
        for (int at = 0; at < length; at++) sum[at] += weights[k] * a[at];
    }
#undef ROW
}

bool dm_solve(dm_real *system, int size, dm_real *x) {
    int stride = size + 1;
    /* Row j becomes that of [D L'  inverse(L) b], and its diagonal entry keeps 1 / D. Meanwhile `x` is scratch. */
    for (int j = 0; j < size; j++) {
        dm_real *diagonal = system + j * (stride + 1);
        for (int k = 0; k < j; k++) x[k] = -system[k * stride + j] * system[k * (stride + 1)];
        dm_add_rows(diagonal, stride - j, system + j, stride, NULL, x, j);
        if (!(*diagonal > 0)) return false;
        *diagonal = 1 / *diagonal;
    }
    for (int j = size - 1; j >= 0; j--) {
        const dm_real *diagonal = system + j * (stride + 1);
        x[j] = *diagonal * (diagonal[size - j] - dm_dot(diagonal + 1, x + j + 1, size - j - 1));
    }
    return true;
}
