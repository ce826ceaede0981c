// Calls ThreadModels::at_gate from translated code, for a fraction of what leaving the cache costs: it saves
// only what code for plain x86-64 can change. So at_gate must call nothing of libc's, which uses AVX.
//   rcx: where to go on, and then the result
// Preserves the flags and every other register.
#include "runtime/engine/scratch.h"

#define CALLER_SAVED rax, rdx, rsi, rdi, r8, r9, r10, r11
#define CALLER_SAVED_BACKWARD r11, r10, r9, r8, rdi, rsi, rdx, rax
#define VECTORS 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15

// A build with -march can change more. It saves that in the area that skidless_enter has pushed, with its mask.
.macro whole_vectors operation
#ifdef __AVX__
    mov %gs:SCRATCH_HOST_SP, %rsi
    mov (%rsi), %eax
    mov 4(%rsi), %edx
    mov 8(%rsi), %rsi
    \operation (%rsi)
#endif
.endm

    .text
    .balign 16
    .globl skidless_gate
    .hidden skidless_gate
skidless_gate:
    mov %rcx, %gs:SCRATCH_JUMP
    mov %rsp, %rcx
    mov %gs:SCRATCH_HOST_SP, %rsp   // 8 above a multiple of 16
    push %rcx
    pushf
    testl $0x40400, (%rsp)          // compiled code needs the direction and alignment flags clear
    jz 1f
    push $0x202
    popf
1:
.irp reg, CALLER_SAVED
    push %\reg
.endr
    rdfsbase %rax
    push %rax
    mov %gs:SCRATCH_HOST_FS, %rax
    wrfsbase %rax
    sub $256, %rsp
.irp n, VECTORS
    movaps %xmm\n, 16 * \n(%rsp)
.endr
    whole_vectors xsave64
    mov %gs:SCRATCH_GATE_OWNER, %rdi
    call skidless_at_gate
    mov %rax, %rcx
    whole_vectors xrstor64
.irp n, VECTORS
    movaps 16 * \n(%rsp), %xmm\n
.endr
    add $256, %rsp
    pop %rax
    wrfsbase %rax
.irp reg, CALLER_SAVED_BACKWARD
    pop %\reg
.endr
    popf
    pop %rsp
    jmp *%gs:SCRATCH_JUMP

    .section .note.GNU-stack, "", @progbits
