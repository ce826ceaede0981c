#include <asm/unistd.h>

#include "base/asm.h"

    .text
// long skidless_clone(long number, const uint64_t args[5], void (*entry)(void*), void* argument)
// The child has a new stack, and never returns.
SYMBOL(skidless_clone)
    push %rbx
    mov %rdi, %rax
    mov %rdx, %rbx
    mov %rcx, %r9
    mov (%rsi), %rdi
    mov 16(%rsi), %rdx
    mov 24(%rsi), %r10
    mov 32(%rsi), %r8
    mov 8(%rsi), %rsi
    syscall
    test %rax, %rax
    jz 1f
    pop %rbx
    ret
1:  xor %ebp, %ebp
    mov %r9, %rdi
    call *%rbx
    ud2

// void skidless_switch_stack(void* argument, void (*entry)(void*), void* top)
SYMBOL(skidless_switch_stack)
    mov %rdx, %rsp
    xor %ebp, %ebp
    call *%rsi
    ud2

// void skidless_unmap_and_exit(void* stack, size_t size, int status)
SYMBOL(skidless_unmap_and_exit)
    mov $__NR_munmap, %eax
    syscall
    mov %edx, %edi
    mov $__NR_exit, %eax
    syscall
    ud2

NO_EXECUTABLE_STACK
