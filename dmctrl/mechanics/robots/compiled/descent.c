/* `Descent` of ik/descent.py, for a serial arm. */
#include <math.h>
#include <string.h>

#include "space.h"
#include "tree.h"

/* The rotation vector of a matrix, through the largest part of its quaternion. */
static void logarithm(const double *r, double *vector)
{
    const double products[4][4] = {
        {1 + r[0] + r[4] + r[8], r[7] - r[5], r[2] - r[6], r[3] - r[1]},
        {r[7] - r[5], 1 + r[0] - r[4] - r[8], r[1] + r[3], r[2] + r[6]},
        {r[2] - r[6], r[1] + r[3], 1 - r[0] + r[4] - r[8], r[5] + r[7]},
        {r[3] - r[1], r[2] + r[6], r[5] + r[7], 1 - r[0] - r[4] + r[8]},
    };
    int best = 0;
    for (int i = 1; i < 4; i++)
        best = products[i][i] > products[best][best] ? i : best;
    const double *row = products[best], sine = sqrt(inner(row + 1, row + 1));
    for (int i = 0; i < 3; i++)
        vector[i] = sine > 0 ? copysign(2 * atan2(sine, fabs(row[0])), row[0]) * row[1 + i] / sine : 0;
}

static double missed(dm_tree tree, const dm_descent *descent, const double *q, double *place, double *error)
{
    const double *turn = tree.turns + 9 * descent->link;
    double local[9], axes[9], back[9];
    tree.q = q;
    dm_frames(&tree);
    for (int i = 0; i < 3; i++) {
        place[i] = tree.origins[3 * descent->link + i];
        for (int j = 0; j < 3; j++)
            place[i] += turn[3 * i + j] * descent->local[4 * j + 3], local[3 * i + j] = descent->local[4 * i + j];
        error[i] = descent->goal[4 * i + 3] - place[i], error[3 + i] = 0;
    }
    if (descent->rows == 6) {
        composed(turn, local, axes);
        for (int i = 0; i < 9; i++)
            back[i] = inner(descent->goal + 4 * (i / 3), axes + 3 * (i % 3));
        logarithm(back, error + 3);
        for (int i = 3; i < 6; i++)
            error[i] *= descent->length;
    }
    return sqrt(inner(error, error) + inner(error + 3, error + 3));
}

/* The Jacobian's, each by metres of its coordinate. One that would push past a limit is zero. */
static void fill_columns(const dm_tree *tree, const dm_descent *descent, const double *place, const double *error)
{
    memset(descent->work, 0, 6 * (size_t)tree->count * sizeof(double));
    for (int k = descent->link - 1; k >= 0; k = tree->parent[k] - 1) {
        double *column = descent->work + 6 * k, axis[3], arm[3];
        for (int i = 0; i < 3; i++) {
            axis[i] = column[i] = descent->units[k] * tree->links[k].axis[i];
            arm[i] = place[i] - tree->origins[3 * (k + 1) + i];
            column[3 + i] = tree->slides[k] || descent->rows == 3 ? 0 : descent->length * axis[i];
        }
        if (!tree->slides[k])
            cross(axis, arm, column);
        double push = inner(column, error) + inner(column + 3, error + 3);
        if (push > 0 ? descent->q[k] >= descent->upper[k] : descent->q[k] <= descent->lower[k])
            memset(column, 0, 6 * sizeof(double));
    }
}

/* (J J' + damping) shares = error, by elimination. */
static void solve(int count, const double *columns, double damping, const double *error, double *shares)
{
    double gram[6][7] = {{0}};
    for (int i = 0; i < 6; i++) {
        gram[i][i] = damping, gram[i][6] = error[i];
        for (int k = 0; k < count; k++)
            for (int j = 0; j < 6; j++)
                gram[i][j] += columns[6 * k + i] * columns[6 * k + j];
    }
    for (int i = 0; i < 6; i++)
        for (int other = 0; other < 6; other++) {
            double share = other == i ? 0 : gram[other][i] / gram[i][i];
            for (int j = 0; j < 7; j++)
                gram[other][j] -= share * gram[i][j];
        }
    for (int i = 0; i < 6; i++)
        shares[i] = gram[i][6] / gram[i][i];
}

double dm_descend(const dm_tree *tree, const dm_descent *descent)
{
    double *q = descent->q, *trial = descent->work + 6 * tree->count, place[3], error[6], next[6], shares[6];
    double miss = missed(*tree, descent, q, place, error), caution = 0.1;
    fill_columns(tree, descent, place, error);
    for (int done = 0; done < descent->iterations && miss > descent->tolerance && caution < 1e12; done++) {
        double relative = miss / descent->length, longest = descent->stride;
        solve(tree->count, descent->work, caution * relative * relative + 1e-14, error, shares);
        for (int k = 0; k < tree->count; k++) {
            trial[k] = inner(descent->work + 6 * k, shares) + inner(descent->work + 6 * k + 3, shares + 3);
            longest = fmax(longest, fabs(trial[k]));
        }
        for (int k = 0; k < tree->count; k++) {
            double moved = q[k] + descent->units[k] * trial[k] * descent->stride / longest;
            trial[k] = fmin(fmax(moved, descent->lower[k]), descent->upper[k]);
        }
        double reached = missed(*tree, descent, trial, place, next), gain = 1 - reached / miss;
        if (!(gain > 0)) {
            caution *= 8;
            continue;
        }
        memcpy(q, trial, (size_t)tree->count * sizeof(double));
        memcpy(error, next, sizeof error);
        miss = reached, caution /= 2;
        if (gain < descent->progress)
            break;
        fill_columns(tree, descent, place, error);
    }
    return miss;
}
