// Each case reads much input, so that a trace with a limit loses its beginning, and prints what depends on all of it.
#include "cases.h"

#include <spawn.h>

static unsigned long digest_of_input(int lap) {
  static __thread unsigned long words[4096];
  CHECK(getrandom(words, sizeof words, 0) == sizeof words);
  return words[lap % 4096];
}

static void *wait_for_a_word(void *ends) {
  double kept = random_word();
  long word;
  CHECK(read(*(int *)ends, &word, sizeof word) == sizeof word);
  printf("woken with %lx, %a\n", word, kept);
  return NULL;
}

static void *spawn_children(void *stops) {
  extern char **environ;
  for (pid_t child; !*(volatile int *)stops; reap(child))
    CHECK(posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, environ) == 0);
  return NULL;
}

static void crash(void) { *(volatile int *)8 = 0; }

static unsigned long in_data = 1;

// Memory of every kind, a thread and a process that sleep throughout, and children that come and go.
static void server(void) {
  unsigned long *hidden = map(PAGE, RW, MAP_PRIVATE, -1), *moved = map(PAGE, RW, MAP_PRIVATE, -1);
  unsigned long *small = map(PAGE, RW, MAP_SHARED, -1), *large = map(1L << 30, RW, MAP_SHARED | MAP_NORESERVE, -1);
  unsigned long *zeroed = map(PAGE, RW, MAP_PRIVATE, open("/bin/true", O_RDONLY));
  *hidden = *moved = *small = random_word();
  memset(zeroed, 0, PAGE);
  CHECK(mprotect(hidden, PAGE, PROT_NONE) == 0 && (moved = mremap(moved, PAGE, 99 * PAGE, MREMAP_MAYMOVE)) != MAP_FAILED);
  int to_thread[2], to_child[2], stops = 0;
  CHECK(pipe(to_thread) == 0 && pipe(to_child) == 0);
  pid_t sleeper = fork();
  if (sleeper == 0) wait_for_a_word(to_child), _exit(printf("%lx %lx\n", *small, large[4096]) < 0);
  pthread_t waiter = start(wait_for_a_word, to_thread), spawner = start(spawn_children, &stops);
  for (int lap = 0; lap < 150; lap++) {
    large[lap % 8 * 4096] += in_data = in_data * 31 + digest_of_input(lap);
    printf("lap %d: %lx\n", lap, in_data);
    pid_t child = lap % 10 == 0 ? fork() : -1;
    if (child == 0) _exit((*small += digest_of_input(lap)) == 0);
    if (child > 0) reap(child);
  }
  stops = 1;
  pthread_join(spawner, NULL);
  CHECK(write(to_thread[1], small, 8) == 8 && pthread_join(waiter, NULL) == 0 && write(to_child[1], &in_data, 8) == 8);
  reap(sleeper);
  CHECK(mprotect(hidden, PAGE, PROT_READ) == 0);
  printf("%lx %lx %lx %lx %lx\n", *hidden, *moved, *small, large[4096], *zeroed);
  crash();
}

// It can then no longer read its own page map.
static void server_without_root(void) {
  CHECK(setuid(65534) == 0);
  server();
}

static void mapping_new_files(void) {
  unsigned long *first = NULL;
  for (int lap = 0; lap < 200; lap++) {
    FILE *file = tmpfile();
    in_data = in_data * 31 + digest_of_input(lap);
    CHECK(write(fileno(file), &in_data, 8) == 8);
    unsigned long *view = map(PAGE, PROT_READ, MAP_PRIVATE, fileno(file));
    if (first == NULL) first = view;
    printf("lap %d: %lx %lx\n", lap, *view, *first);
    if (view != first) CHECK(munmap(view, PAGE) == 0);
  }
}

static void for_ever(void) {
  for (long lap = 0;; lap++) printf("lap %ld: %lx\n", lap, in_data = in_data * 31 + digest_of_input(lap));
}

int main(int argc, char **argv) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  CASE(server);
  CASE(server_without_root);
  CASE(mapping_new_files);
  CASE(for_ever);
  return 2;
}
