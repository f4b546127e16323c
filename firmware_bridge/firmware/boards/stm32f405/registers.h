/* The few STM32F405 registers in use, named as in the reference manual RM0090. */
#ifndef REGISTERS_H
#define REGISTERS_H

#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define BIT(number) (1u << (number))

#define RCC_CR REGISTER(0x40023800)
#define RCC_PLLCFGR REGISTER(0x40023804)
#define RCC_CFGR REGISTER(0x40023808)
#define RCC_CR_HSEON BIT(16)
#define RCC_CR_HSERDY BIT(17)
#define RCC_CR_CSSON BIT(19)
#define RCC_CR_PLLON BIT(24)
#define RCC_CR_PLLRDY BIT(25)
#define RCC_PLLCFGR_RESERVED 0xF0BC8000u
#define RCC_PLLCFGR_FROM_HSE(m, n, p, q) ((m) | (n) << 6 | ((p) / 2 - 1) << 16 | BIT(22) | (q) << 24)
#define RCC_CFGR_SW_PLL 2u
#define RCC_CFGR_SWS (3u << 2)
#define RCC_CFGR_SWS_PLL (2u << 2)
#define RCC_CFGR_APB1_OVER_4 (5u << 10)
#define RCC_CFGR_APB2_OVER_2 (4u << 13)
#define RCC_CFGR_RTCPRE(divisor) ((divisor) << 16)
#define FLASH_ACR REGISTER(0x40023C00)
#define FLASH_ACR_LATENCY 7u
#define FLASH_ACR_PREFETCH_AND_CACHES (BIT(8) | BIT(9) | BIT(10))

#define RCC_AHB1ENR REGISTER(0x40023830)
#define RCC_APB1ENR REGISTER(0x40023840)
#define RCC_APB2ENR REGISTER(0x40023844)
#define RCC_GPIO_A_B_C (BIT(0) | BIT(1) | BIT(2))
#define RCC_TIM2_3_4EN (BIT(0) | BIT(1) | BIT(2))
#define RCC_TIM7EN BIT(5)
#define RCC_TIM11EN BIT(18)
#define RCC_DACEN BIT(29)
#define RCC_USART1EN BIT(4)
#define RCC_ADC1EN BIT(8)

#define GPIOA 0x40020000u
#define GPIOB 0x40020400u
#define GPIOC 0x40020800u
#define GPIO_MODER(port) REGISTER((port) + 0x00)
#define GPIO_PUPDR(port) REGISTER((port) + 0x0C)
#define GPIO_IDR(port) REGISTER((port) + 0x10)
#define GPIO_BSRR(port) REGISTER((port) + 0x18)
#define GPIO_AFR(port, pin) REGISTER((port) + 0x20 + (pin) / 8 * 4)
enum { MODE_INPUT, MODE_OUTPUT, MODE_ALTERNATE, MODE_ANALOG };
enum { PULL_NONE, PULL_UP };

#define USART1_SR REGISTER(0x40011000)
#define USART1_DR REGISTER(0x40011004)
#define USART1_BRR REGISTER(0x40011008)
#define USART1_CR1 REGISTER(0x4001100C)
#define USART_SR_ORE BIT(3)
#define USART_SR_RXNE BIT(5)
#define USART_SR_TXE BIT(7)
#define USART_CR1_RE BIT(2)
#define USART_CR1_TE BIT(3)
#define USART_CR1_RXNEIE BIT(5)
#define USART_CR1_TXEIE BIT(7)
#define USART_CR1_UE BIT(13)
#define USART1_ALTERNATE_FUNCTION 7u
#define USART1_IRQ 37

#define ADC1_SR REGISTER(0x40012000)
#define ADC1_CR2 REGISTER(0x40012008)
#define ADC1_SMPR1 REGISTER(0x4001200C)
#define ADC1_SQR3 REGISTER(0x40012034)
#define ADC1_DR REGISTER(0x4001204C)
#define ADC_CCR REGISTER(0x40012304)
#define ADC_CCR_APB2_OVER_4 BIT(16)
#define ADC_SR_EOC BIT(1)
#define ADC_CR2_ADON BIT(0)
#define ADC_CR2_SWSTART BIT(30)

#define DAC_CR REGISTER(0x40007400)
#define DAC_DHR12R1 REGISTER(0x40007408)
#define DAC_DHR12R2 REGISTER(0x40007414)
#define DAC_CR_EN1_EN2 (BIT(0) | BIT(16))

#define TIM2 0x40000000u
#define TIM3 0x40000400u
#define TIM4 0x40000800u
#define TIM7 0x40001400u
#define TIM11 0x40014800u
#define TIM7_IRQ 55
#define TIM_CR1(timer) REGISTER((timer) + 0x00)
#define TIM_SMCR(timer) REGISTER((timer) + 0x08)
#define TIM_DIER(timer) REGISTER((timer) + 0x0C)
#define TIM_SR(timer) REGISTER((timer) + 0x10)
#define TIM_CCMR1(timer) REGISTER((timer) + 0x18)
#define TIM_CCER(timer) REGISTER((timer) + 0x20)
#define TIM_CNT(timer) REGISTER((timer) + 0x24)
#define TIM_PSC(timer) REGISTER((timer) + 0x28)
#define TIM_ARR(timer) REGISTER((timer) + 0x2C)
#define TIM_CCR(timer, channel) REGISTER((timer) + 0x34 + 4u * (channel))
#define TIM11_OR REGISTER(TIM11 + 0x50)
#define TIM11_OR_HSE_RTC 2u
#define TIM_DIER_UIE BIT(0)
#define TIM_CR1_CEN BIT(0)
#define TIM_SMCR_ENCODER_ON_BOTH_INPUTS 3u
#define TIM_SR_UIF BIT(0)
#define TIM_SR_CC1IF BIT(1)
#define TIM_CCMR1_INPUTS(filter) (0x0101u * (1u | (filter) << 4))
#define TIM_FILTER_8_CYCLES 3u
#define TIM_FILTER_48_CYCLES 8u
#define TIM_CCMR1_CAPTURE_EVERY_8 0x0Du
#define TIM_CCMR1_PRELOADED_PWM 0x6868u /* OCxM = 6 and OCxPE: high while the count is below CCRx */
#define TIM_CCER_CC1E BIT(0)
#define TIM_CCER_CC1E_CC2E (BIT(0) | BIT(4))
#define TIM2_ALTERNATE_FUNCTION 1u
#define TIM3_4_ALTERNATE_FUNCTION 2u

#define IWDG_KR REGISTER(0x40003000)
#define IWDG_RLR REGISTER(0x40003008)
#define IWDG_START 0xCCCCu
#define IWDG_UNLOCK 0x5555u
#define IWDG_FEED 0xAAAAu

#define SYST_CSR REGISTER(0xE000E010)
#define SYST_RVR REGISTER(0xE000E014)
#define SYST_CVR REGISTER(0xE000E018)
#define SYST_RUN_WITH_INTERRUPT_ON_CORE_CLOCK (BIT(0) | BIT(1) | BIT(2))
#define SYST_MOST_CYCLES (1u << 24)
#define NVIC_ISER1 REGISTER(0xE000E104)
#define NVIC_ISPR1 REGISTER(0xE000E204)
#define SCB_CPACR REGISTER(0xE000ED88)
#define SCB_CPACR_FPU (15u << 20)
#define DBGMCU_CR REGISTER(0xE0042004)
#define DBGMCU_CR_DBG_SLEEP BIT(0)
#define SCB_VTOR REGISTER(0xE000ED08)
#define FLASH_START 0x08000000u

#endif
