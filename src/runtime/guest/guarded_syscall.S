#include "base/asm.h"

// long skidless_guarded_syscall(long number, const uint64_t* args, const uint32_t* holding)
// A signal that lands between `check` and `done` is dealt with by HostKernel::cancel_call.
    .text
    .balign 16
SYMBOL(skidless_guarded_syscall)
    mov %rdi, %rax
    mov %rdx, %r11
    mov (%rsi), %rdi
    mov 16(%rsi), %rdx
    mov 24(%rsi), %r10
    mov 32(%rsi), %r8
    mov 40(%rsi), %r9
    mov 8(%rsi), %rsi
    xor %ecx, %ecx
SYMBOL(skidless_guarded_syscall_check)
    cmpl $0, (%r11)
    jne 1f
    syscall
SYMBOL(skidless_guarded_syscall_done)
    ret
1:  mov $-513, %rax                 // kNotStarted
    ret

NO_EXECUTABLE_STACK
