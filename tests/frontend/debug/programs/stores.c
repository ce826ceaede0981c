// Changes `area` in many ways between `begin` and `end`, and prints the three addresses.
#include <stdio.h>

unsigned char area[1024] __attribute__((aligned(1024)));
void begin(void);
void end(void);

asm(".text\n"
    "begin:\n"
    "  push %rbx; push %rbp\n"
    "  mov $12, %ebx\n"
    "1:lea area(%rip), %rdi\n"
    "  mov %bl, area+3(%rip)\n"
    "  mov %ebx, 6(%rdi)\n"
    "  mov %bx, 100(%rdi,%rbx,2)\n"
    "  mov %rdi, %r11; add %rbx, 24(%r11)\n"
    "  mov %rdi, %rcx; cmp $6, %ebx; mov %ebx, 36(%rcx); setb 40(%rcx)\n"
    "  lea 48(%rdi), %rax; shr $3, %rax; mov %ebx, (,%rax,8)\n"
    "  movq %rbx, %xmm0; punpcklqdq %xmm0, %xmm0; movups %xmm0, 57(%rdi)\n"
    "  lea 640(%rbx), %rax; btc %rax, (%rdi)\n"
    "  lock xadd %eax, 92(%rdi)\n"
    "  mov %rdi, %rax; sub %fs:0, %rax; mov %ebx, %fs:200(%rax)\n"
    "  mov %rax, %rcx; mov %bl, %fs:204(%rcx)\n"
    "  mov %rsp, %rbp; lea 256(%rdi), %rsp; push %rbx; call 2f\n"
    "2:pop 16(%rsp); enter $0, $0; mov %rbp, %rsp; pop %rbp; mov %rbp, %rsp\n"
    "  fildl 6(%rdi); fstpt 280(%rdi)\n"
    "  lea 300(%rdi), %rdi; mov %ebx, %ecx; mov %ebx, %eax; rep stosb\n"
    "  lea area+400(%rip), %rdi; lea area+20(%rip), %rsi; mov $3, %ecx; std; rep movsq; cld; movsb\n"
    "  mov $39, %eax; syscall\n"
    "  lea area+500(%rip), %rdi; mov $4, %esi; xor %edx, %edx; mov $318, %eax; syscall\n"
    "  dec %ebx; jnz 1b\n"
    "  pop %rbp; pop %rbx\n"
    "end:\n"
    "  ret\n");

int main(void) {
  printf("%p %p %p\n", (void*)area, (void*)begin, (void*)end);
  fflush(stdout);
  begin();
}
