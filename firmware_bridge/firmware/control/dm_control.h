/* A steady Kalman filter, and a linear law or condensed MPC that predicts across the delay. There is no heap: the
 * design is constant data, and the caller gives the memory. Values are in the channels' own units. */
#ifndef DM_CONTROL_H
#define DM_CONTROL_H

#include "dm_qp.h"

/* It predicts x = transition (x, applied forces, 1), and corrects that by x += correction (readings - fitted), where
 * fitted = output (x, 1). A model of modes is sparse, so the transition has only the entries that are not zero. */
typedef struct {
    int states, actuators, sensors;
    const unsigned short *counts, *columns; /* how many entries each row has, and where each entry is */
    const dm_real *transition;
    const dm_real *output;     /* a row for each sensor, of states + 1 */
    const dm_real *correction; /* a row for each sensor, of states */
} dm_observer;

/* With no limits, the coming forces over their `unit` would be: by_present' (x, the forces under way, 1). */
typedef struct {
    int states, actuators, delay, periods;
    const dm_real *by_present;  /* states + delay * actuators + 1 rows, of periods * actuators */
    const dm_real *feedforward; /* NULL, or a row of states for each actuator: added to its first force, past the QP */
    const dm_real *unit;        /* for each actuator, as the next two are */
    const dm_real *limit, *change; /* over the unit, and infinite if there is none. NULL if the law ignores limits */
    dm_qp qp;                      /* of periods * actuators variables. Its Hessian may be NULL */
} dm_law;

typedef struct {
    dm_real *estimate; /* states. Set it to the start */
    dm_real *fitted;   /* sensors: the readings that the estimate implies */
    dm_real *forces;   /* periods * actuators: the answer */
    dm_real *work;     /* DM_CONTROL_WORK */
    dm_qp_state qp;    /* with its sides at zero */
} dm_control_state;

#define DM_CONTROL_WORK(states, actuators, periods) (2 * (states) + (actuators) + 1 + 3 * (periods) * (actuators))

typedef enum {
    DM_OPTIMAL,
    DM_SUBOPTIMAL, /* the search did not finish, or the forces break a slew limit. They keep the force limits */
    DM_FAILED      /* there are no forces */
} dm_outcome;

/* Every sample in turn. `applied` acted in the period just ended, and is NULL for sample 0. `readings` is NULL for a
 * sample that was lost. */
void dm_observe(const dm_observer *observer, dm_control_state *state, const dm_real *applied, const dm_real *readings);

/* The forces from `delay` periods on. `sent` has a row for the period just ended, and then for each of those. */
dm_outcome dm_answer(const dm_law *law, dm_control_state *state, const dm_real *sent);

#endif
