/* How well each of a family of models explains a window of samples. likelihood.py has the method. */
#ifndef DM_LIKELIHOOD_H
#define DM_LIKELIHOOD_H

#include "dm_algebra.h"

#define DM_LANES 8 /* a row of a basis is padded with zeros to a multiple of this */
#define DM_BLOCK 4 /* and its rows to a multiple of this */

/* A complex number is its real part and then its imaginary part. A spectrum is sensors x bins of them. */
typedef struct {
    int length, bins, sensors, actuators, models;
    int rank, stride;     /* of each model's basis, padded */
    const float *weights; /* models x channels spectra. The channels are the sensors and then the actuators */
    const float *bases;   /* orthonormal rows that span each model's transients */
    const double *z;      /* of each bin */
    double ridge;
} dm_window;

typedef struct {
    float *transform;  /* channels x bins */
    float *lines;      /* rows of bins, that span some sines */
    float *rows;       /* of stride: one, and one for each gain, and one for each line on each sensor */
    double *residual;  /* a spectrum */
    double *samples;   /* channels x length, and then two more rows for each tone */
    double *work;
    double misfit, forced;
} dm_fit;

/* Of fit->samples, with sines at those frequencies (rad a period) taken out. */
void dm_transform(const dm_window *window, dm_fit *fit, const double *turns, int tones);
/* Write the two lines of a frequency, from that row on. */
void dm_lines(const dm_window *window, dm_fit *fit, int row, double turn);
/* With the first so many lines. It sets the misfit, what the forces account for, and the residual. */
void dm_fit_model(const dm_window *window, dm_fit *fit, int model, int lines);

#endif
