// A DC motor on an H-bridge, with PWM on pin 9 and its direction on pin 7, and an encoder on pins 2 and 3.
// In the rig file: link.baud 250000, and `drive: pwm_direction` with bits 9 on the actuator.
// Pull pin 9 down with 10 kOhm: it floats while the board is in reset.
#include <Dmctrl.h>

const uint8_t PWM_PIN = 9;

#ifdef __AVR_ATmega328P__
// analogWrite runs at 490 Hz here, and lets an old duty through when it restarts from zero. So set timer 1 directly.
const uint16_t PWM_CYCLE_US = 256;

void startPwm() {
    OCR1A = 0;
    TCCR1A = _BV(COM1A1) | _BV(WGM10);  // 8 bits, phase correct
    TCCR1B = _BV(CS11);                 // 3.9 kHz
}

void writeDuty(uint8_t, uint16_t duty) { OCR1A = duty / 128; }
#else
const uint16_t PWM_CYCLE_US = 2100;  // raise your board's PWM frequency, and shorten this to match

void startPwm() {}
void writeDuty(uint8_t, uint16_t duty) { analogWrite(PWM_PIN, duty / 128); }
#endif

void setup() {
    startPwm();
    pinMode(PWM_PIN, OUTPUT);

    DmctrlBoard board;
    board.encoders = 1;
    board.encoderPins[0][0] = 2;
    board.encoderPins[0][1] = 3;
    board.bridges = 1;
    board.writeDuty = writeDuty;
    board.directionPins[0] = 7;
    board.pwmCycleUs = PWM_CYCLE_US;
    board.enablePin = 8;
    board.stopPin = 4;

    Serial.begin(250000);
    dmctrlBegin(Serial, board);
}

void loop() { dmctrlPoll(); }
