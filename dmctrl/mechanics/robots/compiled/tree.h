/* A tree of links, as in tree.py, and what recursion.py and ik/descent.py do with one. cffi reads this file too. */
#ifndef DM_TREE_H
#define DM_TREE_H

typedef struct {
    double arm[3], axis[3], bias[6], mass[6][6], wrench[6], column[6];
} dm_link;

typedef struct {
    int count;
    const int *order, *parent, *slides;
    const double *turn, *place, *mass, *centre, *inertia, *gravity;
    const double *q, *rates, *input; /* the arguments; the last is accelerations or forces */
    double *output, *matrix;
    double *turns, *origins, *motions; /* by link; 9, 3 and 9 each */
    dm_link *links;
} dm_tree;

void dm_frames(const dm_tree *tree);
void dm_inverse(const dm_tree *tree);
void dm_mass(const dm_tree *tree);
void dm_forward(const dm_tree *tree);

typedef struct {
    int link, rows, iterations; /* 3 rows are for the place alone, and 6 for the axes too */
    double length, tolerance, progress, stride;
    const double *local, *goal; /* 4 x 4 poses: in the link's frame, and in the ground's */
    const double *lower, *upper, *units;
    double *q, *work; /* the latter has 7 for each coordinate */
} dm_descent;

/* `q` goes from the start to the answer. It returns the miss. */
double dm_descend(const dm_tree *tree, const dm_descent *descent);

#endif
