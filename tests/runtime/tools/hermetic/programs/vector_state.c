// Prints what the CPU says of itself, and how it saves its vector registers.
#include <immintrin.h>
#include <stdint.h>
#include <sys/auxv.h>

#include "show.h"

static _Alignas(64) unsigned char area[4096];
static sigjmp_buf after_fault;
static siginfo_t fault;

#define FIELD(type, base, offset) (*(type*)((char*)(base) + (offset)))

static void poison(void) {
  memset(area, 0xee, sizeof area);
  memset(area + 512, 0, 64);
}

// The header, which was cleared, counts only if it has changed.
static int written(void) {
  int end = sizeof area;
  while (area[end - 1] == 0xee && end > 576) end--;
  if (end > 576) return end;
  if (FIELD(uint64_t, area, 512) != 0) return 520;
  for (end = 512; area[end - 1] == 0xee;) end--;
  return end;
}

static void show_frame(int signal, siginfo_t* info, void* context) {
  const void* state = ((ucontext_t*)context)->uc_mcontext.fpregs;
  printf("frame: size %u, components %lu\n", FIELD(uint32_t, state, 480), FIELD(uint64_t, state, 472));
}

static void note_fault(int signal, siginfo_t* info, void* context) {
  fault = *info;
  siglongjmp(after_fault, 1);
}

int main(void) {
  printf("x86-64-v3 %d, avx512f %d, xcr0 %lld, second-level cache %ld, least signal stack %lu\n",
         !!__builtin_cpu_supports("x86-64-v3"), !!__builtin_cpu_supports("avx512f"), _xgetbv(0),
         sysconf(_SC_LEVEL2_CACHE_SIZE), getauxval(AT_MINSIGSTKSZ));

  uint64_t lanes[4] = {1, 2, 3, 4};
  poison();
  asm volatile("fld1; fstp %%st; vmovdqu %1, %%ymm5; xsave64 %0" : "+m"(area) : "m"(lanes), "a"(-1), "d"(-1) : "xmm5");
  printf("xsave: components %lu, control %#x, last instruction %lu, mask %#x, ymm5 %lu to %lu, written up to %d\n",
         FIELD(uint64_t, area, 512), FIELD(uint16_t, area, 0), FIELD(uint64_t, area, 8), FIELD(uint32_t, area, 28),
         FIELD(uint64_t, area, 160 + 5 * 16), FIELD(uint64_t, area, 576 + 5 * 16 + 8), written());
  memset(lanes, 0, sizeof lanes);
  asm volatile("vzeroall; xrstor64 %1; vmovdqu %%ymm5, %0" : "=m"(lanes) : "m"(area), "a"(-1), "d"(0) : "xmm5");

  poison();
  _xsave64(area, 2);
  printf("xsave of SSE alone: components %lu, written up to %d\n", FIELD(uint64_t, area, 512), written());
  poison();
  _fxsave64(area);
  printf("fxsave: last instruction %lu, written up to %d\n", FIELD(uint64_t, area, 8), written());
  asm volatile("fld1; fstp %%st; fnstenv %0; fldenv %0" : "+m"(area));
  printf("fnstenv: last instruction %u\n", FIELD(uint32_t, area, 12));
  printf("restored: ymm5 %lu to %lu\n", lanes[0], lanes[3]);

  sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = show_frame, .sa_flags = SA_SIGINFO}, NULL);
  raise(SIGUSR1);

  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = note_fault, .sa_flags = SA_SIGINFO}, NULL);
  char* pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(pages + 4096, 4096, PROT_NONE);
  if (!sigsetjmp(after_fault, 1)) _xsave64(pages + 4096 - 128, 7);
  printf("fault at the guard page %d, ", fault.si_code == SEGV_ACCERR && fault.si_addr == pages + 4096);
  if (!sigsetjmp(after_fault, 1)) _xsave64(pages + 16, 7);
  printf("misaligned %d\n", fault.si_code == SI_KERNEL);
}
