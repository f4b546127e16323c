// dmctrl's device on any Arduino board. See the example TwoCoils.
#ifndef DMCTRL_H
#define DMCTRL_H

#include <Arduino.h>

extern "C" {
#include "dm_board.h"
}

struct DmctrlBoard {
    static const int NO_PIN = -1;

    // Codes run from -32767 to 32767, for the rig file's `range` and `full_scale`. Both must return quickly.
    int16_t (*readSensor)(uint8_t channel) = nullptr;
    void (*writeActuator)(uint8_t channel, int16_t code) = nullptr;
    uint8_t sensors = 0;     // up to 16
    uint8_t actuators = 0;   // up to 4
    uint8_t outputBits = 8;  // writeActuator gets whole multiples of 2^(16 - outputBits)

    int enablePin = NO_PIN;   // high only while armed
    int stopPin = NO_PIN;     // a normally closed switch to ground; open is an emergency stop
    int triggerPin = NO_PIN;  // active low
};

// `serial` must be open, and report its room through availableForWrite(). False if `board` is not valid.
bool dmctrlBegin(Stream &serial, const DmctrlBoard &board);

// Call it from loop(), and do nothing slow there: the limits and the watchdog act only inside this call.
void dmctrlPoll();

#endif
