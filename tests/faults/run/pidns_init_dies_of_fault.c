// Process 1 of a pid namespace outlives a fault's signal that is sent to it, and dies of a real fault.
// not under: hermetic
#define _GNU_SOURCE
#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static void fault(int signal) {
  if (signal == SIGSEGV) asm volatile("movb 0, %%al" : : : "rax");
  if (signal == SIGBUS) asm volatile("movb (%%rsp, %0), %%al" : : "r"(1UL << 63) : "rax");
  if (signal == SIGILL) asm volatile("ud2");
  if (signal == SIGFPE) asm volatile("divb %b0" : : "q"(0) : "rax");
  if (signal == SIGTRAP) asm volatile("int3");
}

// Returns the signal that has ended the first process.
static int in_new_namespace(int signal, int survived) {
  int status;
  if (unshare(CLONE_NEWUSER | CLONE_NEWPID) != 0) errx(77, "no pid namespaces");
  if (fork() == 0) {
    kill(getpid(), signal);
    if (write(survived, "", 1) == 1) fault(signal);
    _exit(0);
  }
  return wait(&status) > 0 && WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

int main(void) {
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP};
  for (int i = 0; i < 5; i++) {
    int status, survived[2];
    if (pipe(survived) != 0) err(1, "pipe");
    if (fork() == 0) _exit(in_new_namespace(signals[i], survived[1]));
    close(survived[1]);
    wait(&status);
    if (WEXITSTATUS(status) == 77) errx(77, "no pid namespaces");
    if (read(survived[0], &(char){0}, 1) != 1) errx(1, "signal %d was fatal when sent", signals[i]);
    if (WEXITSTATUS(status) != signals[i]) errx(1, "signal %d: it died of %d", signals[i], WEXITSTATUS(status));
  }
  puts("ok");
}
