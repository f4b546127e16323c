ENTRY(on_reset)

MEMORY {
    FLASH (rx) : ORIGIN = 0x08000000, LENGTH = 1000K
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 128K
}

SECTIONS {
    .text : {
        KEEP(*(.vectors)) *(.text*) *(.rodata*) . = ALIGN(4);
        constructors_start = .; KEEP(*(.init_array*)) constructors_end = .;
    } > FLASH
    .ARM.extab : { *(.ARM.extab*) } > FLASH
    .ARM.exidx : { __exidx_start = .; *(.ARM.exidx*) __exidx_end = .; } > FLASH
    .mailbox (NOLOAD) : { KEEP(*(.mailbox)) } > RAM
    .data : ALIGN(8) { data_start = .; *(.data*) . = ALIGN(4); data_end = .; } > RAM AT > FLASH
    .bss (NOLOAD) : { *(.bss*) *(COMMON) . = ALIGN(8); bss_end = .; end = .; } > RAM
    data_image = LOADADDR(.data);
    stack_top = ORIGIN(RAM) + LENGTH(RAM);
}
