#include "base/asm.h"

// A signal can find the guest's FS and alignment-check flag in place. Compiled code needs ours.
    .text
    .balign 16
SYMBOL(skidless_signal_entry)
    pushf
    andl $~0x40000, (%rsp)
    popf
    push %rbx
    rdfsbase %rbx
    mov skidless_runtime_fs(%rip), %rax
    wrfsbase %rax
    call skidless_catch_signal
    wrfsbase %rbx
    pop %rbx
    ret

SYMBOL(skidless_signal_return)
    mov $15, %rax                   // rt_sigreturn
    syscall

NO_EXECUTABLE_STACK
