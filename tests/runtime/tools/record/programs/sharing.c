// Shared memory that is too large to compare, so that each kind of write must reach the others by a log.
#include <immintrin.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "cases.h"

enum { SIZE = 4 << 20 };

static char *memory;

static char *page(int number) { return memory + number * PAGE; }

static void print_digest(void) {
  unsigned long digest = 0;
  for (long *word = (long *)memory; word < (long *)(memory + SIZE); word++) digest = digest * 31 + *word;
  printf("%lx\n", digest);
}

static void in_a_child(void (*change)(void)) {
  if (memory == NULL) memory = map(SIZE, RW, MAP_SHARED, -1);
  pid_t child = fork();
  if (child == 0) change(), _exit(0);
  reap(child);
  print_digest();
}

static void store_in_every_way(void) {
  long word = random_word();
  *(volatile long *)(page(1) - 3) = word;
  __atomic_fetch_add((long *)page(2), word, __ATOMIC_SEQ_CST);
  char *to = page(3) + 5, *from = (char *)&word;
  long count = 3 * PAGE;
  asm volatile("rep stosb" : "+D"(to), "+c"(count) : "a"(word) : "memory");
  to = page(8), count = 100;
  asm volatile("std; rep stosq; cld" : "+D"(to), "+c"(count) : "a"(word) : "memory");
  to = page(9);
  asm volatile("movsq" : "+D"(to), "+S"(from) : : "memory");
  asm volatile("btsq %1, (%0)" : : "r"(page(12)), "r"(-8L * PAGE - (word & 255)) : "memory");
  asm volatile("movq %1, %%xmm3; fxsave (%0)" : : "r"(page(13)), "r"(word) : "xmm3", "memory");
  asm volatile("mov %0, %%r11; mov %1, 70000(%%r11)" : : "r"(page(14)), "r"(word) : "r11", "memory");
  asm volatile("mov %2, 8(%0,%1,8)" : : "r"(page(40)), "r"(999L), "r"(word) : "memory");
  asm volatile("mov %1, %%fs:(%0)" : : "r"(page(43) - (char *)pthread_self()), "r"(word) : "memory");
  asm volatile("sub $128, %%rsp; push %1; pop (%0); add $128, %%rsp" : : "r"(page(44)), "r"(word) : "memory");
  _mm_maskmoveu_si128(_mm_set1_epi64x(word), _mm_set1_epi8(-1), page(46) - 8);
  CHECK(getrandom(page(47), 200, 0) == 200);
  CHECK(sigprocmask(SIG_BLOCK, NULL, memset(page(48), 1, 8)) == 0);
  // Often enough to be translated again as hot code.
  for (long i = 0; i < 300000; i++) ((volatile char *)page(50))[i * 7] = word + i;
}

static void every_store(void) { in_a_child(store_in_every_way); }

static void fill_the_stack(void) {
  volatile long words[2] = {random_word(), random_word()};
}

static void run_on_shared_stack(void) {
  ucontext_t here, there;
  getcontext(&there);
  there.uc_stack = (stack_t){page(1), 0, 16 * PAGE};
  there.uc_link = &here;
  makecontext(&there, fill_the_stack, 0);
  swapcontext(&here, &there);
}

static void stack_in_shared_memory(void) {
  in_a_child(run_on_shared_stack);
  in_a_child(store_in_every_way);
}

static void punch_a_hole(void) { CHECK(madvise(page(60), 20 * PAGE, MADV_REMOVE) == 0); }

static void hole_punched(void) {
  in_a_child(store_in_every_way);
  in_a_child(punch_a_hole);
}

// A word goes back to what one of the two has last seen there.
static void values_that_return(void) {
  volatile long *words = (long *)(memory = map(SIZE, RW, MAP_SHARED, -1));
  pid_t child = fork();
  long sum = 0;
  for (int round = 0; round < 2000; round++) {
    long word = random_word();
    sum = sum * 3 + words[(word >> 8 & 15) * 4096];
    words[(word >> 16 & 15) * 4096] = word >> 24 & 1;
    sched_yield();
  }
  printf("%lx\n", sum);
  child == 0 ? _exit(0) : reap(child);
}

static void killed_in_its_turn(void) {
  volatile long *words = (long *)(memory = map(SIZE, RW, MAP_SHARED, -1));
  pid_t child = fork();
  if (child == 0) {
    timer_t timer;
    CHECK(timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = SIGKILL}, &timer) == 0);
    CHECK(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 30000000}, NULL) == 0);
    for (long i = 0;; i++) words[i * 9 % (SIZE / 8)] = i;
  }
  CHECK(waitpid(child, NULL, 0) == child);
  print_digest();
}

static int file;

static void write_through_the_descriptor(void) {
  long word = random_word();
  CHECK(pwritev(file, &(struct iovec){&word, 8}, 1, 9 * PAGE - 4) == 8);
  CHECK(ftruncate(file, 70 * PAGE + 9) == 0 && ftruncate(file, SIZE) == 0);
}

static void file_changed_by_calls(void) {
  file = open("mapped", O_RDWR | O_CREAT | O_TRUNC, 0600);
  CHECK(ftruncate(file, SIZE) == 0);
  memory = map(SIZE, RW, MAP_SHARED, file);
  in_a_child(store_in_every_way);
  in_a_child(write_through_the_descriptor);
}

int main(int argc, char **argv) {
  setbuf(stdout, NULL);
  CASE(every_store);
  CASE(stack_in_shared_memory);
  CASE(hole_punched);
  CASE(values_that_return);
  CASE(killed_in_its_turn);
  CASE(file_changed_by_calls);
  return 2;
}
