// Code runs from a writable page whose key denies all access, and sees its own changes. Reads of it fault, as do
// those of a page that is PROT_EXEC alone. A handler starts with the default rights, and they come back after it.
// Skips without protection keys.
// not under: replay
#define _GNU_SOURCE
#include <err.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#define CHECK(c) ((c) ? (void)0 : errx(1, "line %d: %s", __LINE__, #c))

static sigjmp_buf back;
static siginfo_t fault;
static int key, rights_in_handler;

static void note_fault(int signal, siginfo_t *info, void *context) {
  fault = *info;
  siglongjmp(back, 1);
}

static void note_rights(int signal) { rights_in_handler = pkey_get(key); }

static char *page_with(const char *code, int size) {
  return memcpy(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), code, size);
}

int main(void) {
  if ((key = pkey_alloc(0, PKEY_DISABLE_ACCESS)) < 0) errx(77, "no protection keys");
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = note_fault, .sa_flags = SA_SIGINFO}, NULL);
  // mov $42, %eax; ret; mov 0(%rip), %al; ret
  char *code = page_with("\xb8\x2a\0\0\0\xc3\x8a\x05\0\0\0\0\xc3", 13);
  CHECK(pkey_mprotect(code, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, key) == 0);
  CHECK(((int (*)(void))code)() == 42);
  CHECK(pkey_set(key, 0) == 0);
  code[1] = 43;
  CHECK(pkey_set(key, PKEY_DISABLE_ACCESS) == 0);
  CHECK(((int (*)(void))code)() == 43 && pkey_get(key) == PKEY_DISABLE_ACCESS);
  if (!sigsetjmp(back, 1)) errx(1, "the code has read %d from itself", ((char (*)(void))(code + 6))());
  CHECK(fault.si_code == SEGV_PKUERR && fault.si_pkey == key && fault.si_addr == code + 12);

  volatile char *exec_only = page_with("\xc3", 1);
  CHECK(mprotect((void *)exec_only, 4096, PROT_EXEC) == 0);
  if (!sigsetjmp(back, 1)) errx(1, "%d was read from a page that is PROT_EXEC alone", *exec_only);
  CHECK(fault.si_code == SEGV_PKUERR);

  signal(SIGUSR1, note_rights);
  CHECK(pkey_set(key, PKEY_DISABLE_WRITE) == 0 && raise(SIGUSR1) == 0);
  CHECK(rights_in_handler == PKEY_DISABLE_ACCESS && pkey_get(key) == PKEY_DISABLE_WRITE);
  puts("ok");
}
