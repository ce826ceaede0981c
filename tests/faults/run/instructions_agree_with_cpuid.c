// An instruction that has state of its own, or that shows the host, runs if CPUID lists it and raises SIGILL if
// not. All ways of asking for the core's number agree, and so do all that describe the XSAVE area.
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <err.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>
#define CHECK(c) ((c) ? (void)0 : errx(1, "line %d: %s", __LINE__, #c))
#define RUNS(...) ({ volatile int ran = 0; if (!sigsetjmp(back, 1)) { asm volatile(__VA_ARGS__); ran = 1; } ran; })

static sigjmp_buf back;
static _Alignas(64) char area[16384];
static uint32_t frame_size;
static uint64_t frame_components;

static void give_up(int signal) { siglongjmp(back, 1); }

static void look_at_frame(int signal, siginfo_t *info, void *context) {
  char *state = (char *)((ucontext_t *)context)->uc_mcontext.fpregs;
  frame_components = *(uint64_t *)(state + 472);
  frame_size = *(uint32_t *)(state + 480);
}

static unsigned word(unsigned leaf, unsigned subleaf, int index) {
  unsigned words[4] = {0};
  __get_cpuid_count(leaf, subleaf, words, words + 1, words + 2, words + 3);
  return words[index];
}

int main(void) {
  signal(SIGILL, give_up);
  cpu_set_t one;
  CPU_ZERO(&one);
  unsigned core = sched_getcpu(), low, high;
  CPU_SET(core, &one);
  CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  const uint64_t components = low;

  CHECK(RUNS("rdpkru" : : "c"(0) : "rax", "rdx") == (word(7, 0, 2) >> 4 & 1));
  CHECK(RUNS("xsavec %0" : "=m"(area) : "a"(3), "d"(0)) == (word(0xd, 1, 0) >> 1 & 1));
  CHECK(RUNS("vpxord %zmm1, %zmm1, %zmm1; vzeroupper") == ((components & 0xe0) == 0xe0));
  CHECK(RUNS("tilerelease") == (components >> 17 & 1));

  static unsigned long seen;
  if (word(7, 0, 2) >> 22 & 1) CHECK(RUNS("rdpid %0" : "=r"(seen)) && (seen & 0xfff) == core);
  asm volatile("rdtscp" : "=c"(low) : : "rax", "rdx");
  CHECK((low & 0xfff) == core);
  char is_valid;
  asm volatile("lsl %2, %0" : "=r"(low), "=@ccz"(is_valid) : "r"(0x7b));
  CHECK(is_valid && (low & 0xfff) == core);
  asm volatile("lsl %2, %0" : "+r"(low), "=@ccz"(is_valid) : "m"((uint16_t){0}));
  CHECK(!is_valid && (low & 0xfff) == core);
  struct __attribute__((packed)) { uint16_t limit; uint64_t base; char after; } table = {.after = 7};
  asm volatile("sidt %0" : "+m"(table));
  CHECK(table.base >> 47 == 0x1ffff && table.after == 7);

  uint64_t supported;
  if (syscall(SYS_arch_prctl, ARCH_GET_XCOMP_SUPP, &supported) == 0) CHECK(supported == components);
  sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = look_at_frame, .sa_flags = SA_SIGINFO}, NULL);
  raise(SIGUSR1);
  CHECK((frame_components & ~components) == 0 && frame_size <= word(0xd, 0, 1));
  CHECK(getauxval(AT_MINSIGSTKSZ) == 0 || getauxval(AT_MINSIGSTKSZ) > frame_size);
  puts("ok");
}
