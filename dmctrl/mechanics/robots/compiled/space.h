/* Vectors of three, and matrices of nine by rows. */
#ifndef DM_SPACE_H
#define DM_SPACE_H

static inline double inner(const double *a, const double *b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

static inline void cross(const double *a, const double *b, double *product)
{
    double x = a[1] * b[2] - a[2] * b[1], y = a[2] * b[0] - a[0] * b[2], z = a[0] * b[1] - a[1] * b[0];
    product[0] = x, product[1] = y, product[2] = z;
}

static inline void add_cross(const double *a, const double *b, double *sum)
{
    double product[3];
    cross(a, b, product);
    sum[0] += product[0], sum[1] += product[1], sum[2] += product[2];
}

static inline void turned(const double *restrict matrix, const double *restrict vector, double *restrict product)
{
    product[0] = inner(matrix, vector), product[1] = inner(matrix + 3, vector), product[2] = inner(matrix + 6, vector);
}

static inline void composed(const double *restrict a, const double *restrict b, double *restrict product)
{
    for (int i = 0; i < 9; i += 3)
        for (int j = 0; j < 3; j++)
            product[i + j] = a[i] * b[j] + a[i + 1] * b[3 + j] + a[i + 2] * b[6 + j];
}

#endif
