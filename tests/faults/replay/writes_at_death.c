// Checks that a process which spins sees the kernel mark a robust mutex and clear a thread id, however their owner
// ends, and whether the two share a mapping or the whole address space.
#define _GNU_SOURCE
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum Ending { EXIT, EXIT_GROUP, EXEC, SIGNAL, KILL_SELF, KILLED, GROUP_KILLED, ENDINGS };

struct State {
  struct robust_list_head head;
  struct robust_list entry;
  volatile int mutex, id, ready, go;
  enum Ending ending;
  int in_second_thread;
};

static void own(struct State* state) {
  state->head = (struct robust_list_head){{&state->entry}, (char*)&state->mutex - (char*)&state->entry};
  state->entry.next = &state->head.list;
  syscall(SYS_set_robust_list, &state->head, sizeof state->head);
  state->mutex = state->id = syscall(SYS_set_tid_address, &state->id);
}

static void* own_and_idle(void* state) {
  own(state);
  for (;;) pause();
}

static int victim(void* pointer) {
  struct State* state = pointer;
  pthread_t thread;
  if (state->in_second_thread) pthread_create(&thread, 0, own_and_idle, state);
  if (!state->in_second_thread) own(state);
  while (!state->id) sched_yield();
  setpgid(0, 0);
  state->ready = 1;
  while (!state->go || state->ending >= KILLED) usleep(100);
  if (state->ending == EXIT && !state->in_second_thread) syscall(SYS_exit, 0);
  if (state->ending == EXEC) execl("/bin/true", "true", NULL);
  if (state->ending == SIGNAL) kill(getpid(), SIGTERM);
  if (state->ending == KILL_SELF) kill(getpid(), SIGKILL);
  _exit(0);
}

static void watch(enum Ending ending, int shares_all, int in_second_thread) {
  const int sharing = shares_all ? MAP_PRIVATE : MAP_SHARED;
  struct State* state = mmap(0, 65536, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
  *state = (struct State){.ending = ending, .in_second_thread = in_second_thread};
  const int child = shares_all ? clone(victim, (char*)state + 65536, CLONE_VM | SIGCHLD, state) : fork();
  if (child == 0) victim(state);
  while (!state->ready) sched_yield();
  state->go = 1;
  if (ending >= KILLED) kill(ending == KILLED ? child : -child, SIGKILL);
  long spins = 0;
  while (state->mutex != FUTEX_OWNER_DIED || (shares_all && state->id != 0)) spins++;
  waitpid(child, 0, 0);
  printf("%d %d %d: %ld spins, id %d\n", ending, shares_all, in_second_thread, spins, state->id);
  fflush(stdout);
  // A process with one thread leaves its id.
  if (!shares_all && !in_second_thread && state->id != child) exit(1);
  munmap(state, 65536);
}

int main(void) {
  alarm(60);
  for (enum Ending ending = EXIT; ending < ENDINGS; ending++) {
    watch(ending, 0, 0);
    watch(ending, 0, 1);
    watch(ending, 1, 0);
  }
  puts("ok");
}
