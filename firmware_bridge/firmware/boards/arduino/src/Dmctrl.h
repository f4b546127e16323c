// dmctrl's device on any Arduino board. See the examples TwoCoils and Motor.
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

    // Quadrature encoders, which count up while A leads B. Both pins of each need an interrupt: 2 and 3 on an Uno.
    uint8_t encoders = 0;  // up to 4
    int encoderPins[DM_ENCODER_ROOM][2] = {};
    // Or count them yourself, in place of `encoderPins`. Return the low 16 bits.
    uint16_t (*readEncoder)(uint8_t channel) = nullptr;

    // H-bridges that take PWM and a direction. `duty` is out of 32768, and at 0 the PWM pin must stay low.
    void (*writeDuty)(uint8_t channel, uint16_t duty) = nullptr;
    uint8_t bridges = 0;   // up to 4
    uint8_t dutyBits = 8;  // writeDuty gets whole multiples of 2^(15 - dutyBits)
    int directionPins[4] = {NO_PIN, NO_PIN, NO_PIN, NO_PIN};  // high for a negative output
    // The longest that a new duty takes to reach the pin: one PWM cycle. A reversal waits that long at zero.
    uint16_t pwmCycleUs = 2100;

    int enablePin = NO_PIN;   // high only while armed
    int stopPin = NO_PIN;     // a normally closed switch to ground; open is an emergency stop
    int triggerPin = NO_PIN;  // active low
};

// `serial` must be open. False if `board` is not valid.
bool dmctrlBegin(Stream &serial, const DmctrlBoard &board);

// Call it from loop(), and do nothing slow there: the limits and the watchdog act only inside this call.
void dmctrlPoll();

#endif
