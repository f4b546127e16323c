/* From the internal oscillator, on which the chip starts, to 168 MHz from a crystal. Every wait is bounded. */
#ifndef CLOCK_H
#define CLOCK_H

#include <stdbool.h>

#include "registers.h"

#define INTERNAL_MHZ 16u
#define CORE_MHZ 168u
#define FLASH_WAIT_STATES 5u  /* for 168 MHz at 2.7 V or more */
#define CRYSTAL_POLLS 300000u /* over 0.1 s; a crystal usually starts in 2 ms */
#define CLOCK_POLLS 10000u    /* over 3 ms; the PLL locks in 0.3 ms */
#define CRYSTAL_DIVISOR 31u
#define CAPTURES 16u /* each of 8 cycles of the divided crystal */

static bool comes_to(volatile uint32_t *status, uint32_t mask, uint32_t value, uint32_t polls) {
    while (polls > 0 && (*status & mask) != value) polls--;
    return polls > 0;
}

/* The internal oscillator's cycles in so many CAPTURES, or 0. */
static uint32_t time_the_crystal(void) {
    RCC_CFGR = RCC_CFGR_RTCPRE(CRYSTAL_DIVISOR);
    RCC_APB2ENR |= RCC_TIM11EN;
    (void)RCC_APB2ENR; /* a peripheral needs a moment after its clock starts */
    TIM11_OR = TIM11_OR_HSE_RTC;
    TIM_CCMR1(TIM11) = TIM_CCMR1_CAPTURE_EVERY_8;
    TIM_CCER(TIM11) = TIM_CCER_CC1E;
    TIM_CR1(TIM11) = TIM_CR1_CEN;
    uint32_t first = 0, last = 0;
    for (uint32_t capture = 0; capture <= CAPTURES; capture++) {
        if (!comes_to(&TIM_SR(TIM11), TIM_SR_CC1IF, TIM_SR_CC1IF, CLOCK_POLLS)) return 0;
        last = TIM_CCR(TIM11, 0); /* reading it clears the flag */
        if (capture == 0) first = last;
    }
    return (uint16_t)(last - first);
}

/* Boards differ in their crystals, and a wrong guess would overclock the chip. 0 if it is none of the usual ones. */
static uint32_t crystal_mhz(void) {
    static const uint8_t usual[] = {8, 12, 16, 24, 25};
    const uint32_t exact = CAPTURES * 8 * CRYSTAL_DIVISOR * INTERNAL_MHZ; /* cycles times MHz */
    uint32_t cycles = time_the_crystal(), nearest = 0, least_error = exact * 3 / 100;
    for (uint32_t choice = 0; choice < sizeof usual; choice++) {
        uint32_t product = cycles * usual[choice], error = product > exact ? product - exact : exact - product;
        if (error < least_error) nearest = usual[choice], least_error = error;
    }
    return nearest;
}

static bool run_on_the_pll(uint32_t input_mhz) {
    /* 1 MHz into the PLL and 336 MHz within it. */
    RCC_PLLCFGR = (RCC_PLLCFGR & RCC_PLLCFGR_RESERVED) | RCC_PLLCFGR_FROM_HSE(input_mhz, 2 * CORE_MHZ, 2u, 7u);
    RCC_CR |= RCC_CR_PLLON;
    FLASH_ACR = FLASH_WAIT_STATES | FLASH_ACR_PREFETCH_AND_CACHES;
    if (!comes_to(&RCC_CR, RCC_CR_PLLRDY, RCC_CR_PLLRDY, CLOCK_POLLS)) return false;
    if (!comes_to(&FLASH_ACR, FLASH_ACR_LATENCY, FLASH_WAIT_STATES, CLOCK_POLLS)) return false;
    RCC_CFGR = RCC_CFGR_APB1_OVER_4 | RCC_CFGR_APB2_OVER_2;
    RCC_CFGR |= RCC_CFGR_SW_PLL;
    return comes_to(&RCC_CFGR, RCC_CFGR_SWS, RCC_CFGR_SWS_PLL, CLOCK_POLLS);
}

/* True at 168 MHz, with APB2 and the timers of APB1 at half of that. False with every clock at the internal 16 MHz. */
static bool start_the_crystal(void) {
    RCC_CFGR = 0; /* a boot loader that jumps here may leave the PLL on */
    comes_to(&RCC_CFGR, RCC_CFGR_SWS, 0, CLOCK_POLLS);
    RCC_CR = (RCC_CR & ~RCC_CR_PLLON) | RCC_CR_HSEON;
    uint32_t input_mhz = comes_to(&RCC_CR, RCC_CR_HSERDY, RCC_CR_HSERDY, CRYSTAL_POLLS) ? crystal_mhz() : 0;
    if (input_mhz != 0 && run_on_the_pll(input_mhz)) {
        RCC_CR |= RCC_CR_CSSON; /* a crystal that stops raises the non-maskable interrupt */
        return true;
    }
    RCC_CFGR = 0;
    comes_to(&RCC_CFGR, RCC_CFGR_SWS, 0, CLOCK_POLLS);
    RCC_CR &= ~(RCC_CR_PLLON | RCC_CR_HSEON);
    return false;
}

#endif
