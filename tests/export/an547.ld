/* QEMU's mps3-an547, a Cortex-M55. It starts from the vectors at address 0. */
SECTIONS {
    .vectors 0 : { KEEP(*(.vectors)) }
    .text 0x60000000 : { *(.text* .rodata* .data*) }
    .bss : { *(.bss*) }
    /DISCARD/ : { *(.ARM.exidx*) }
}
