/* STM32F405 on its internal 16 MHz oscillator, so that it runs whatever crystal a board has.
 * The pins are in docs/hardware.md. */
/* build
tool_prefix = "arm-none-eabi-"
packages = "gcc-arm-none-eabi"
flags = "-mcpu=cortex-m4 -mthumb -O2 -flto -ffreestanding -nostdlib -Tlink.ld"
uart_hz = 16_000_000
least_divisor = 16
*/
#include "dm_board.h"
#include "registers.h"

#define CLOCK_HZ 16000000u
#define ENABLE_PIN 12 /* these three are on port B */
#define STOP_PIN 13
#define TRIGGER_PIN 14
#define FIRST_ADC_INPUT 10 /* PC0 */
#define SENSORS 6
#define OUTPUT_LIMIT 28600 /* the buffered DAC stays 0.2 V from either rail of 3.3 V */
#define ADC_POLLS 200 /* several times what a conversion takes */
#define FIRST_DUTY_PIN 0 /* these two are on port A */
#define FIRST_DIRECTION_PIN 2
#define FIRST_ENCODER_PIN 6 /* on port A for encoder 0, and on port B for encoder 1 */
#define PWM_COUNTS 1024u    /* 15.6 kHz */

static void set_pin(uint32_t port, uint32_t pin, uint32_t mode, uint32_t pull) {
    GPIO_PUPDR(port) = (GPIO_PUPDR(port) & ~(3u << 2 * pin)) | pull << 2 * pin;
    GPIO_MODER(port) = (GPIO_MODER(port) & ~(3u << 2 * pin)) | mode << 2 * pin;
}

static void connect_pin(uint32_t port, uint32_t pin, uint32_t function, uint32_t pull) {
    GPIO_AFR(port, pin) = (GPIO_AFR(port, pin) & ~(15u << pin % 8 * 4)) | function << pin % 8 * 4;
    set_pin(port, pin, MODE_ALTERNATE, pull);
}

static void start_encoder(uint8_t channel) {
    uint32_t timer = channel == 0 ? TIM3 : TIM4, port = channel == 0 ? GPIOA : GPIOB;
    connect_pin(port, FIRST_ENCODER_PIN, TIM3_4_ALTERNATE_FUNCTION, PULL_UP);
    connect_pin(port, FIRST_ENCODER_PIN + 1, TIM3_4_ALTERNATE_FUNCTION, PULL_UP);
    TIM_CCMR1(timer) = TIM_CCMR1_FILTERED_INPUTS;
    TIM_SMCR(timer) = TIM_SMCR_ENCODER_ON_BOTH_INPUTS;
    TIM_ARR(timer) = UINT16_MAX;
    TIM_CR1(timer) = TIM_CR1_CEN;
}

static bool read_encoder(uint8_t channel, uint16_t *count) {
    *count = (uint16_t)TIM_CNT(channel == 0 ? TIM3 : TIM4);
    return true; /* the timer does not report a missed edge */
}

static void write_duty(uint8_t channel, uint16_t duty) {
    TIM_CCR(TIM2, channel) = duty / (32768u / PWM_COUNTS);
    TIM_SR(TIM2) = ~TIM_SR_UIF;
}

static bool duty_has_settled(uint8_t channel) {
    (void)channel;
    return TIM_SR(TIM2) & TIM_SR_UIF;
}

static void write_direction(uint8_t channel, bool is_negative) {
    GPIO_BSRR(GPIOA) = BIT(FIRST_DIRECTION_PIN + channel + (is_negative ? 0 : 16));
}

static const dm_encoders encoders = {2, start_encoder, read_encoder};
static const dm_bridges bridges = {2, 11, write_duty, duty_has_settled, write_direction};
static const dm_abilities abilities = {
    .name = "stm32f405", .actuators = 2, .sensors = SENSORS, .output_bits = 12, .output_limit = OUTPUT_LIMIT,
    .min_period_ns = 500000u, .max_period_ns = 1000000000u, .encoders = &encoders, .bridges = &bridges,
};

static void on_tick(void) { dm_ticks++; }

static void on_byte(void) {
    (void)USART1_SR; /* reading it, then the data, also clears an overrun */
    dm_ring_put(&dm_received, (uint8_t)USART1_DR);
}

void board_start_sending(void) {}

bool board_set_period(uint32_t period_ns) {
    if (period_ns % 125 != 0) return false; /* two cycles */
    SYST_CSR = 0;
    SYST_RVR = period_ns / 125 * 2 - 1;
    SYST_CVR = 0;
    SYST_CSR = SYST_RUN_WITH_INTERRUPT_ON_CORE_CLOCK;
    return true;
}

int16_t board_read_sensor(uint8_t channel) {
    ADC1_SQR3 = FIRST_ADC_INPUT + channel;
    ADC1_CR2 = ADC_CR2_ADON | ADC_CR2_SWSTART;
    for (uint32_t poll = 0; poll < ADC_POLLS; poll++) {
        if (ADC1_SR & ADC_SR_EOC) return dm_code_from_adc((uint16_t)ADC1_DR, 12);
    }
    return 32767; /* the host takes a converter that never finishes for a stuck sensor */
}

void board_write_actuator(uint8_t channel, int16_t code) {
    uint32_t level = (uint32_t)(2048 + code / 16);
    if (channel == 0) {
        DAC_DHR12R1 = level;
    } else {
        DAC_DHR12R2 = level;
    }
}

void board_enable_amplifiers(bool on) { GPIO_BSRR(GPIOB) = on ? BIT(ENABLE_PIN) : BIT(16 + ENABLE_PIN); }
bool board_stop_is_open(void) { return GPIO_IDR(GPIOB) & BIT(STOP_PIN); }
bool board_trigger_is_active(void) { return !(GPIO_IDR(GPIOB) & BIT(TRIGGER_PIN)); }

static void run(void) {
    IWDG_KR = IWDG_START;
    IWDG_KR = IWDG_UNLOCK;
    IWDG_RLR = 128; /* 16 ms of the nominal 32 kHz over 4 */

    RCC_AHB1ENR |= RCC_GPIO_A_B_C;
    RCC_APB1ENR |= RCC_DACEN | RCC_TIM2_3_4EN;
    RCC_APB2ENR |= RCC_USART1EN | RCC_ADC1EN;
    (void)RCC_APB2ENR; /* a peripheral needs a moment after its clock starts */

    dm_init(&abilities);
    set_pin(GPIOB, ENABLE_PIN, MODE_OUTPUT, PULL_NONE);
    set_pin(GPIOB, STOP_PIN, MODE_INPUT, PULL_UP);
    set_pin(GPIOB, TRIGGER_PIN, MODE_INPUT, PULL_UP);
    set_pin(GPIOA, 4, MODE_ANALOG, PULL_NONE);
    set_pin(GPIOA, 5, MODE_ANALOG, PULL_NONE);
    DAC_CR = DAC_CR_EN1_EN2;

    TIM_ARR(TIM2) = PWM_COUNTS - 1;
    TIM_CCMR1(TIM2) = TIM_CCMR1_PRELOADED_PWM;
    TIM_CCER(TIM2) = TIM_CCER_CC1E_CC2E;
    TIM_CR1(TIM2) = TIM_CR1_CEN;
    for (uint32_t channel = 0; channel < bridges.channels; channel++) {
        connect_pin(GPIOA, FIRST_DUTY_PIN + channel, TIM2_ALTERNATE_FUNCTION, PULL_NONE);
        set_pin(GPIOA, FIRST_DIRECTION_PIN + channel, MODE_OUTPUT, PULL_NONE);
    }

    for (uint32_t pin = 0; pin < SENSORS; pin++) {
        set_pin(GPIOC, pin, MODE_ANALOG, PULL_NONE);
        ADC1_SMPR1 |= 3u << 3 * pin; /* 56 cycles at 8 MHz: 8.5 us a conversion */
    }
    ADC1_CR2 = ADC_CR2_ADON;

    connect_pin(GPIOA, 9, USART1_ALTERNATE_FUNCTION, PULL_NONE);
    connect_pin(GPIOA, 10, USART1_ALTERNATE_FUNCTION, PULL_UP);
    USART1_BRR = (CLOCK_HZ + DM_BAUD / 2) / DM_BAUD;
    USART1_CR1 = USART_CR1_UE | USART_CR1_TE | USART_CR1_RE | USART_CR1_RXNEIE;
    NVIC_ISER1 = BIT(USART1_IRQ - 32);

    for (;;) {
        IWDG_KR = IWDG_FEED;
        dm_poll();
        if (!dm_ring_is_empty(&dm_to_send) && (USART1_SR & USART_SR_TXE)) {
            USART1_DR = (uint32_t)dm_ring_take(&dm_to_send);
        }
    }
}

/* Start-up. The linker script defines these addresses. */

extern uint32_t data_image[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];

void on_reset(void) {
    SCB_VTOR = FLASH_START; /* a boot loader that jumps here leaves its own vectors in place */
    const uint32_t *from = data_image;
    for (uint32_t *to = data_start; to < data_end; to++) *to = *from++;
    for (uint32_t *to = bss_start; to < bss_end; to++) *to = 0;
    __asm__ volatile("" ::: "memory"); /* the compiler cannot see that those loops wrote every variable */
    run();
}

static void on_crash(void) {
    board_enable_amplifiers(false);
    for (uint8_t channel = 0; channel < bridges.channels; channel++) write_duty(channel, 0);
    for (;;) { /* until the watchdog resets the chip */
    }
}

/* Entry n is exception n + 1. Every other fault escalates to the hard fault. */
__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[15 + USART1_IRQ + 1])(void);
} vectors = {stack_top, {on_reset, on_crash, on_crash, [14] = on_tick, [15 + USART1_IRQ] = on_byte}};
