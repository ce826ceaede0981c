// Code follows every way of changing memory, and bad mapping calls get the kernel's errors.
#include <sys/shm.h>
#include "show.h"

enum {
  PAGE = 4096,
  RW = PROT_READ | PROT_WRITE,
  RX = PROT_READ | PROT_EXEC,
  PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS
};

static char* returning(char value) {
  static char code[] = "\xb8\0\0\0\0\xc3";
  code[1] = value;
  return code;
}

static int run(void* code) { return ((int (*)(void))code)(); }

static char* new_code(char value) {
  char* page = memcpy(mmap(NULL, PAGE, RW, PRIVATE, -1, 0), returning(value), 6);
  mprotect(page, PAGE, RX);
  return page;
}

static void moved_over(void) {
  char* first = new_code(1);
  SHOW(run(first));
  SHOW(mremap(new_code(2), PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, first) == first);
  SHOW(run(first));
  munmap(first, PAGE);
  run(first);
}

static void written_through_a_descriptor(void) {
  const int fd = memfd_create("code", 0);
  pwrite(fd, returning(3), 6, 0);
  char* code = mmap(NULL, PAGE, RX, MAP_PRIVATE, fd, 0);
  SHOW(run(code));
  pwrite(fd, returning(4), 6, 0);
  SHOW(run(code));
  ftruncate(fd, 0);
  run(code);
}

static void written_through_proc(void) {
  char* code = new_code(5);
  SHOW(run(code));
  const int fd = open("/proc/self/mem", O_RDWR);
  for (char value = 6; value < 8; value++) {
    SHOW(pwrite(fd, returning(value), 6, (off_t)code));
    SHOW(run(code));
  }
}

static void in_a_segment(void) {
  const int id = shmget(IPC_PRIVATE, PAGE, 0700);
  char* data = shmat(id, NULL, 0);
  char* code = shmat(id, NULL, SHM_RDONLY | SHM_EXEC);
  shmctl(id, IPC_RMID, NULL);
  for (char value = 8; value < 10; value++) {
    memcpy(data, returning(value), 6);
    SHOW(run(code));
  }
  SHOW(shmdt(code));
  run(code);
}

static void discarded(void) {
  char* code = new_code(10);
  SHOW(run(code));
  SHOW(madvise(code, PAGE, MADV_DONTNEED));
  __asm__ volatile("xor %%eax, %%eax; call *%0" : : "c"(code) : "rax");
}

static void bad_calls(void) {
  char* pages = mmap(NULL, 3 * PAGE, RW, PRIVATE, -1, 0);
  munmap(pages + PAGE, PAGE);
  SHOW(mmap(NULL, 0, RW, PRIVATE, -1, 0));
  SHOW(mmap(NULL, -1UL, RW, PRIVATE, -1, 0));
  SHOW(mmap(NULL, 1UL << 50, RW, PRIVATE, -1, 0));
  SHOW(mmap(pages + 1, PAGE, RW, PRIVATE | MAP_FIXED, -1, 0));
  SHOW(mmap(pages, PAGE, RW, PRIVATE | MAP_FIXED_NOREPLACE, -1, 0));
  SHOW(mmap(NULL, PAGE, RW, MAP_PRIVATE, 99, 0));
  SHOW(munmap(pages + 1, PAGE));
  SHOW(mprotect(pages, 3 * PAGE, PROT_READ));
  SHOW(mprotect(pages + PAGE, PAGE, PROT_READ));
  SHOW(madvise(pages, 3 * PAGE, MADV_DONTNEED));
  SHOW(mremap(pages + PAGE, PAGE, 2 * PAGE, MREMAP_MAYMOVE));
  SHOW(mremap(pages, PAGE, 3 * PAGE, 0));
  SHOW(mmap(pages + PAGE, PAGE, RW, PRIVATE, -1, 0) == pages + PAGE);
  SHOW((unsigned long)mmap(NULL, PAGE, RW, PRIVATE | MAP_32BIT, -1, 0) >> 31);
}

static void break_moves(void) {
  char* start = sbrk(0);
  SHOW((char*)sbrk(1 << 20) - start);
  start[(1 << 20) - 1] = 1;
  SHOW((char*)sbrk(-(1 << 20)) - start);
  SHOW(syscall(SYS_brk, 1) - (long)start);
  start[(1 << 20) - 1] = 1;
}

static int recurse(int depth) {
  volatile char frame[1024] = {1};
  return depth == 0 ? 0 : recurse(depth - 1) + frame[0];
}

static void stack_grows_to_its_limit(void) {
  SHOW(recurse(4000));
  recurse(1 << 30);
}

int main(void) {
  IN_CHILD(moved_over);
  IN_CHILD(written_through_a_descriptor);
  IN_CHILD(written_through_proc);
  IN_CHILD(in_a_segment);
  IN_CHILD(discarded);
  IN_CHILD(bad_calls);
  IN_CHILD(break_moves);
  IN_CHILD(stack_grows_to_its_limit);
}
