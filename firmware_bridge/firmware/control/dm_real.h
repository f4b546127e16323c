/* The arithmetic: double on a computer, and float with -DDM_SINGLE on a board. */
#ifndef DM_REAL_H
#define DM_REAL_H

#ifdef DM_SINGLE
typedef float dm_real;
#define DM_TOLERANCE 1e-4f
#else
typedef double dm_real;
#define DM_TOLERANCE 1e-9
#endif

static inline dm_real dm_abs(dm_real value) { return value < 0 ? -value : value; }
static inline dm_real dm_min(dm_real one, dm_real other) { return one < other ? one : other; }
static inline dm_real dm_max(dm_real one, dm_real other) { return one > other ? one : other; }
static inline dm_real dm_clip(dm_real value, dm_real least, dm_real most) { return dm_min(dm_max(value, least), most); }
static inline int dm_is_finite(dm_real value) { return value - value == 0; }

#endif
