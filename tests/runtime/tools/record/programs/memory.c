#include "cases.h"

static int new_file(size_t size) {
  int fd = open("mapped", O_RDWR | O_CREAT | O_TRUNC, 0600);
  CHECK(fd >= 0 && ftruncate(fd, size) == 0);
  return fd;
}

static void spin_until_set(volatile long *word) {
  long spins = 0;
  while (*word == 0) spins++;
  printf("%lx after %ld spins\n", *word, spins);
}

// The writer is another program, which never maps the file.
static void written_by_another(void) {
  close(new_file(PAGE));
  volatile long *view = map(PAGE, PROT_READ, MAP_PRIVATE, open("mapped", O_RDONLY));
  pid_t child = fork();
  if (child == 0) execlp("dd", "dd", "if=/dev/urandom", "of=mapped", "bs=8", "count=1", "conv=notrunc", "status=none", NULL);
  spin_until_set(view);
  reap(child);
}

static void rewritten_between_mappings(void) {
  for (int i = 0; i < 20; i++) {
    long word = random_word();
    int fd = new_file(0);
    CHECK(write(fd, &word, sizeof word) == sizeof word);
    long *view = map(PAGE, PROT_READ, MAP_PRIVATE, fd);
    CHECK(*view == word && munmap(view, PAGE) == 0 && close(fd) == 0);
    printf("%lx\n", word);
  }
}

static void large_and_shared_for_a_while(void) {
  enum { SIZE = 8 << 20, LAST = SIZE / sizeof(long) - 1 };
  int fd = new_file(SIZE);
  volatile long *words = map(SIZE, RW, MAP_SHARED, fd);
  for (int round = 0; round < 3; round++) {
    words[round] = random_word();
    pid_t child = fork();
    if (child == 0) _exit((words[LAST - round] = words[round] ^ random_word()) == 1);
    reap(child);
    usleep(1000);
    long word = random_word();
    CHECK(pwrite(fd, &word, sizeof word, PAGE) == sizeof word);
    printf("%lx %lx\n", words[LAST - round], words[PAGE / sizeof(long)]);
  }
}

static void segment(void) {
  int id = shmget(IPC_PRIVATE, PAGE, 0600);
  volatile long *word = shmat(id, NULL, 0), *alias = shmat(id, NULL, SHM_RDONLY);
  CHECK(word != (void *)-1 && alias != (void *)-1 && shmctl(id, IPC_RMID, NULL) == 0);
  pid_t child = fork();
  if (child == 0) _exit((*word = random_word()) != *alias);
  spin_until_set(alias);
  reap(child);
  CHECK(shmdt((void *)word) == 0 && *alias != 0);
}

static void moved(void) {
  long *plain = map(PAGE, RW, MAP_PRIVATE, -1);
  int fd = new_file(64 * PAGE);
  long *file = map(PAGE, RW, MAP_SHARED, fd), word = random_word();
  *plain = *file = word;
  CHECK(pwrite(fd, &word, sizeof word, 63 * PAGE) == sizeof word);
  for (size_t size = PAGE; size < 64 * PAGE; size *= 2) {
    plain = mremap(plain, size, 2 * size, MREMAP_MAYMOVE);
    file = mremap(file, size, 2 * size, MREMAP_MAYMOVE);
    CHECK(plain != MAP_FAILED && file != MAP_FAILED);
  }
  printf("%lx %lx %lx\n", *plain, *file, file[63 * PAGE / sizeof(long)]);
  CHECK(mremap(plain, 64 * PAGE, PAGE, 0) == plain && *plain == word);
}

static void advised(void) {
  volatile long *freed = map(PAGE, RW, MAP_PRIVATE, -1), *wiped = map(PAGE, RW, MAP_PRIVATE, -1);
  volatile long *removed = map(PAGE, RW, MAP_SHARED, -1), *locked = map(PAGE, RW, MAP_SHARED, -1);
  *freed = *wiped = *removed = random_word();
  CHECK(madvise((void *)freed, PAGE, MADV_FREE) == 0 && madvise((void *)wiped, PAGE, MADV_WIPEONFORK) == 0);
  CHECK(madvise((void *)removed, PAGE, MADV_REMOVE) == 0 && mprotect((void *)locked, PAGE, PROT_NONE) == 0);
  // A guard that can be installed can be removed.
  enum { GUARD_INSTALL = 102, GUARD_REMOVE };
  void *guarded = map(PAGE, RW, MAP_PRIVATE, -1);
  CHECK(madvise(guarded, PAGE, GUARD_INSTALL) != 0 || madvise(guarded, PAGE, GUARD_REMOVE) == 0);
  pid_t child = fork();
  if (child == 0) {
    CHECK(mprotect((void *)locked, PAGE, RW) == 0);
    *locked = random_word();
    _exit(*wiped != 0);
  }
  reap(child);
  CHECK(mprotect((void *)locked, PAGE, PROT_READ) == 0 && *removed == 0 && *locked != 0);
  printf("%lx %lx %lx\n", *freed, *wiped, *locked);
}

static sigjmp_buf recover;
static void jump_back(int signal) { siglongjmp(recover, 1); }

static void string_past_the_end(void) {
  static char copy[2 * PAGE];
  long word = random_word();
  int fd = new_file(2 * PAGE);
  CHECK(pwrite(fd, &word, sizeof word, PAGE - sizeof word) == sizeof word);
  char *from = map(2 * PAGE, RW, MAP_SHARED, fd), *to = copy;
  size_t count = sizeof copy;
  CHECK(ftruncate(fd, PAGE) == 0);
  signal(SIGBUS, jump_back);
  if (!sigsetjmp(recover, 1)) __asm__ volatile("rep movsb" : "+S"(from), "+D"(to), "+c"(count) : : "memory");
  printf("%lx\n", ((long *)(copy + PAGE))[-1]);
  CHECK(((long *)(copy + PAGE))[-1] == word);
}

static void stopped_sharer(void) {
  volatile long *word = map(PAGE, RW, MAP_SHARED, -1);
  int status;
  pid_t child = fork();
  if (child == 0) {
    raise(SIGSTOP);
    _exit(*word == 0);
  }
  CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
  printf("%lx\n", *word = random_word());
  kill(child, SIGCONT);
  reap(child);
}

static void killed_sharer(void) {
  volatile long *laps = map(PAGE, RW, MAP_SHARED, -1);
  pid_t child = fork();
  while (child == 0) ++*laps;
  spin_until_set(laps);
  CHECK(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
  printf("%ld\n", *laps);
}

int main(int argc, char **argv) {
  setbuf(stdout, NULL);
  CASE(written_by_another);
  CASE(rewritten_between_mappings);
  CASE(large_and_shared_for_a_while);
  CASE(segment);
  CASE(moved);
  CASE(advised);
  CASE(string_past_the_end);
  CASE(stopped_sharer);
  CASE(killed_sharer);
  return 2;
}
