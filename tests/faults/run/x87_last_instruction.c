// Each way of saving the x87 state gives the address of the last x87 instruction. AMD's CPUs may give zero.
#define _GNU_SOURCE
#include <err.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <ucontext.h>
#define CHECK(c) ((c) ? (void)0 : errx(1, "line %d: %s", __LINE__, #c))

#define AFTER_FLD1(save) \
  asm volatile("fninit; 1: fld1; " save "; fninit; lea 1b(%%rip), %0" \
               : "=&r"(last) : "r"(&image), "a"(1), "d"(0) : "memory")

static union {
  uint32_t words[1024];
  uint64_t quads[512];
} image __attribute__((aligned(64)));

static void on_trap(int signal, siginfo_t* info, void* context) {
  image.quads[1] = ((ucontext_t*)context)->uc_mcontext.fpregs->rip;
}

int main(void) {
  sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
  // The later rounds run code that is translated and linked.
  for (int round = 0; round < 3; round++) {
    uint64_t last;
    AFTER_FLD1("fnstenv (%1)");
    CHECK(image.words[3] == (uint32_t)last || image.words[3] == 0);
    AFTER_FLD1("fnsave (%1)");
    CHECK(image.words[3] == (uint32_t)last || image.words[3] == 0);
    AFTER_FLD1("fxsave64 (%1)");
    CHECK(image.quads[1] == last || image.quads[1] == 0);
    AFTER_FLD1("xsave64 (%1)");
    CHECK(image.quads[1] == last || image.quads[1] == 0);
    AFTER_FLD1("int3");
    CHECK(image.quads[1] == last || image.quads[1] == 0);
  }
  puts("ok");
}
