// The way into translated code and out of it. Outside, FS is the runtime's; inside, the guest's.
#include "runtime/engine/scratch.h"

.macro symbol name
    .globl \name
    .hidden \name
\name:
.endm

.macro each_register action
    \action rcx, 1;  \action rdx, 2;  \action rbx, 3;  \action rbp, 5;  \action rsi, 6;  \action rdi, 7
    \action r8, 8;   \action r9, 9;   \action r10, 10; \action r12, 12; \action r13, 13
    \action r14, 14; \action r15, 15
.endm
.macro load_register name, number
    mov 8 * \number(%rax), %\name
.endm
.macro save_register name, number
    mov %\name, 8 * \number(%rax)
.endm

    .text
    .balign 16
symbol skidless_enter
    push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15
    push %rsi
    push %rdx
    wrgsbase %rdi
    mov %rsp, %gs:SCRATCH_HOST_SP
    rdfsbase %rax
    mov %rax, %gs:SCRATCH_HOST_FS
    mov %edx, %eax
    shr $32, %rdx
    xrstor64 (%rsi)
    mov %gs:SCRATCH_REGISTERS, %rax
    mov REGISTERS_FS_BASE(%rax), %rcx
    wrfsbase %rcx
    push REGISTERS_FLAGS(%rax)
    popf
    each_register load_register
    mov 8 * 4(%rax), %rsp
    mov (%rax), %rax
    mov %gs:SLOT_COUNTER, %r11
    jmp *%gs:SCRATCH_JUMP

// Saves the registers as they are. Cpu::recover works out which of them are the guest's.
    .balign 16
symbol skidless_leave
    mov %rax, %gs:SCRATCH_JUMP
    mov %gs:SCRATCH_REGISTERS, %rax
    each_register save_register
    mov %rsp, 8 * 4(%rax)
    mov %r11, 8 * 11(%rax)
    mov %gs:SCRATCH_JUMP, %rcx
    mov %rcx, (%rax)
    mov %gs:SCRATCH_HOST_SP, %rsp
    pushf
    pop %rcx
    mov %rcx, REGISTERS_FLAGS(%rax)
    test $0x40400, %ecx             // compiled code needs the direction and alignment flags clear
    jz 1f
    push $0x202
    popf
1:  rdfsbase %rcx
    mov %rcx, REGISTERS_FS_BASE(%rax)
    mov %gs:SCRATCH_HOST_FS, %rcx
    wrfsbase %rcx
    pop %rdx
    pop %rsi
    mov %edx, %eax
    shr $32, %rdx
    xsave64 (%rsi)
    ldmxcsr default_mxcsr(%rip)
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx
    ret

    .balign 16
symbol skidless_guarded_copy
    mov %rdx, %rcx
symbol skidless_guarded_copy_access
    rep movsb
symbol skidless_guarded_copy_resume
    mov %rcx, %rax
    ret

// The slow half of an indirect branch: the jump table led to another target's entry, or the budget
// is spent. Looks in the EntryIndex and in the module's SavedIndex, and mends the table or else leaves.
//   the address register: the guest's target     rcx: free     r11: the counter
// Preserves the flags and every other register.
.macro find kind, table, address_reg, skip
    mov %rax, %gs:SCRATCH_LOOKUP
    mov %rdx, %gs:SCRATCH_LOOKUP + 8
    mov %rbx, %gs:SCRATCH_LOOKUP + 16
    mov %rsi, %gs:SCRATCH_LOOKUP + 24
    mov %\address_reg, %rsi
    lahf
    seto %al
    test %r11, %r11
    jns .Lgive_up
    mov %rsi, %rcx
    shr $47, %rcx
    jnz .Lgive_up
    mov %gs:SCRATCH_INDEX, %rbx
    mov (%rbx), %rbx
    mov %rsi, %rcx
    shl $INDEX_KIND_BITS, %rcx
    or $\kind, %rcx
    imul $INDEX_MULTIPLIER, %rcx, %rdx
    shr $INDEX_HASH_SHIFT - 4, %rdx
1:  and (%rbx), %rdx
    cmp INDEX_CELLS(%rbx, %rdx), %rcx
    je 2f
    cmpq $0, INDEX_CELLS(%rbx, %rdx)
    je 3f
    add $16, %rdx
    jmp 1b
2:  mov INDEX_CELLS + 8(%rbx, %rdx), %edx
    test %edx, %edx
    jnz 6f
3:  mov %gs:SCRATCH_MODULES, %rbx
4:  mov (%rbx), %rbx
    test %rbx, %rbx
    jz .Lgive_up
    mov %rsi, %rcx
    sub MODULE_START(%rbx), %rcx
    cmp MODULE_SIZE(%rbx), %rcx
    jae 4b
    mov %ecx, %edx
    shr $SAVED_BUCKET_SHIFT, %edx
    shl $2, %edx
    add MODULE_BUCKETS(%rbx), %rdx
    mov (%rdx), %edx
    shl $3, %rdx
    add MODULE_CELLS(%rbx), %rdx
    shl $INDEX_KIND_BITS, %ecx
    or $\kind, %ecx
5:  add $8, %rdx
    cmp -8(%rdx), %ecx
    ja 5b
    jne .Lgive_up
    mov -4(%rdx), %edx
    shr $SAVED_PROLOGUE_BITS, %edx
    add MODULE_HOT_OFFSET(%rbx), %rdx
6:  lea skidless_routines(%rip), %rbx
    add %rbx, %rdx
    movzwl %si, %ecx
    mov %rdx, \table - TABLES_BEFORE_CODE(%rbx, %rcx, 8)
    lea \skip(%rdx), %rcx
    restore_lookup
    jmp *%rcx
.endm

.macro restore_lookup
    add $0x7f, %al
    sahf
    mov %gs:SCRATCH_LOOKUP, %rax
    mov %gs:SCRATCH_LOOKUP + 8, %rdx
    mov %gs:SCRATCH_LOOKUP + 16, %rbx
    mov %gs:SCRATCH_LOOKUP + 24, %rsi
.endm

    .section .rodata
    .balign 4
default_mxcsr:
    .long 0x1f80

    .balign 64
symbol skidless_routines
.Lgive_up:
    restore_lookup
symbol skidless_routine_leave
    jmp *%gs:SCRATCH_LEAVE
    .balign 16
symbol skidless_routine_empty_return
    mov %rdi, %rsp
    mov -8(%rdi), %rdi
symbol skidless_routine_find_return
    find KIND_RETURN, JUMP_TABLE_SIZE, rdi, RETURN_PROLOGUE
    .balign 16
symbol skidless_routine_find_indirect
    find KIND_INDIRECT, 0, rax, 0
    .balign 64
symbol skidless_routines_end

    .section .note.GNU-stack, "", @progbits
