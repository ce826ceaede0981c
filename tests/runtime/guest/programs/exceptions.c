// What a handler is told of each kind of exception.
#include "show.h"

static sigjmp_buf resume;
static char* expected;

static void describe(int signal, siginfo_t* info, void* pointer) {
  const greg_t* saved = ((ucontext_t*)pointer)->uc_mcontext.gregs;
  dprintf(1, "signal %d code %d vector %lld error %#llx flags %#llx pc %+ld address %s\n", signal,
          info->si_code, saved[REG_TRAPNO], saved[REG_ERR] & ~1, saved[REG_EFL] & ~0x8d5,
          (char*)saved[REG_RIP] - expected,
          info->si_addr == (void*)saved[REG_RIP] ? "pc"
          : info->si_addr == NULL                ? "null"
                                                 : "other");
  siglongjmp(resume, 1);
}

static void try_code(const char* name, const char* code, size_t size, int protection) {
  char* pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  expected = memcpy(pages + 4096 - size, code, size);
  mprotect(pages, 4096, protection);
  munmap(pages + 4096, 4096);
  dprintf(1, "%s: ", name);
  if (!sigsetjmp(resume, 1)) ((void (*)(void))expected)();
  munmap(pages, 4096);
}

#define TRY(name, code) try_code(name, code, sizeof code - 1, PROT_READ | PROT_EXEC)

int main(void) {
  for (int signal = SIGILL; signal <= SIGSEGV; signal++) {
    sigaction(signal, &(struct sigaction){.sa_sigaction = describe, .sa_flags = SA_SIGINFO}, NULL);
  }
  TRY("ud2", "\x0f\x0b");
  TRY("invalid", "\x90\x06");
  TRY("int3", "\xcc\xc3");
  TRY("int 5", "\xcd\x05");
  TRY("hlt", "\xf4");
  TRY("divide", "\x31\xc9\xf7\xf1");
  TRY("null store", "\x31\xc0\x89\x00");
  TRY("off the end", "\x90");
  TRY("cut in half", "\xb8\x01");
  TRY("trap flag", "\x9c\x80\x4c\x24\x01\x01\x9d\x90\x90\xc3");
  // The JVM probes the CPU like this: it sets the alignment-check flag, in code that it has just written.
  try_code("alignment check", "\x9c\x9c\x80\x4c\x24\x02\x04\x9d\x50\x58\x48\xff\xc0\x50\x58\x9d\x90\x0f\x0b",
           19, PROT_READ | PROT_WRITE | PROT_EXEC);
  try_code("data", "\xc3", 1, PROT_READ);
  try_code("no access", "\xc3", 1, PROT_NONE);
  try_code("execute only", "\x0f\x0b", 2, PROT_EXEC);
}
