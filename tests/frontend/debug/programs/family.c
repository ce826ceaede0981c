// Its second child crashes, without an exec. The third runs its arguments.
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int child_number;

int main(int argc, char** argv) {
  for (child_number = 1; child_number <= 3; child_number++) {
    const pid_t child = fork();
    if (child == 0 && child_number == 2) abort();  // gives up
    if (child == 0 && child_number == 3) execv(argv[1], argv + 1);
    if (child == 0) _exit(0);
    printf("%d\n", child);
    fflush(stdout);
    wait(NULL);
  }
}
