// A few thousand instructions of many kinds, on a path that does not soon repeat. Only calls start with
// 0xe8, and only system calls with 0x0f.
    .globl _start
_start:
    mov $27, %ebx
    mov $3, %ebp
1:  call next_number
    cmp $1, %ebx
    jne 1b
    mov $39, %eax
    syscall
    imul $97, %ebp, %ebx
    dec %ebp
    jnz 1b
    mov $231, %eax
    xor %edi, %edi
    syscall

next_number:
    push %rbp
    test $1, %bl
    jz 1f
    lea 1(%rbx,%rbx,2), %ebx
    pop %rbp
    ret
1:  call halve
    pop %rbp
    ret

halve:
    mov %ebx, %eax
    xor %edx, %edx
    mov $2, %ecx
    div %ecx
    mov %eax, %ebx
    mov %ebx, -8(%rsp)
    ret

    .section .note.GNU-stack, "", @progbits
