// A filter judges the program's calls and none of the runtime's, before and after exec.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include "show.h"

static long install(struct sock_filter* steps, unsigned short count) {
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &(struct sock_fprog){count, steps});
}

static long answer(int number, unsigned verdict) {
  return install((struct sock_filter[]){BPF_STMT(BPF_LD | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                        BPF_JUMP(BPF_JMP | BPF_JEQ, number, 0, 1), BPF_STMT(BPF_RET, verdict),
                                        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)},
                 4);
}

static void describe(int signal, siginfo_t* info, void* pointer) {
  greg_t* saved = ((ucontext_t*)pointer)->uc_mcontext.gregs;
  dprintf(1, "signal %d code %d data %d call %d at pc %d\n", signal, info->si_code, info->si_errno,
          info->si_syscall, (greg_t)info->si_call_addr == saved[REG_RIP]);
  saved[REG_RAX] = 42;
}

static void stacked(void) {
  sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = describe, .sa_flags = SA_SIGINFO}, NULL);
  SHOW(answer(SYS_getppid, SECCOMP_RET_TRAP | 7));
  SHOW(answer(SYS_getppid, SECCOMP_RET_ERRNO | EPERM));
  SHOW(answer(SYS_getuid, SECCOMP_RET_ERRNO | EDOM));
  SHOW(answer(SYS_execveat, SECCOMP_RET_KILL_PROCESS));
  SHOW(answer(SYS_sigaltstack, SECCOMP_RET_KILL_PROCESS));
  SHOW(syscall(SYS_getppid));
  SHOW(prctl(PR_GET_SECCOMP));
  execl("/proc/self/exe", "again", "after", NULL);
}

// Answers getpgid(n) with the errno (n * 3 + 1) >> 1.
static void calculates(void) {
  SHOW(install(
      (struct sock_filter[]){BPF_STMT(BPF_LD | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_getpgid, 1, 0),
                             BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
                             BPF_STMT(BPF_LD | BPF_ABS, offsetof(struct seccomp_data, args)),
                             BPF_STMT(BPF_ALU | BPF_MUL, 3), BPF_STMT(BPF_ST, 5),
                             BPF_STMT(BPF_LDX | BPF_MEM, 5), BPF_STMT(BPF_LD, 1),
                             BPF_STMT(BPF_ALU | BPF_ADD | BPF_X, 0), BPF_STMT(BPF_ALU | BPF_RSH, 1),
                             BPF_STMT(BPF_ALU | BPF_OR, SECCOMP_RET_ERRNO), BPF_STMT(BPF_RET | BPF_A, 0)},
      12));
  SHOW(syscall(SYS_getpgid, 5));
}

static void invalid(void) {
  SHOW(install((struct sock_filter[]){BPF_STMT(BPF_LD, 0)}, 1));
  SHOW(install((struct sock_filter[]){BPF_STMT(BPF_LD | BPF_ABS, 64), BPF_STMT(BPF_RET, 0)}, 2));
  SHOW(install((struct sock_filter[]){BPF_JUMP(BPF_JMP | BPF_JEQ, 0, 1, 0), BPF_STMT(BPF_RET, 0)}, 2));
  SHOW(install((struct sock_filter[]){BPF_STMT(BPF_ALU | BPF_DIV, 0), BPF_STMT(BPF_RET, 0)}, 2));
}

static void strict(void) {
  prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT);
  write(1, "strict\n", 7);
  syscall(SYS_getpid);
}

int main(int argc, char** argv) {
  (void)argv;
  if (argc > 1) {
    SHOW(syscall(SYS_getuid));
    sigaltstack(NULL, NULL);
    return 0;
  }
  IN_CHILD(stacked);
  IN_CHILD(calculates);
  IN_CHILD(invalid);
  IN_CHILD(strict);
}
