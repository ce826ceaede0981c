// Checks advice that fails part of the way, that moves with its mapping, or that changes a file.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(c) ((c) ? (void)0 : (printf("line %d\n", __LINE__), exit(1)))
enum { PAGE = 4096, RW = PROT_READ | PROT_WRITE };

static char* filled(int pages) {
  return memset(mmap(0, pages * PAGE, RW, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 5, pages * PAGE);
}

static int in_child(const char* byte) {
  int status;
  if (fork() == 0) _exit(*byte);
  wait(&status);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

int main(void) {
  const int file = memfd_create("file", 0);
  CHECK(write(file, filled(1), PAGE) == PAGE);

  // Only anonymous memory takes these two.
  char* mixed = filled(4);
  mmap(mixed + 2 * PAGE, PAGE, RW, MAP_PRIVATE | MAP_FIXED, file, 0);
  mixed[2 * PAGE] = 6;
  CHECK(madvise(mixed, 4 * PAGE, MADV_WIPEONFORK) < 0 && errno == EINVAL);
  CHECK(in_child(mixed + PAGE) == 0 && in_child(mixed + 3 * PAGE) == 5);
  CHECK(madvise(mixed, 4 * PAGE, MADV_FREE) < 0 && errno == EINVAL);
  printf("%d\n", mixed[0] == 0 || mixed[0] == 5);
  CHECK(mixed[2 * PAGE] == 6 && mixed[3 * PAGE] == 5);

  char* holed = filled(3);
  madvise(holed, 3 * PAGE, MADV_WIPEONFORK);
  munmap(holed + PAGE, PAGE);
  CHECK(madvise(holed, 3 * PAGE, MADV_KEEPONFORK) < 0 && errno == ENOMEM);
  CHECK(in_child(holed + 2 * PAGE) == 5);

  char* wiped = filled(1);
  madvise(wiped, PAGE, MADV_WIPEONFORK);
  char* moved = mremap(wiped, PAGE, 2 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, filled(2));
  moved[PAGE] = 5;
  CHECK(in_child(moved) == 0 && in_child(moved + PAGE) == 0);

  volatile char* shown = mmap(0, PAGE, PROT_READ, MAP_SHARED, file, 0);
  CHECK(*shown == 5);
  if (madvise((char*)shown, PAGE, MADV_REMOVE) == 0) CHECK(*shown == 0);
  puts("ok");
}
