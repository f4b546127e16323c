// The example TwoCoils on a stand-in for one core's serial port. It is given the host's bytes on its standard input,
// runs for 0.4 s, and writes what it sent. Its standard error gets the longest call of loop(), in microseconds.
#include <stdio.h>

#include "TwoCoils.ino"

Stream Serial;
static uint32_t now, idleAt;
static int adcBits = 12;

uint32_t micros() { return now; }
void analogReadResolution(int bits) { adcBits = bits; }
int analogRead(int) { return 3 << (adcBits - 2); }  // three quarters of the reference
int Stream::read() { return getchar(); }

static void waitUntil(uint32_t then) { now = then > now ? then : now; }

#ifdef ARDUINO_ARCH_SAMD
// It always reports room. A write waits up to 70 ms for the packet before it, and the host stops fetching at 0.2 s.
static Usb usb;
Usb *USB = &usb;

static void passTime() {
    usb.DEVICE.DeviceEndpoint[3].EPCFG.bit.EPTYPE1 = 3;
    usb.DEVICE.DeviceEndpoint[3].EPSTATUS.bit.BK1RDY = now < idleAt;
}

int Stream::availableForWrite() { return 63; }

size_t Stream::write(const uint8_t *bytes, size_t count) {
    waitUntil(idleAt < now + 70000 ? idleAt : now + 70000);
    idleAt = now < 200000 ? now + 125 : UINT32_MAX;
    passTime();
    return fwrite(bytes, 1, count, stdout);
}
#else
// It never reports room, and a write waits CALL_US, and BYTE_US for each byte before its last.
static void passTime() {}

int Stream::availableForWrite() { return 0; }

size_t Stream::write(const uint8_t *bytes, size_t count) {
    now += CALL_US;
    for (size_t at = 0; at < count; at++) {
        waitUntil(idleAt);
        idleAt = now + BYTE_US;
    }
    return fwrite(bytes, 1, count, stdout);
}
#endif

int main() {
    uint32_t longest = 0;
    for (setup(); now < 400000; now += 5) {
        uint32_t began = now;
        passTime();
        loop();
        longest = now - began > longest ? now - began : longest;
    }
    fprintf(stderr, "%u\n", unsigned(longest));
}
