/* Many motions of a small linear model that changes from step to step. */
#include "algebra.h"
#include "kernels.h"

void dm_propagate(int count, int size, int columns, const double *transitions, double *responses)
{
    for (int step = 1; step < count; step++, responses += size * columns)
        for (int row = 0; row < size; row++)
            for (int k = 0; k < size; k++)
                add_scaled(columns, *transitions++, responses + k * columns, responses + (size + row) * columns);
}
