#include "base/asm.h"

// The kernel starts the runtime here. libc starts on the stack that startup.cpp has made for it.
    .text
SYMBOL(skidless_entry)
    mov %rsp, %rdi
    call skidless_prepare_start
    mov %rax, %rsp
    xor %edx, %edx
    jmp _start

NO_EXECUTABLE_STACK
