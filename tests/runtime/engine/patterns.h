// The pieces that generated programs are made of. generator.cpp fills in the fields:
//
//     {A} {B}     two different registers     {a} {b}   their low halves
//     {w} {x}     the low word and byte of A  {V} {W}   numbers of vector registers
//     {M}         any memory, for a pattern's first instruction only
//     {D}         RIP-relative memory         {I} {n}   a 32-bit number, and one from 1 to 7
//     {cc}        a condition                 {L}       the start of a label, unique to this use
//     {plain}     a few plain patterns        {body}    statements of any kind
//     {leaf}      a function that others call too
//     {function}  a new function, whose body is any statements
//
// No pattern changes %r15 except to say where a fault resumes, and each leaves %rsp as it was.
#pragma once

#include <array>

namespace skidless::engine::test::patterns {

// clang-format off
inline constexpr std::array kPlain = std::to_array<const char*>({
    // The translator takes the flags for dead before these.
    "add {A}, {B}", "sub {a}, {b}", "cmp {A}, {B}", "cmp ${I}, {a}", "neg {A}", "test {A}, {B}", "test {x}, {x}",
    "and ${I}, {A}", "or {a}, {b}", "xor {A}, {B}", "xor {a}, {a}", "add ${I}, %eax", "test ${n}, %al",
    // These read the flags, or keep some.
    "adc {A}, {B}", "sbb {a}, {b}", "inc {A}", "dec {w}", "rcl {A}", "rol ${n}, {a}", "shl %cl, {A}",
    "shrd %cl, {A}, {B}", "sar ${n}, {x}", "set{cc} {x}", "cmov{cc} {A}, {B}", "cmov{cc} {a}, {b}", "cmc",
    "lahf", "sahf", "bt {A}, {B}", "imul {A}, {B}", "mul {A}", "bsf {A}, {B}",
    // These ignore them.
    "mov {A}, {B}", "mov ${I}, {a}", "movabs $0x123456789abc, {A}", "lea {n}({A},{B},4), {B}", "not {A}",
    "xchg {A}, {B}", "xchg %rax, {A}", "bswap {A}", "movsbq {x}, {B}", "mov %ch, %al", "cqo", "nop",
    "nopw 0({A},{B})", "endbr64", "xadd {A}, {B}", "cmpxchg {A}, {B}",
    // Memory.
    "mov {M}, {A}", "mov {A}, {M}", "mov {x}, {M}", "add {a}, {M}", "sub {M}, {A}", "cmpl ${I}, {M}",
    "movw ${n}, {M}", "movq ${I}, {M}", "imul ${I}, {M}, {A}", "xchg {A}, {M}", "lock xadd {a}, {M}",
    "lock cmpxchg {A}, {M}", "lock cmpxchg16b data(%rip)", "notb {M}", "set{cc} {M}", "cmov{cc} {M}, {A}",
    "btsl ${n}, {M}", "mulq {M}", "prefetcht0 {M}", "nopl {M}", "clflush {D}", "movabs base + data - start, %rax",
    "lea {D}, {A}", "lea {D}, {a}", "lea {D}, {w}", "lea data(%eip), {A}",
    "lea data(%rip), {A}; and $15, {b}; add ({A},{B},8), {A}",
    // REX.X and REX.B mean nothing to a RIP-relative operand.
    ".byte 0x4b, 0x03, 0x35; .long data - . - 4", ".byte 0x4d, 0x03, 0x1d; .long data - . - 4",
    ".if base < 1 << 32; .byte 0x67, 0x49, 0x03, 0x35; .long data - . - 4; .endif",
    ".fill 8, 1, 0x3e; add {D}, {A}",
    // The stack, and what lies below it.
    "push {A}; pop {B}", "pushq {M}; pop {A}", "push {A}; popq {D}", "push %rsp; pop %rsp", "pushf; pop {A}",
    "and $0x8d5, {a}; push {A}; popf", "pushfw; popfw", "mov -8(%rsp), {A}", "add -16(%rsp), {A}",
    "mov {A}, -8(%rsp)", "mov %rsp, {A}", "enter $16, $0; leave", "xchg %rsp, {A}; add {B}, %rsp; xchg %rsp, {A}",
    // Strings.
    "lea {D}, %rsi; lea {D}, %rdi; mov ${n} - 1, %ecx; rep movsb",
    "lea {D}, %rdi; mov ${n}, %ecx; rep stosq",
    "lea {D}, %rsi; lea {D}, %rdi; mov ${n}, %ecx; repe cmpsb",
    "lea {D}, %rdi; mov ${n}, %ecx; repne scasb",
    "lea 64 + {D}, %rsi; lea 64 + {D}, %rdi; mov ${n}, %ecx; std; rep movsl; cld",
    "lea {D}, %rsi; lodsq",
    // Segments.
    "mov ${n}, %esi; lea {D}, %rdi; mov ${n}, %ecx; rep movsb %gs:(%rsi), (%rdi)",
    "mov ${n}, %ebx; xlat %gs:(%rbx)", "rdgsbase {A}", "rdfsbase {A}",
    "lea {D}, {A}; wrgsbase {A}", "lea {D}, {A}; wrfsbase {A}",
    "rdgsbase {A}; mov ${n}, {b}; wrgsbase {B}; add %gs:{D}, {B}; wrgsbase {A}",
    "rdfsbase {A}; mov ${n}, {b}; wrfsbase {B}; add {B}, %fs:{D}; wrfsbase {A}",
    // SSE and x87.
    "movq {A}, %xmm{V}", "movq %xmm{V}, {A}", "movdqu {M}, %xmm{V}", "movups %xmm{V}, {M}", "movq {M}, %xmm{V}",
    "paddq %xmm{V}, %xmm{W}", "pshufd ${n}, data(%rip), %xmm{V}", "pmovmskb %xmm{V}, {a}",
    "cvtsi2sd {A}, %xmm{V}", "mulsd {M}, %xmm{V}", "ucomisd %xmm{V}, %xmm{W}", "stmxcsr {M}",
    "fildl {M}; fistpl {D}",
});

// With BMI1 and BMI2, whose VEX prefix can name a general register.
inline constexpr std::array kAvx2 = std::to_array<const char*>({
    "vmovdqu {M}, %ymm{V}", "vmovdqu %ymm{V}, {M}", "vpaddd {M}, %ymm{V}, %ymm{W}", "vmovq {A}, %xmm{V}",
    "vpextrq $1, %xmm{V}, {A}", "vpinsrq $1, {A}, %xmm{V}, %xmm{W}", "vextracti128 $1, %ymm{V}, {M}",
    "vpblendvb %ymm{V}, {M}, %ymm{W}, %ymm{V}", "vpmovmskb %ymm{V}, {a}", "vptest %ymm{V}, %ymm{W}", "vzeroupper",
    "lea {D}, {A}; vpxor %ymm1, %ymm1, %ymm1; vpcmpeqd %ymm2, %ymm2, %ymm2; vpgatherdd %ymm2, ({A},%ymm1), %ymm3",
    "andn {M}, {A}, {B}", "blsr {A}, {B}", "blsi {M}, {A}", "mulx {M}, {A}, {B}", "shlx {A}, {M}, {B}",
    "pdep {A}, {B}, {A}", "rorx ${n}, {M}, {A}", "crc32q {M}, {A}", "movbe {A}, {M}",
});

inline constexpr std::array kAvx512 = std::to_array<const char*>({
    "vmovdqu64 {M}, %zmm{V}", "vmovdqu64 %zmm{V}, {M}", "vpaddd {M}, %zmm{V}, %zmm2{n}",
    "vpaddq {M}{{1to8}}, %zmm2{n}, %zmm{W}", "vpbroadcastq {A}, %zmm2{n}", "vmovq %xmm2{n}, {A}",
    "kmovw {a}, %k{n}", "kmovw %k{n}, {a}", "kmovw %k{n}, {M}", "vmovdqu32 %zmm{V}, {M}{{%k{n}}}",
    "vpternlogd $0x96, {M}, %zmm{V}, %zmm{W}{{%k{n}}}", "vpcmpeqd {M}, %zmm{V}, %k{n}",
});

inline constexpr std::array kControl = std::to_array<const char*>({
    "j{cc} {L}a; {body}; {L}a:",
    "j{cc} {L}a; {plain}; {L}a:",
    "cmp {A}, {B}; j{cc} {L}a; {body}; jmp {L}b; {L}a: {body}; {L}b:",
    "j{cc} {L}a; {L}a:",
    "jmp {L}a; ud2; {L}a:",
    "j{cc} {L}a + 1; {L}a: mov $0x90f5f990, %eax",
    "and $1, %ecx; jrcxz {L}a; not {A}; {L}a:",
    "shl $32, %rcx; jecxz {L}a; not {A}; {L}a:",
    // Loops.
    "push ${n} / 3 + 1; {L}a: {body}; decq (%rsp); jnz {L}a; pop {A}",
    "mov ${n}, {a}; {L}a: adc {A}, {B}; dec {a}; jnz {L}a",
    "mov ${n}, %ecx; {L}a: adc %rcx, %r11; loop {L}a",
    "mov ${n}, %ecx; {L}a: loop {L}a",
    "mov ${n}, %ecx; {L}a: test $4, %cl; loope {L}a",
    "mov ${n}, %ecx; {L}a: cmp $2, %ecx; loopne {L}a",
    "movabs $0x500000000 + {n}, %rcx; {L}a: rcl %rdx; addr32 loop {L}a",
    "mov $2, %ecx; {L}a: push %rcx; {body}; pop %rcx; loop {L}b; jmp {L}c; {L}b: jmp {L}a; {L}c:",
    "push $2; jmp {L}b; {L}a: {body}; {L}b: decq (%rsp); jns {L}a; pop {A}",
    "push $2; {L}a: call {leaf}; decq (%rsp); jnz {L}a; pop {A}",
    // Calls and returns.
    "call {function}", "call {leaf}", "call {leaf}; call {leaf}",
    ".byte 0x66, 0x66, 0x48; call {leaf}",
    "lea {function}(%rip), {A}; call *{A}",
    "lea {leaf}(%rip), {A}; notrack call *{A}",
    "lea {leaf}(%rip), {A}; mov {A}, {D}; call *{D}",
    "lea {leaf}(%rip), {A}; mov {A}, %gs:8; call *%gs:8",
    "lea {leaf}(%rip), {A}; mov {A}, -8(%rsp); call *-8(%rsp)",
    "lea {leaf}(%rip), {A}; push {A}; mov %rsp, {B}; call *({B}); pop {A}",
    "call {L}a; {L}a: pop {A}",
    "push {A}; push {B}; call {L}a; jmp {L}b; {L}a: {body}; ret $16; {L}b:",
    "call {L}a; ud2; {L}a: lea {L}b(%rip), {A}; mov {A}, (%rsp); rep ret; {L}b:",
    "lea {L}a(%rip), {A}; push {A}; ret; {L}a:",
    "mov ${n}, {a}; call {L}a; jmp {L}c; {L}a: dec {a}; jz {L}b; call {L}a; {L}b: ret; {L}c:",
    // Indirect jumps.
    "lea {L}a(%rip), {A}; jmp *{A}; ud2; {L}a:",
    "lea {L}a(%rip), {A}; mov {A}, {D}; jmp *{D}; {L}a:",
    "lea {L}a(%rip), {A}; mov {A}, %fs:16; jmp *%fs:16; {L}a:",
    "and $1, {b}; lea {L}t(%rip), {A}; jmp *({A},{B},8); {L}t: .quad base + {L}a - start, base + {L}b - start;"
    "{L}a: {body}; {L}b:",
    // Blocks longer than a check may wait, and than a fragment.
    ".rept {n} + 12; lea 1({A}), {A}; .endr", ".rept {n} + 60; inc {A}; .endr",
    "pushf; {body}; popf",
    "lea -128(%rsp), %rsp; {body}; lea 128(%rsp), %rsp",
});

// Each stands between plain patterns, and resumes behind them.
inline constexpr std::array kFaulting = std::to_array<const char*>({
    "mov nowhere(%rip), {A}", "add {A}, nowhere(%rip)", "mov 0, {A}", "mov %gs:0x2000, {A}",
    "lea nowhere(%rip), {A}; mov -4({A}), {B}", "movabs $1 << 63, {A}; mov {B}, ({A})", "movaps data + 1(%rip), %xmm{V}",
    "xor {a}, {a}; div {A}", "ud2", "hlt", "int $5", ".byte 0x06",
    "jmp nowhere", "j{cc} nowhere", "lea nowhere(%rip), {A}; jmp *{A}", "xor {a}, {a}; jmp *{A}",
    "jmp *nowhere(%rip)", "call *nowhere(%rip)", "call *%gs:0x2000", "mov $8, {a}; call *({A})",
    "movabs $1 << 63, {A}; jmp *{A}",
    "lea nowhere - {n}(%rip), %rdi; mov $16, %ecx; rep stosb",
});

// These fault with %rsp astray. The caller keeps it in %r12.
inline constexpr std::array kFaultingStack = std::to_array<const char*>({
    "call nowhere", "lea nowhere(%rip), {A}; push {A}; ret", "lea nowhere(%rip), {A}; call *{A}",
    "mov $64, %esp; call {leaf}", "lea {leaf}(%rip), {A}; mov $64, %esp; call *{A}", "mov $64, %esp; ret",
    "mov $64, %esp; ret $8", "mov $64, %esp; push {A}", "mov $64, %esp; popf",
    "movabs $1 << 63, {A}; push {A}; ret", "movabs $1 << 63, {A}; push {A}; ret $24",
    // Translated code has pushed the return address by the time that this faults. A CPU need not have.
    "lea {L}a(%rip), {A}; mov {A}, -8(%rsp); movabs $1 << 63, {A}; call *{A}; {L}a:",
});

inline constexpr std::array kSelfModifying = std::to_array<const char*>({
    "mov {x}, {L}a - 1(%rip); mov $0, {b}; {L}a:",
    "add ${I}, {B}; {L}a: incb {L}a - 1(%rip)",
    "incb {L}a - 1(%rip); {body}; mov $0, {a}; {L}a:",
    "xorb $1, {L}a(%rip); {L}a: j{cc} {L}b; not {A}; {L}b:",
    // One instruction or two; a call or a move; a jump or a test.
    "xorb $0x66 ^ 0x90, {L}a(%rip); {L}a: .byte 0x66, 0x90",
    "xorb $0xe8 ^ 0xb8, {L}a(%rip); jmp {L}a; {L}a: call {leaf}",
    "{L}a: call {leaf}; xorb $0xe8 ^ 0xb8, {L}a(%rip)",
    "xorb $0xeb ^ 0xa8, {L}a(%rip); {L}a: jmp {L}b; not {A}; {L}b:",
    "lea {L}a - 4(%rip), %rdi; mov $4, %ecx; rep stosb; mov $0, {a}; {L}a:",
    // The return address is the callee's operand.
    "mov %rsp, %r12; lea {L}b(%rip), %rsp; call {L}a; {L}a: movabs $0, {A}; {L}b: mov %r12, %rsp",
});
// clang-format on

}  // namespace skidless::engine::test::patterns
