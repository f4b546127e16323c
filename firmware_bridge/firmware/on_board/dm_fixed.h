/* A linear controller in 16-bit fixed point, for a processor with no floating-point unit. There is no heap. */
#ifndef DM_FIXED_H
#define DM_FIXED_H

#include <stdbool.h>
#include <stdint.h>

/* A row has a coefficient for each state and each input, and then a shift. Its value is the sum of the products,
 * shifted right. First come the rows that are added to the states, and then those that are the outputs. Adding a
 * change keeps the precision of a pole near one. */
typedef struct {
    uint8_t states, inputs, outputs;
    const int16_t *rows;
} dm_fixed;

#define DM_FIXED_FRACTION 12     /* a state keeps so many bits below those that are multiplied */
#define DM_FIXED_LARGEST_ROW 61439 /* of the coefficients' sizes, summed. Then no sum can pass 32 bits */
#define DM_FIXED_ONE 32767       /* the last input, through which offsets enter */

/* Whether its rows keep to that, and its shifts are from 0 to 30. */
bool dm_fixed_is_valid(const dm_fixed *controller);

void dm_fixed_reset(const dm_fixed *controller, int32_t *states);

/* `vector` has room for the states, and then the inputs, which the caller sets. The outputs saturate.
 * False if a state overflows, after which it must be reset. */
bool dm_fixed_step(const dm_fixed *controller, int32_t *states, int16_t *vector, int16_t *outputs);

#endif
