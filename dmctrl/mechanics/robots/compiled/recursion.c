/* recursion.py. B and p are never formed: they are a link's arm from its parent's origin, and its axis. */
#include <math.h>
#include <string.h>

#include "space.h"
#include "tree.h"

void dm_frames(const dm_tree *tree)
{
    for (int n = 0; n < tree->count; n++) {
        int k = tree->order[n], above = tree->parent[k];
        double *turn = tree->turns + 9 * (k + 1), *arm = tree->links[k].arm, q = tree->q[k];
        double c = tree->slides[k] ? 1 : cos(q), s = tree->slides[k] ? 0 : sin(q);
        composed(tree->turns + 9 * above, tree->turn + 9 * k, turn);
        turned(tree->turns + 9 * above, tree->place + 3 * k, arm);
        for (int i = 0; i < 3; i++) {
            double x = turn[3 * i], y = turn[3 * i + 1], z = turn[3 * i + 2];
            turn[3 * i] = c * x + s * y, turn[3 * i + 1] = c * y - s * x, tree->links[k].axis[i] = z;
            arm[i] += tree->slides[k] ? q * z : 0;
            tree->origins[3 * (k + 1) + i] = tree->origins[3 * above + i] + arm[i];
        }
    }
}

static void weigh(const dm_tree *tree, int k, const double *spin, dm_link *link)
{
    const double *turn = tree->turns + 9 * (k + 1), m = tree->mass[k];
    double d[3], half[9], inertia[9], *force = link->wrench + 3;
    turned(turn, tree->centre + 3 * k, d);
    composed(turn, tree->inertia + 9 * k, half);
    const double lever[9] = {0, -m * d[2], m * d[1], m * d[2], 0, -m * d[0], -m * d[1], m * d[0], 0};
    for (int i = 0; i < 3; i++)
        for (int j = 0; j < 3; j++) {
            inertia[3 * i + j] = inner(half + 3 * i, turn + 3 * j) + m * ((i == j) * inner(d, d) - d[i] * d[j]);
            link->mass[i][j] = inertia[3 * i + j], link->mass[3 + i][3 + j] = (i == j) * m;
            link->mass[i][3 + j] = link->mass[3 + j][i] = lever[3 * i + j];
        }
    /* With the inertia about the origin, this moment includes that of the force. */
    turned(inertia, spin, half);
    cross(spin, half, link->wrench);
    cross(spin, d, force);
    cross(spin, force, force);
    force[0] *= m, force[1] *= m, force[2] *= m;
}

static void prepare(const dm_tree *tree)
{
    dm_frames(tree);
    for (int n = 0; n < tree->count; n++) {
        int k = tree->order[n], slides = tree->slides[k];
        dm_link *link = tree->links + k;
        double *spin = tree->motions + 9 * (k + 1), *before = tree->motions + 9 * tree->parent[k], passing[3];
        cross(before, link->arm, passing);
        for (int i = 0; i < 3; i++) {
            double rate = link->axis[i] * tree->rates[k];
            spin[i] = before[i] + (slides ? 0 : rate), passing[i] += slides ? 2 * rate : 0;
        }
        cross(before, spin, link->bias);
        cross(before, passing, link->bias + 3);
        weigh(tree, k, spin, link);
    }
}

static inline double six(const double *a, const double *b) { return inner(a, b) + inner(a + 3, b + 3); }

/* p' x. */
static inline double along(const dm_tree *tree, int k, const double *x)
{
    return inner(tree->links[k].axis, x + 3 * tree->slides[k]);
}

/* Its twist's rate as its parent carries it along. */
static double *carried(const dm_tree *tree, int k)
{
    double *rate = tree->motions + 9 * (k + 1) + 3, *before = tree->motions + 9 * tree->parent[k] + 3;
    for (int i = 0; i < 6; i++)
        rate[i] = before[i] + tree->links[k].bias[i];
    add_cross(before, tree->links[k].arm, rate + 3);
    return rate;
}

static void accelerate(const dm_tree *tree, int k, double acceleration, double *rate)
{
    for (int i = 0; i < 3; i++)
        rate[3 * tree->slides[k] + i] += acceleration * tree->links[k].axis[i];
}

static void pass_wrench(dm_link *link, dm_link *parent)
{
    add_cross(link->arm, link->wrench + 3, link->wrench);
    for (int i = 0; i < 6; i++)
        parent->wrench[i] += link->wrench[i];
}

/* It adds B' mass B, by rows and then by columns. */
static void pass_mass(dm_link *restrict link, dm_link *restrict parent)
{
    const double x = link->arm[0], y = link->arm[1], z = link->arm[2];
    double (*mass)[6] = link->mass;
    for (int j = 0; j < 6; j++) {
        mass[0][j] += y * mass[5][j] - z * mass[4][j];
        mass[1][j] += z * mass[3][j] - x * mass[5][j];
        mass[2][j] += x * mass[4][j] - y * mass[3][j];
    }
    for (int i = 0; i < 6; i++) {
        add_cross(link->arm, mass[i] + 3, mass[i]);
        for (int j = 0; j < 6; j++)
            parent->mass[i][j] += mass[i][j];
    }
}

static void fill_column(const dm_tree *tree, int k, dm_link *link)
{
    for (int i = 0; i < 6; i++)
        link->column[i] = along(tree, k, link->mass[i]);
}

void dm_inverse(const dm_tree *tree)
{
    prepare(tree);
    for (int n = 0; n < tree->count; n++) {
        int k = tree->order[n];
        double *rate = carried(tree, k);
        accelerate(tree, k, tree->input[k], rate);
        for (int i = 0; i < 6; i++)
            tree->links[k].wrench[i] += six(tree->links[k].mass[i], rate);
    }
    for (int n = tree->count; n--;) {
        int k = tree->order[n];
        tree->output[k] = along(tree, k, tree->links[k].wrench);
        if (tree->parent[k])
            pass_wrench(tree->links + k, tree->links + tree->parent[k] - 1);
    }
}

void dm_mass(const dm_tree *tree)
{
    prepare(tree);
    for (int n = tree->count; n--;) {
        int k = tree->order[n];
        dm_link *link = tree->links + k;
        fill_column(tree, k, link);
        for (int j = k; j >= 0; j = tree->parent[j] - 1) {
            tree->matrix[j * tree->count + k] = tree->matrix[k * tree->count + j] = along(tree, j, link->column);
            add_cross(tree->links[j].arm, link->column + 3, link->column);
        }
        if (tree->parent[k])
            pass_mass(link, tree->links + tree->parent[k] - 1);
    }
}

void dm_forward(const dm_tree *tree)
{
    prepare(tree);
    for (int n = tree->count; n--;) {
        int k = tree->order[n];
        dm_link *link = tree->links + k;
        double column[6];
        fill_column(tree, k, link);
        memcpy(column, link->column, sizeof column);
        double inverse = 1 / along(tree, k, column);
        tree->output[k] = inverse * (tree->input[k] - along(tree, k, link->wrench));
        for (int i = 0; i < 6; i++)
            link->column[i] *= inverse;
        if (!tree->parent[k])
            continue;
        for (int i = 0; i < 6; i++) {
            for (int j = 0; j < 6; j++)
                link->mass[i][j] -= column[i] * link->column[j];
            link->wrench[i] += six(link->mass[i], link->bias) + column[i] * tree->output[k];
        }
        pass_mass(link, tree->links + tree->parent[k] - 1);
        pass_wrench(link, tree->links + tree->parent[k] - 1);
    }
    for (int n = 0; n < tree->count; n++) {
        int k = tree->order[n];
        double *rate = carried(tree, k);
        tree->output[k] -= six(tree->links[k].column, rate);
        accelerate(tree, k, tree->output[k], rate);
    }
}
