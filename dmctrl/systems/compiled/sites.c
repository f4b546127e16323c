/* Generated formulas at every site of a grid, and at every instant of a motion. */
#include "algebra.h"
#include "kernels.h"

static void spread(const dm_site_density *density, int site, int count, const double *results, double *values)
{
    for (int i = 0; i < count; i++) values[i * density->sites + site] = density->weights[site] * results[i];
}

void dm_at_sites(const void *data, const double *arguments, double t, double *values, double *seconds, void *work)
{
    const dm_site_density *density = data;
    double *variables = work, *own = variables + density->arguments + 1, *results = own + density->constants;
    variables[density->arguments] = t;
    for (int site = 0; site < density->sites; site++) {
        for (int i = 0; i < density->arguments; i++) variables[i] = arguments[i * density->sites + site];
        for (int i = 0; i < density->constants; i++) own[i] = density->site_constants[i * density->sites + site];
        density->gradient.evaluate(variables, density->gradient.constants, results);
        spread(density, site, density->arguments, results, values);
        if (!seconds) continue;
        density->second.evaluate(variables, density->second.constants, results);
        spread(density, site, density->pairs, results, seconds);
    }
}

int dm_evaluate_rows(const void *nonlinearity, int count, const double *arguments, const double *times, double *values,
                     double *seconds)
{
    const dm_nonlinearity *map = nonlinearity;
    void *work = malloc(map->work_bytes);
    if (!work) return DM_NO_MEMORY;
    for (int row = 0; row < count; row++, arguments += map->size, values += map->size) {
        map->evaluate(map->data, arguments, times[row], values, seconds, work);
        if (seconds) seconds += map->second_count;
    }
    free(work);
    return 0;
}
