// A parent debugs its own child: it reads the registers at a stop, steps one instruction, plants
// an int3, runs to it, takes it out again, and changes a register that the child then returns.
// not under: hermetic replay
#define _GNU_SOURCE
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>
#define CHECK(c) ((c) ? (void)0 : errx(1, "line %d: %s", __LINE__, #c))

extern char after_trap[], after_step[], breakpoint[];
int subject(void);
asm(".text\nsubject: int3\nafter_trap: mov $5, %eax\nafter_step: inc %eax\nbreakpoint: inc %eax\n ret");

static pid_t child;
static struct user_regs_struct regs;

static void request(int what, void *address, void *data, const char *name) {
  if (ptrace(what, child, address, data) == 0) return;
  warn("%s", name);
  kill(child, SIGKILL);
  _exit(1);
}
#define REQUEST(what, address, data) request(what, address, (void *)(data), #what)

static char *next_stop(void) {
  int status;
  CHECK(waitpid(child, &status, 0) == child);
  if (WIFEXITED(status) && WEXITSTATUS(status) == 77) _exit(77);
  CHECK(WIFSTOPPED(status) && WSTOPSIG(status) == SIGTRAP);
  REQUEST(PTRACE_GETREGS, NULL, &regs);
  return (char *)regs.rip;
}

int main(void) {
  if ((child = fork()) == 0) _exit(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0 ? subject() : 77);
  CHECK(next_stop() == after_trap);
  REQUEST(PTRACE_SINGLESTEP, NULL, 0);
  CHECK(next_stop() == after_step && regs.rax == 5);
  long word = ptrace(PTRACE_PEEKTEXT, child, breakpoint, NULL);
  REQUEST(PTRACE_POKETEXT, breakpoint, (word & ~0xffL) | 0xcc);
  REQUEST(PTRACE_CONT, NULL, 0);
  CHECK(next_stop() == breakpoint + 1 && regs.rax == 6);
  REQUEST(PTRACE_POKETEXT, breakpoint, word);
  regs.rip--;
  regs.rax = 41;
  REQUEST(PTRACE_SETREGS, NULL, &regs);
  REQUEST(PTRACE_CONT, NULL, 0);
  int status;
  CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 42);
  puts("ok");
}
