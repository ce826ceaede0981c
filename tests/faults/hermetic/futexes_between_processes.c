// A shared futex is one word wherever it is mapped, and no other. What the kernel does for a thread that ends
// or execs with a lock is done.
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#define CHECK(c) ((c) ? (void)0 : errx(1, "line %d: %s", __LINE__, #c))

static void *map(int fd) { return mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0); }
static long futex(int *word, int operation, int value) { return syscall(SYS_futex, word, operation, value, NULL); }

static void words(int fd) {
  int *one = map(fd), *alias = map(fd), status;
  pid_t waiter = fork();
  if (waiter == 0) _exit(futex(one, FUTEX_WAIT, 0));
  for (int tries = 0; tries < 10000; tries++, usleep(1000)) {
    CHECK(futex(one + 1024, FUTEX_WAKE, 1) == 0);
    if (futex(alias, FUTEX_WAKE, 1) == 1) break;
  }
  CHECK(wait(&status) == waiter && status == 0);
  *one = waiter;
  CHECK(futex(one, FUTEX_LOCK_PI, 0) == -1 && errno == ESRCH);
}

static void owner_ends(pthread_mutex_t *lock, int protocol, int how, char *program) {
  pthread_mutexattr_t kind;
  pthread_mutexattr_init(&kind);
  pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
  pthread_mutexattr_setprotocol(&kind, protocol);
  pthread_mutex_init(lock, &kind);
  pid_t owner = fork();
  if (owner == 0) {
    pthread_mutex_lock(lock);
    // One that fails changes nothing.
    execl(program, program, (char *)1, NULL);
    raise(SIGSTOP);
    if (how == 0) execl(program, program, "wait", NULL);
    raise(SIGKILL);
  }
  CHECK(waitpid(owner, NULL, WUNTRACED) == owner && pthread_mutex_trylock(lock) == EBUSY);
  kill(owner, how == 2 ? SIGKILL : SIGCONT);
  CHECK(pthread_mutex_lock(lock) == EOWNERDEAD);
  CHECK(pthread_mutex_consistent(lock) == 0 && pthread_mutex_unlock(lock) == 0);
  CHECK(kill(owner, SIGKILL) == 0 && wait(NULL) == owner);
}

int main(int argc, char **argv) {
  if (argc > 1) pause();
  int fd = memfd_create("words", 0);
  CHECK(ftruncate(fd, 8192) == 0);
  words(fd);
  for (int how = 0; how < 3; how++) {
    owner_ends(map(fd), PTHREAD_PRIO_NONE, how, argv[0]);
    owner_ends(map(fd), PTHREAD_PRIO_INHERIT, how, argv[0]);
  }
  puts("ok");
}
