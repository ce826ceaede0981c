#include "base/asm.h"

// void skidless_ptrace_stop(void* vector_state, uint64_t vector_mask)
// The real vector registers are the guest's meanwhile, so the kernel serves every request for them.
    .text
    .balign 16
SYMBOL(skidless_ptrace_stop)
    mov %esi, %eax
    mov %rsi, %rdx
    shr $32, %rdx
    xrstor64 (%rdi)
    int3
SYMBOL(skidless_ptrace_stopped)
    xsave64 (%rdi)
    movl $0x1f80, -4(%rsp)
    ldmxcsr -4(%rsp)
    ret

NO_EXECUTABLE_STACK
