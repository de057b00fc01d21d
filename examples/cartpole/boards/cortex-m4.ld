/* The memory of a small chip, though the board has more. */
MEMORY {
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 64K
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 8K
}
SECTIONS {
    .text : { KEEP(*(.start)) *(.text*) *(.rodata* .srodata*) } > FLASH
    .data : { data_start = .; *(.data* .sdata*) data_end = .; } > RAM AT > FLASH
    .bss (NOLOAD) : { bss_start = .; *(.bss* .sbss*) bss_end = .; } > RAM
    /DISCARD/ : { *(.ARM.exidx*) *(.eh_frame*) }
}
data_load = LOADADDR(.data);
stack_top = ORIGIN(RAM) + LENGTH(RAM);
