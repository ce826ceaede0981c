// Checks that a tracer sees one stop for a fatal fault, and then the death.
// not under: hermetic replay
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
  int kid = fork(), how, stops = 0;
  if (kid == 0) _exit(ptrace(PTRACE_TRACEME, 0, 0, 0) ? 77 : *(volatile char *)8);
  while (waitpid(kid, &how, 0) == kid && WIFSTOPPED(how) && ++stops < 9) ptrace(PTRACE_CONT, kid, 0, WSTOPSIG(how));
  if (WIFEXITED(how) && WEXITSTATUS(how) == 77) return 77;
  if (stops != 1) return printf("%d stops, status %#x\n", stops, how), 1;
  puts("ok");
}
