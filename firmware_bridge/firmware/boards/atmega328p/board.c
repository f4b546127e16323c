/* ATmega328P at 16 MHz: Arduino Uno and Nano. The pins are in docs/hardware.md. */
/* build
tool_prefix = "avr-"
packages = "gcc-avr avr-libc"
flags = "-mmcu=atmega328p -O2 -mrelax -flto -DDM_ACTUATOR_ROOM=2"
uart_hz = 2_000_000
least_divisor = 2
greatest_divisor = 4096
divisors = { 57600 = 34 }  # an Uno's USB bridge runs this rate at 58,824, and the nearest divisor is 2.9 % from that
arithmetic = "fixed"
control = { room = 600, operation_ns = 3300, work_ns = 340_000, work_per_sensor_ns = 80_000 }
avrdude = "-p atmega328p -c arduino"
variants = { uno = {}, nano = {}, nano-old = { boot_loader_baud = 57600 } }
*/
#include <avr/interrupt.h>
#include <avr/io.h>
#include <avr/wdt.h>

#include "dm_board.h"

#define STOP_PIN _BV(PD2)
#define TRIGGER_PIN _BV(PD3)
#define ENABLE_PIN _BV(PB0)
#define PWM_PINS (_BV(PB1) | _BV(PB2))
#define PWM_ZERO 511 /* fast PWM is high for OCR + 1 of 1024 counts */
#define TIMER_COUNT_NS 2000UL
#define DUTY_PINS (_BV(PD5) | _BV(PD6))
#define DIRECTION_PINS (_BV(PD4) | _BV(PD7))
#define ENCODER_0_PINS (_BV(PB3) | _BV(PB4))
#define ENCODER_1_PINS (_BV(PC4) | _BV(PC5))

static volatile dm_quadrature counters[2];

ISR(PCINT0_vect) {
    uint8_t pins = PINB;
    dm_count_edge(&counters[0], pins & _BV(PB3), pins & _BV(PB4));
}

ISR(PCINT1_vect) {
    uint8_t pins = PINC;
    dm_count_edge(&counters[1], pins & _BV(PC4), pins & _BV(PC5));
}

/* Encoder 1 has the pins of the analog inputs 4 and 5, so they get their pull-ups only if it is used. */
static void start_encoder(uint8_t channel) {
    cli();
    if (channel == 0) {
        PCMSK0 = ENCODER_0_PINS;
        dm_count_edge(&counters[0], PINB & _BV(PB3), PINB & _BV(PB4));
    } else {
        DIDR0 &= (uint8_t)~ENCODER_1_PINS;
        PORTC = PCMSK1 = ENCODER_1_PINS;
        __builtin_avr_delay_cycles(80); /* for the pull-ups to charge a cable */
        dm_count_edge(&counters[1], PINC & _BV(PC4), PINC & _BV(PC5));
    }
    sei();
}

static bool read_encoder(uint8_t channel, uint16_t *count) {
    volatile dm_quadrature *counter = &counters[channel];
    cli();
    bool is_sound = dm_take_count(counter, count);
    sei();
    return is_sound;
}

/* Inverted, because fast PWM cannot otherwise stay low: the pin is high for the last 255 - OCR of 256 counts. */
static void write_duty(uint8_t channel, uint16_t duty) {
    uint8_t compare = (uint8_t)(255 - duty / 128);
    if (channel == 0) {
        OCR0B = compare;
    } else {
        OCR0A = compare;
    }
    TIFR0 = _BV(TOV0);
}

static bool duty_has_settled(uint8_t channel) {
    (void)channel;
    return TIFR0 & _BV(TOV0);
}

static void write_direction(uint8_t channel, bool is_negative) {
    uint8_t pin = channel == 0 ? _BV(PD4) : _BV(PD7);
    PORTD = is_negative ? PORTD | pin : PORTD & (uint8_t)~pin;
}

static const dm_encoders encoders = {2, start_encoder, read_encoder};
static const dm_bridges bridges = {2, 9, write_duty, duty_has_settled, write_direction};
static const dm_abilities abilities = {
    .name = "atmega328p", .actuators = 2, .sensors = 6, .output_bits = 10, .output_limit = 32767,
    .min_period_ns = 500000UL, .max_period_ns = 3000000000UL, .work_ns = 340000UL, .work_per_sensor_ns = 80000UL,
    .encoders = &encoders, .bridges = &bridges,
};

static volatile bool poll_is_due;
static volatile uint16_t beats_per_tick = 1, beats_left = 1;

/* A poll for every byte would cost more than the byte, so it waits for eight, or for the end of a frame. */
ISR(USART_RX_vect) {
    uint8_t byte = UDR0;
    dm_ring_put(&dm_received, byte);
    if (byte == 0 || dm_received.in % 8 == 0) poll_is_due = true;
}

ISR(USART_UDRE_vect) {
    int16_t byte = dm_ring_take(&dm_to_send);
    if (byte >= 0) {
        UDR0 = (uint8_t)byte;
    } else {
        UCSR0B = _BV(RXCIE0) | _BV(RXEN0) | _BV(TXEN0);
    }
}

/* Timer 2 has eight bits, so a period is a whole number of its shorter beats. The stop does not wait for the loop,
 * which may be computing. */
ISR(TIMER2_COMPA_vect) {
    if (PIND & STOP_PIN) PORTB &= (uint8_t)~ENABLE_PIN;
    poll_is_due = true;
    if (--beats_left == 0) {
        beats_left = beats_per_tick;
        dm_ticks++;
    }
}

void board_start_sending(void) { UCSR0B = _BV(RXCIE0) | _BV(RXEN0) | _BV(TXEN0) | _BV(UDRIE0); }

bool board_set_period(uint32_t period_ns) {
    static const uint8_t beat_counts[] = {250, 125, 50, 25}; /* 500, 250, 100 and 50 us */
    for (uint8_t choice = 0; choice < sizeof beat_counts; choice++) {
        uint32_t beat_ns = beat_counts[choice] * TIMER_COUNT_NS;
        if (period_ns % beat_ns != 0) continue;
        uint16_t beats = (uint16_t)(period_ns / beat_ns);
        cli();
        TCCR2B = 0;
        TCNT2 = 0;
        OCR2A = (uint8_t)(beat_counts[choice] - 1);
        TIFR2 = _BV(OCF2A);
        beats_left = beats_per_tick = beats;
        TCCR2B = _BV(CS21) | _BV(CS20); /* the clock over 32 */
        sei();
        return true;
    }
    return false;
}

int16_t board_read_sensor(uint8_t channel) {
    /* Going to sleep starts a conversion. Were it still running, its result would pass for this channel's. */
    loop_until_bit_is_clear(ADCSRA, ADSC);
    ADMUX = (uint8_t)(_BV(REFS0) | channel); /* against AVcc */
    ADCSRA |= _BV(ADSC);
    loop_until_bit_is_clear(ADCSRA, ADSC);
    return dm_code_from_adc(ADC, 10);
}

void board_write_actuator(uint8_t channel, int16_t code) {
    uint16_t compare = (uint16_t)(PWM_ZERO + code / 64);
    if (channel == 0) {
        OCR1A = compare;
    } else {
        OCR1B = compare;
    }
}

static bool is_enabled;

void board_enable_amplifiers(bool on) {
    is_enabled = on;
    if (on) {
        PORTB |= ENABLE_PIN;
    } else {
        PORTB &= (uint8_t)~ENABLE_PIN;
    }
}

bool board_stop_is_open(void) { return (PIND & STOP_PIN) || (is_enabled && !(PORTB & ENABLE_PIN)); }
bool board_trigger_is_active(void) { return !(PIND & TRIGGER_PIN); }

static void sleep_until_needed(void) {
    cli();
    while (!poll_is_due) {
        /* The instruction after sei runs before any interrupt, so a wake-up cannot slip in between. */
        __asm__ volatile("sei\n\tsleep\n\tnop" ::: "memory");
        cli();
    }
    poll_is_due = false;
    sei();
}

int main(void) {
    MCUSR = 0;
    wdt_enable(WDTO_15MS);
    DDRB = ENABLE_PIN;
    PORTD = STOP_PIN | TRIGGER_PIN; /* pull-ups */
    PORTB = ENCODER_0_PINS;
    DDRD = DUTY_PINS | DIRECTION_PINS;
    PCICR = _BV(PCIE0) | _BV(PCIE1);

    TCCR1A = _BV(COM1A1) | _BV(COM1B1) | _BV(WGM11) | _BV(WGM10); /* 10-bit fast PWM, 15.6 kHz */
    TCCR1B = _BV(WGM12) | _BV(CS10);
    dm_init(&abilities);
    DDRB = ENABLE_PIN | PWM_PINS;
    /* Only now, with a duty of zero in both registers: 8-bit fast PWM, 7.8 kHz. */
    TCCR0A = _BV(COM0A1) | _BV(COM0A0) | _BV(COM0B1) | _BV(COM0B0) | _BV(WGM01) | _BV(WGM00);
    TCCR0B = _BV(CS01);

    ADCSRA = _BV(ADEN) | _BV(ADPS2) | _BV(ADPS0); /* 500 kHz: 26 us a conversion */
    DIDR0 = 0x3F;
    board_read_sensor(0); /* the first conversion is slower, and less exact */

    UCSR0A = _BV(U2X0);
    UBRR0 = DM_UART_DIVISOR - 1;
    UCSR0C = _BV(UCSZ01) | _BV(UCSZ00);
    UCSR0B = _BV(RXCIE0) | _BV(RXEN0) | _BV(TXEN0);

    TCCR2A = _BV(WGM21); /* clear on compare */
    TIMSK2 = _BV(OCIE2A);
    board_set_period(abilities.max_period_ns); /* its beats wake the loop to feed the watchdog and poll the stop */

    SMCR = _BV(SE); /* idle mode: the timers and the UART run on */
    for (;;) {
        wdt_reset();
        dm_poll();
        if (!dm_is_busy()) sleep_until_needed();
    }
}
