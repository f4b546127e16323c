/* The input is the readings, and then the present forces. */
#include "controller.h"

void begin(void) { controller_reset(PASSES); }
void tick(const float *input, float *output) { controller_step(input, input + CONTROLLER_SENSORS, output); }
