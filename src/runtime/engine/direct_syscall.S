// Translated code comes here for a `syscall`, with the next instruction's address in %rcx, the guest's %rcx
// spilled, and the exit that would ask the runtime in the scratch.
#include "base/asm.h"
#include "runtime/engine/direct_syscall.h"
#include "runtime/engine/scratch.h"

#define FIELD(offset) %gs:SCRATCH_DIRECT + offset

// The frame, on the host's stack.
#define SAVED_RAX   0
#define SAVED_NEXT  8
#define SAVED_FLAGS 16

.macro leave_frame
    mov %gs:SCRATCH_LOOKUP, %rbx
    pop %rax
    pop %rcx
    popf
    mov %gs:SCRATCH_JUMP, %rsp
.endm

    .text
    .balign 64
SYMBOL(skidless_direct_syscall)
    mov %rsp, %gs:SCRATCH_JUMP
    mov %rbx, %gs:SCRATCH_LOOKUP
    mov %gs:SCRATCH_HOST_SP, %rsp
    pushf
    push %rcx
    push %rax

    test %r11, %r11
    jns .Ldecline
    cmp $DIRECT_NUMBERS, %rax
    jae .Ldecline
    mov FIELD(DIRECT_FILTER), %rcx
    cmpq $0, (%rcx)
    jne .Ldecline
    mov FIELD(DIRECT_RULES), %rcx
    movzbl (%rcx, %rax), %ebx
    test $DIRECT_ALLOWED, %bl
    jz .Ldecline

    cmp $DIRECT_DECLINED_IOCTL, %esi
    je .Ldecline
    test $DIRECT_FD_FIRST, %bl
    jz 2f
    test %edi, %edi
    js 2f
    mov FIELD(DIRECT_OWN_FDS), %rcx
    mov FIELD(DIRECT_OWN_COUNT), %rax
1:  cmp -4(%rcx, %rax, 4), %edi
    je .Ldecline
    dec %eax
    jnz 1b

2:  test $DIRECT_FLAGS_R10 | DIRECT_FLAGS_RDX, %bl
    jz .Lallowed
    mov %r10d, %eax
    test $DIRECT_FLAGS_RDX, %bl
    cmovnz %edx, %eax
    test $DIRECT_NO_FOLLOW, %eax
    jnz .Lallowed
SYMBOL(skidless_direct_syscall_access)
    cmpb $0, (%rsi)
    je .Lallowed
SYMBOL(skidless_direct_syscall_decline)
.Ldecline:
    leave_frame
    jmp skidless_leave

    // The call is charged first, since it may never return.
.Lallowed:
    add FIELD(DIRECT_ONE), %r11
    mov %r11, %gs:SLOT_COUNTER
    incq %gs:SLOT_SYSCALLS
    movl $SLOT_SETTLED, %gs:SLOT_STATE
    mov FIELD(DIRECT_PRESENT), %rbx
    movb $0, (%rbx)
    mov FIELD(DIRECT_HOLDING), %r11
    mov SAVED_RAX(%rsp), %rax
    xor %ecx, %ecx
SYMBOL(skidless_direct_syscall_check)
    cmpl $0, (%r11)
    jne .Lnot_started
    syscall
SYMBOL(skidless_direct_syscall_done)
    cmp $DIRECT_NOT_STARTED, %rax
    je .Lnot_started
    mov SAVED_NEXT(%rsp), %rcx
    mov %rcx, %gs:SCRATCH_SPILLS + 8
    mov SAVED_FLAGS(%rsp), %rcx
    mov %rcx, %gs:SCRATCH_GUEST_R11
    cmp $DIRECT_RESTART, %rax
    je .Lagain

    // The result is in %rax, and where to go on is in the frame.
.Lresume:
    mov %rax, %gs:SCRATCH_SPILLS
    movl $EXIT_AFTER_DIRECT_SYSCALL, %gs:SCRATCH_EXIT
    mov $1, %al
    xchg %al, (%rbx)
    mov FIELD(DIRECT_CLOSED), %rcx
    movzbl (%rcx), %eax
    mov FIELD(DIRECT_INTERRUPTED), %rcx
    or (%rcx), %eax
    or skidless_interrupts_all(%rip), %eax
    mov FIELD(DIRECT_FLUSHES), %rcx
    mov (%rcx), %rcx
    xor FIELD(DIRECT_SEEN), %rcx
    mov %gs:SLOT_COUNTER, %r11
    or %rcx, %rax
    jnz 5f
    movl $SLOT_RUNNING, %gs:SLOT_STATE
    leave_frame
    mov %rcx, %rax
    movabs $INDIRECT_TABLE / 8, %rcx
    mov %ax, %cx
    jmp *(, %rcx, 8)
5:  leave_frame
    mov %rcx, %rax
    jmp skidless_leave

.Lnot_started:
    mov FIELD(DIRECT_ONE), %rcx
    sub %rcx, %gs:SLOT_COUNTER
    decq %gs:SLOT_SYSCALLS
    mov %gs:SCRATCH_SPILLS, %rcx
    mov %rcx, %gs:SCRATCH_SPILLS + 8
.Lagain:
    subq $2, SAVED_NEXT(%rsp)
    mov SAVED_RAX(%rsp), %rax
    jmp .Lresume

NO_EXECUTABLE_STACK
