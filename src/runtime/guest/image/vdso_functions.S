#include <asm/unistd.h>

#include "base/asm.h"

// The guest's vDSO functions. The runtime knows their `syscall` by its address, and serves it without one.
.macro function number
    mov $\number, %eax
    syscall
    ret
.endm

    .section .rodata
    .balign 16
SYMBOL(skidless_vdso_functions)         // eight bytes each, in the order of kFunctions
.Lstart:
    function __NR_clock_gettime
    function __NR_gettimeofday
    function __NR_time
    function __NR_getcpu
    function __NR_clock_getres
    mov $-38, %rax                      // any other: ENOSYS
    ret
.Lend:

// So that a signal handler can unwind through them: the return address is always on top of the stack.
SYMBOL(skidless_vdso_unwind_index)
.Lindex:
    .byte 1, 0x1b, 0x03, 0x3b           // version, and the encodings of the next three fields
    .long .Lcommon - .
    .long 1
    .long .Lstart - .Lindex, .Lframe - .Lindex
.Lcommon:
    .long .Lframe - .Lcommon - 4, 0
    .byte 1
    .asciz "zR"
    .byte 1, 0x78, 16, 1, 0x1b          // code and data factors, return column, pointer encoding
    .byte 0x0c, 7, 8                    // frame address = rsp + 8
    .byte 0x90, 1                       // return address at frame address - 8
    .balign 4, 0
.Lframe:
    .long .Lframes_end - .Lframe - 4
    .long . - .Lcommon
    .long .Lstart - ., .Lend - .Lstart
    .byte 0
    .balign 4, 0
.Lframes_end:
    .long 0
SYMBOL(skidless_vdso_end)

NO_EXECUTABLE_STACK
