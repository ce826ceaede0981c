// Code in writable memory has run for long. Every way to write there must still work, and be seen.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(holds) ((holds) ? (void)0 : (printf("line %d\n", __LINE__), exit(1)))
enum { kPage = 4096, kSize = 8 * kPage, kValue = 13, kLaps = 3000000 };
static const unsigned char kCode[] = {
    0x48, 0x85, 0xf6,              //    test %rsi, %rsi
    0x75, 0x0d,                    //    jnz 3f
    0x48, 0x83, 0xef, 0x01,        // 1: sub $1, %rdi
    0x75, 0xfa,                    //    jnz 1b
    0x90, 0xb8, 1,    0,    0, 0,  // 2: nop; mov $1, %eax
    0xc3,                          //    ret
    0xff, 0x46, 0x04,              // 3: incl 4(%rsi)
    0x83, 0x3e, 0x00,              //    cmpl $0, (%rsi)
    0x74, 0xf8,                    //    je 3b
    0xeb, 0xef,                    //    jmp 2b
};
static const int kTwo = 2;
static int ends[2];
static volatile int words[2];
static sigjmp_buf back;

static int run(char* code, long laps) { return ((int (*)(long, void*))code)(laps, 0); }
// In the last page but one.
static char* fresh(void) {
  char* area = mmap(0, kSize, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return memcpy(area + kSize - 2 * kPage, kCode, sizeof kCode);
}
static char* heat(char* code) {
  CHECK(run(code, kLaps) == 1);
  return code;
}
static char* hot(void) { return heat(fresh()); }
static char* area_of(char* code) { return code + 2 * kPage - kSize; }
static void send_two(void) { CHECK(write(ends[1], &kTwo, 4) == 4); }

static void* read_value(void* code) { return (void*)read(ends[0], (char*)code + kValue, 4); }
static void* wait_in(void* code) { return (void*)(long)((int (*)(long, volatile int*))code)(0, words); }
static int wait_for_flag(void* flag) {
  while (!*(volatile int*)flag) syscall(SYS_sched_yield);
  return 0;
}
static void ignore(int signal) {}
static void escape(int signal) { siglongjmp(back, 1); }

static void by_instructions(void) {
  char* code = fresh();
  for (int value = 1; value < 4; code[kValue] = ++value) CHECK(run(code, (long)kLaps << value) == value);
  code = hot();
  void *to = code - 100, *from = memset(calloc(200, 1) + 100, 0xc3, 100) - 100;
  long count = 200;
  asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(count) : : "memory");
  CHECK(code[99] == (char)0xc3 && code[100] == 0);
  code = hot();
  asm volatile("fxsave %0" : "=m"(*(char(*)[512])(code + 512)));
  CHECK(*(short*)(code + 512) == 0x37f);
}

static void by_the_kernel(void) {
  char* code = hot();
  send_two();
  CHECK(read_value(code) == (void*)4 && run(code, 1) == 2);
  code = hot();
  send_two();
  struct iovec vector = {code + kValue, 4};
  CHECK(recvmsg(ends[0], &(struct msghdr){.msg_iov = &vector, .msg_iovlen = 1}, 0) == 4 && run(code, 1) == 2);
  code = hot();
  CHECK(clock_gettime(CLOCK_REALTIME, (void*)(code + 512)) == 0 && *(long*)(code + 512) != 0);
  code = hot();
  CHECK(sigaltstack(&(stack_t){.ss_sp = area_of(code), .ss_size = kSize - kPage}, 0) == 0);
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_ONSTACK}, 0);
  CHECK(raise(SIGUSR1) == 0);
}

static void later(void) {
  pthread_t thread;
  void* result;
  char* code = fresh();
  pthread_create(&thread, 0, read_value, code);
  usleep(20000);
  heat(code);
  send_two();
  CHECK(pthread_join(thread, &result) == 0 && result == (void*)4 && run(code, 1) == 2);

  static char stack[16 * kPage];
  static volatile int may_end;
  code = fresh();
  int* alive = (int*)(code + 512);
  *alive = 1;
  const int flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_CHILD_CLEARTID;
  CHECK(clone(wait_for_flag, stack + sizeof stack, flags, (void*)&may_end, 0, 0, alive) > 0);
  heat(code);
  may_end = 1;
  for (int nap = 0; nap < 20000 && *(volatile int*)alive; nap++) usleep(1000);
  CHECK(*(volatile int*)alive == 0);
}

static void by_others(void) {
  pthread_t thread;
  void* result;
  char* code = hot();
  pthread_create(&thread, 0, wait_in, code);
  while (words[1] < kLaps) sched_yield();
  *(volatile char*)(code + kValue) = 2;
  words[0] = 1;
  CHECK(pthread_join(thread, &result) == 0 && result == (void*)2);

  code = hot();
  int status;
  if (fork() == 0) _exit((code[kValue] = 7, run(code, 1)));
  CHECK(wait(&status) > 0 && WEXITSTATUS(status) == 7 && run(code, 1) == 1);
}

static void as_one_mapping(void) {
  char *code = hot(), line[256];
  unsigned long start, end;
  char access[5];
  FILE* maps = fopen("/proc/self/maps", "r");
  do {
    CHECK(fgets(line, sizeof line, maps) && sscanf(line, "%lx-%lx %4s", &start, &end, access) == 3);
  } while (end <= (unsigned long)code);
  CHECK(strcmp(access, "rwxp") == 0 && start <= (unsigned long)area_of(code));

  code = hot();
  char* moved = mremap(area_of(code), kSize, 64 * kSize, MREMAP_MAYMOVE);
  CHECK(moved != MAP_FAILED);
  code = heat(moved + kSize - 2 * kPage);
  code[kValue] = 2;
  CHECK(run(code, 1) == 2);

  code = hot();
  CHECK(mprotect(code, kPage, PROT_READ | PROT_EXEC) == 0);
  signal(SIGSEGV, escape);
  if (sigsetjmp(back, 1) == 0) *(volatile char*)(code + kValue) = 2;
  CHECK(run(code, 1) == 1);
}

int main(void) {
  socketpair(AF_UNIX, SOCK_DGRAM, 0, ends);
  by_instructions();
  by_the_kernel();
  later();
  by_others();
  as_one_mapping();
  puts("ok");
}
