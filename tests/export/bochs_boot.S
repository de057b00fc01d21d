/* Takes a PC from reset to 64-bit mode with AVX-512 on, makes one call, and stops the emulator.

   `.rom` is the BIOS, which the processor sees at 0xF0000. bochs.py has the other addresses. */
        .set ROM, 0xF0000

        .section .rom, "ax"
        .code16
start:  cli
        mov $tables, %eax
        mov %eax, %cr3
        mov $0x40620, %eax              /* OSXSAVE, OSXMMEXCPT, OSFXSR and PAE. */
        mov %eax, %cr4
        mov $0xC0000080, %ecx           /* Long mode, in EFER. */
        rdmsr
        or $0x100, %eax
        wrmsr
        lgdtl %cs:descriptor - start
        mov $0x80000033, %eax           /* Paging, protection and the FPU. */
        mov %eax, %cr0
        ljmpl $8, $enter

        .balign 8
segments:
        .quad 0, 0x00209B0000000000
descriptor:
        .word 15
        .long ROM + segments - start

        .org 0xFFF0
        ljmp $ROM >> 4, $0
        .org 0x10000

        .text
        .code64
        .globl enter, memcpy, memmove, memset
tables: .quad 1f + 3                    /* One of each level, down to a page of 1 GB. */
        .balign 4096, 0
1:      .quad 0x83
        .balign 4096, 0

enter:  xor %ecx, %ecx
        xor %edx, %edx
        mov $0xE7, %eax                 /* The x87, SSE, AVX and the three parts of AVX-512. */
        xsetbv
        mov $REQUEST, %esp
        mov (%rsp), %edi
        lea 8(%rsp), %rsi
        call dispatch
        mov %rax, (%rsp)
        xchg %bx, %bx                   /* Bochs's breakpoint. */

memcpy:
memmove:
        mov %rdi, %rax
        mov %rdx, %rcx
        cmp %rsi, %rdi
        jbe 1f
        lea -1(%rdi, %rdx), %rdi
        lea -1(%rsi, %rdx), %rsi
        std
1:      rep movsb
        cld
        ret

memset: mov %rdi, %r8
        mov %esi, %eax
        mov %rdx, %rcx
        rep stosb
        mov %r8, %rax
        ret

        .section .note.GNU-stack, ""
