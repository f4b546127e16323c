/* A period of the virtual device and a linear plant, while a run goes on and nothing out of the way happens. */
#include <stdbool.h>
#include <stdint.h>

#include "structs.h"

#define SLOTS 64 /* the device's window */
#define MOST_CHANNELS 16

typedef struct {
    double per_code, at_zero;
    int quantum, limit; /* a sensor's limit is its top code */
    int slew, level, output;
    double peak;
} channel;

typedef struct {
    dm_sparse period_map, sensor_map;
    double blown_up; /* a square of the state's length */
    double *noise;   /* of the next sample */
    int actuator_count, sensor_count;
    channel actuators[MOST_CHANNELS], sensors[MOST_CHANNELS];
    uint8_t *frame;

    long long index, underruns, late_commands;
    int sequence, watchdog, silent_samples, bad_frames;
    bool is_late, is_loaded[SLOTS];
    int16_t window[SLOTS][MOST_CHANNELS];
} steady;

/* Store the sound commands with which these bytes begin. It returns how many bytes those took. */
int steady_receive(steady *self, const char *bytes, int count);
/* The length of the Reading's frame. 0 if a sensor is at its range, or the watchdog or the plant is about to give. */
int steady_sample(steady *self, const double *state);
/* `trace` has the state, and gets the forces. It returns whether some output is not zero. */
bool steady_hold(steady *self, double *trace, double *next_state);
