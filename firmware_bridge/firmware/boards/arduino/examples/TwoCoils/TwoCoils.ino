// Two actuators on PWM pins 9 and 10, and four sensors on A0 to A3. Mid-scale is zero on all of them.
// In the rig file: link.baud 250000, bits 8 on the actuators, and bits 10 on the sensors.
#include <Dmctrl.h>

const uint8_t SENSOR_PINS[] = {A0, A1, A2, A3};
const uint8_t ACTUATOR_PINS[] = {9, 10};
const uint8_t ADC_BITS = 10;  // all that an AVR or an ESP8266 has. Other boards can be set to more

int16_t readSensor(uint8_t channel) { return dm_code_from_adc(analogRead(SENSOR_PINS[channel]), ADC_BITS); }

// analogWrite's own frequency is only about 500 Hz on many boards. Raise it, or use a DAC, for a real rig.
void writeActuator(uint8_t channel, int16_t code) { analogWrite(ACTUATOR_PINS[channel], 128 + code / 256); }

void setup() {
#if !defined(__AVR__) && !defined(ESP8266)
    analogReadResolution(ADC_BITS);  // an ESP32 starts with 12 bits or more
#endif

    DmctrlBoard board;
    board.readSensor = readSensor;
    board.sensors = sizeof SENSOR_PINS;
    board.writeActuator = writeActuator;
    board.actuators = sizeof ACTUATOR_PINS;
    board.outputBits = 8;
    board.enablePin = 8;
    board.stopPin = 2;
    board.triggerPin = 3;

    Serial.begin(250000);
    dmctrlBegin(Serial, board);
}

void loop() { dmctrlPoll(); }
