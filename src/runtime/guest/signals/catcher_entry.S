#include "base/asm.h"

// A signal can find the guest's FS and alignment-check flag in place. Compiled code needs ours.
    .text
    .balign 16
SYMBOL(skidless_signal_entry)
    pushf
    andl $~0x44000, (%rsp)          // and the nested-task flag, with which iret faults
    popf
    push %rbx
    rdfsbase %rbx
    mov skidless_runtime_fs(%rip), %rax
    wrfsbase %rax
    call skidless_catch_signal
    wrfsbase %rbx
    pop %rbx
    test %al, %al
    jnz 1f
    ret

// What rt_sigreturn does, by hand. The ucontext follows the return address.
#define CONTEXT(offset) 8 + offset(%rbx)
#define SAVED(number) CONTEXT(40 + 8 * number)
1:  mov %rsp, %rbx
    mov $14, %eax                   // rt_sigprocmask
    mov $2, %edi                    // SIG_SETMASK
    lea CONTEXT(296), %rsi
    xor %edx, %edx
    mov $8, %r10d
    syscall
    mov SAVED(23), %rcx
    mov 472(%rcx), %eax             // the components that the frame has
    mov 476(%rcx), %edx
    xrstor64 (%rcx)
    push $0x2b
    push SAVED(15)
    push SAVED(17)
    push $0x33
    push SAVED(16)
    mov SAVED(0), %r8;   mov SAVED(1), %r9;   mov SAVED(2), %r10;  mov SAVED(3), %r11
    mov SAVED(4), %r12;  mov SAVED(5), %r13;  mov SAVED(6), %r14;  mov SAVED(7), %r15
    mov SAVED(8), %rdi;  mov SAVED(9), %rsi;  mov SAVED(10), %rbp; mov SAVED(12), %rdx
    mov SAVED(13), %rax; mov SAVED(14), %rcx; mov SAVED(11), %rbx
    iretq

SYMBOL(skidless_signal_return)
    mov $15, %rax                   // rt_sigreturn
    syscall

NO_EXECUTABLE_STACK
