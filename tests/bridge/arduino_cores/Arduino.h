// As much of an Arduino core as the library and its example TwoCoils use, on a clock that only waiting moves.
#ifndef ARDUINO_H
#define ARDUINO_H

#include <stddef.h>
#include <stdint.h>

enum { LOW, HIGH, OUTPUT, INPUT_PULLUP, CHANGE, A0 = 14, A1, A2, A3 };

uint32_t micros();
int analogRead(int pin);
void analogReadResolution(int bits);
inline void analogWrite(int, int) {}
inline void pinMode(int, int) {}
inline void digitalWrite(int, int) {}
inline int digitalRead(int) { return LOW; }
inline int digitalPinToInterrupt(int pin) { return pin; }
inline void attachInterrupt(int, void (*)(), int) {}
inline void noInterrupts() {}
inline void interrupts() {}

struct Stream {
    void begin(long) {}
    int read();
    int availableForWrite();
    size_t write(const uint8_t *bytes, size_t count);
    size_t write(uint8_t byte) { return write(&byte, 1); }
};
extern Stream Serial;

#ifdef ARDUINO_ARCH_SAMD
#define USBCON
#define SERIAL_PORT_USBVIRTUAL Serial
struct Endpoint {
    struct { struct { uint8_t EPTYPE1; } bit; } EPCFG;
    struct { struct { bool BK1RDY; } bit; } EPSTATUS;
};
struct Usb {
    struct { Endpoint DeviceEndpoint[8]; } DEVICE;
};
extern Usb *USB;
#endif

#endif
