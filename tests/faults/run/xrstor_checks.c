// xrstor loads, resets and leaves alone what its mask and the header say, and faults on a bad area.
#define _GNU_SOURCE
#include <err.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#define CHECK(c) ((c) ? (void)0 : errx(1, "line %d: %s", __LINE__, #c))

enum { kHeader = 512, kMxcsr = 24, kSse = 2, kAvx = 4 };

static sigjmp_buf back;
static siginfo_t fault;
static _Alignas(64) char saved[1024], changed[1024 + 64];
static const uint64_t kBefore[4] = {1, 2, 3, 4}, kAfter[4] = {5, 6, 7, 8};
static uint64_t lanes[4];

static void note_fault(int signal, siginfo_t *info, void *context) {
  fault = *info;
  siglongjmp(back, 1);
}

// Starts with kAfter in ymm5, and leaves the result in lanes. Returns 0 or the fault's code.
static int restore(const char *area, int mask) {
  if (sigsetjmp(back, 1)) return fault.si_code;
  asm volatile("vmovdqu %2, %%ymm5; xrstor (%1); vmovdqu %%ymm5, %0"
               : "=m"(lanes) : "r"(area), "m"(kAfter), "a"(mask), "d"(0)
               : "memory", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7");
  return 0;
}

static const char *with(int offset, uint32_t value) {
  memcpy(changed, saved, sizeof saved);
  memcpy(changed + offset, &value, sizeof value);
  return changed;
}

int main(void) {
  if (!__builtin_cpu_supports("avx")) errx(77, "no AVX");
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = note_fault, .sa_flags = SA_SIGINFO}, NULL);
  asm volatile("vmovdqu %1, %%ymm5; xsave %0" : "+m"(saved) : "m"(kBefore), "a"(7), "d"(0) : "xmm5");

  CHECK(restore(saved, kSse | kAvx) == 0 && lanes[0] == 1 && lanes[3] == 4);
  CHECK(restore(saved, kSse) == 0 && lanes[0] == 1 && lanes[3] == 8);
  CHECK(restore(saved, kAvx) == 0 && lanes[0] == 5 && lanes[3] == 4);
  CHECK(restore(with(kHeader, kSse), kSse | kAvx) == 0 && lanes[0] == 1 && lanes[3] == 0);
  CHECK(restore(with(kHeader, kAvx), kSse | kAvx) == 0 && lanes[0] == 0 && lanes[3] == 4);

  CHECK(restore(saved + 16, kSse) == SI_KERNEL);
  CHECK(restore(with(kHeader, 1U << 31), kSse) == SI_KERNEL);
  CHECK(restore(with(kHeader + 8, 1), kSse) == SI_KERNEL);
  CHECK(restore(with(kMxcsr, 1U << 31), kSse) == SI_KERNEL);

  char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(munmap(pages + 4096, 4096) == 0);
  memcpy(pages + 4096 - 576, saved, 576);
  CHECK(restore(pages + 4096 - 576, kSse) == 0 && lanes[0] == 1);
  CHECK(restore(pages + 4096 - 576, kSse | kAvx) == SEGV_MAPERR);
  CHECK((char *)fault.si_addr >= pages + 4096 && (char *)fault.si_addr < pages + 4096 + 256);
  puts("ok");
}
