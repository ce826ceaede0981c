// A tracer and its tracee. Each case prints what the tracer sees, but no ids or addresses.
#define _GNU_SOURCE
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SHOW(value) printf("%s = %ld\n", #value, (long)(value))
#define REQUEST(request, address, data) ptrace(PTRACE_##request, child, (void*)(address), (void*)(data))
#define SHOW_ERROR(call) printf("%s: %s\n", #call, (call) == -1 ? strerror(errno) : "fine")
#define DEBUG_REGISTER(number) offsetof(struct user, u_debugreg[number])

static pid_t child;
static struct user_regs_struct regs;
static siginfo_t info;

static int next_stop(void) {
  int status = 0;
  if (waitpid(child, &status, __WALL) != child) exit(2);
  printf("status %#x", status);
  if (WIFSTOPPED(status)) {
    REQUEST(GETREGS, 0, &regs);
    const int has_info = REQUEST(GETSIGINFO, 0, &info) == 0;
    const long result = (long)regs.rax;
    printf(", call %ld, code %d", (long)regs.orig_rax, has_info ? info.si_code : -999);
    if ((long)regs.orig_rax >= 0 && result < 0) printf(", result %ld", result);
  }
  puts("");
  return status;
}

static int go(int request, long signal) {
  if (ptrace(request, child, 0, signal) != 0) exit(3);
  return next_stop();
}

static void start(void (*tracee)(void), long options) {
  if ((child = fork()) == 0) {
    ptrace(PTRACE_TRACEME, 0, 0, 0);
    __asm__ volatile("int3");
    tracee();
    _exit(0);
  }
  next_stop();
  REQUEST(SETOPTIONS, 0, options | PTRACE_O_EXITKILL);
}

static void start_untraced(void (*tracee)(void)) {
  if ((child = fork()) == 0) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    tracee();
    _exit(0);
  }
}

// Until the child has been in that state, and in that call if it is not -1, for a while.
static void await(char state, long call) {
  char path[64], text[256];
  for (int times = 0; times < 20; usleep(1000)) {
    sprintf(path, "/proc/%d/stat", child);
    FILE* file = fopen(path, "r");
    const int is_so = fgets(text, sizeof text, file) && strrchr(text, ')')[2] == state;
    fclose(file);
    sprintf(path, "/proc/%d/syscall", child);
    file = fopen(path, "r");
    times = is_so && (call < 0 || (fgets(text, sizeof text, file) && atol(text) == call)) ? times + 1 : 0;
    fclose(file);
  }
}

static void run_to_end(int request) {
  for (int status = go(request, 0); WIFSTOPPED(status);)
    status = go(request, (WSTOPSIG(status) & 0x7f) == SIGTRAP ? 0 : WSTOPSIG(status));
}

static void on_signal(int signal) { syscall(SYS_getppid, signal); }
static void handle(int signal, int flags) {
  sigaction(signal, &(struct sigaction){.sa_handler = on_signal, .sa_flags = flags}, NULL);
}

static void two_calls(void) {
  const long first = syscall(SYS_getpid, 11, 22);
  _exit(first + (syscall(SYS_close, 777) == -1 ? errno : 0));
}

static void case_syscalls(void) {
  start(two_calls, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXIT);
  go(PTRACE_SYSCALL, 0);
  struct __ptrace_syscall_info call;
  SHOW(REQUEST(GET_SYSCALL_INFO, sizeof call, &call));
  SHOW(call.op);
  SHOW(call.entry.args[1]);
  SHOW(regs.rcx == regs.rip);
  regs.orig_rax = -1;
  regs.rax = 40;
  REQUEST(SETREGS, 0, &regs);
  go(PTRACE_SYSCALL, 0);
  go(PTRACE_SYSEMU, 0);
  REQUEST(POKEUSER, offsetof(struct user, regs.rax), -EPERM);
  go(PTRACE_CONT, 0);
  unsigned long message = 0;
  REQUEST(GETEVENTMSG, 0, &message);
  SHOW(message);
  go(PTRACE_CONT, 0);
}

static void signalled(void) {
  handle(SIGUSR1, 0);
  signal(SIGUSR2, SIG_IGN);
  const int signals[] = {SIGUSR1, SIGUSR2, SIGCHLD, SIGTERM, SIGINT};
  for (int i = 0; i < 5; i++) kill(getpid(), signals[i]);
}

static void case_signals(void) {
  start(signalled, 0);
  go(PTRACE_CONT, 0);
  SHOW(info.si_pid == child);
  go(PTRACE_SINGLESTEP, SIGUSR1);
  SHOW(regs.rip == (long)on_signal);
  go(PTRACE_CONT, 0);
  go(PTRACE_CONT, SIGUSR2);
  go(PTRACE_CONT, SIGCHLD);
  go(PTRACE_CONT, 0);
  unsigned long mask = 1 << (SIGHUP - 1);
  REQUEST(SETSIGMASK, 8, &mask);
  mask = 0;
  REQUEST(GETSIGMASK, 8, &mask);
  SHOW(mask);
  go(PTRACE_CONT, SIGALRM);
}

static int ends[2];
static void waiter(void) {
  handle(SIGUSR1, SA_RESTART);
  char byte;
  syscall(SYS_read, ends[0], &byte, 1);
  syscall(SYS_nanosleep, &(struct timespec){1000, 0}, NULL);
  sigset_t all_but_one;
  sigfillset(&all_but_one);
  sigdelset(&all_but_one, SIGUSR1);
  sigsuspend(&all_but_one);
}

// A signal that comes while the tracee is stopped at a call's entry ends the call, and does not go before it.
static void case_restarts(void) {
  pipe(ends);
  start(waiter, PTRACE_O_TRACESYSGOOD);
  for (int signals = 0, status = go(PTRACE_SYSCALL, 0); WIFSTOPPED(status);) {
    const long call = (long)regs.orig_rax;
    const int is_entry = WSTOPSIG(status) > 0x80 && (long)regs.rax == -ENOSYS;
    if (is_entry && call == SYS_read && signals == 1) {
      write(ends[1], "x", 1);
    } else if (is_entry && (call == SYS_read || call == SYS_nanosleep || call == SYS_restart_syscall ||
                            call == SYS_rt_sigsuspend)) {
      kill(child, SIGUSR1);
      signals++;
    }
    status = go(PTRACE_SYSCALL, WSTOPSIG(status) == SIGUSR1 && signals != 2 ? SIGUSR1 : 0);
  }
}

static void sleeper(void) { _exit(nanosleep(&(struct timespec){0, 700000000}, NULL) == 0 ? 5 : errno); }

static void case_attach(void) {
  start_untraced(sleeper);
  await('S', SYS_clock_nanosleep);
  SHOW_ERROR(REQUEST(GETREGS, 0, &regs));
  REQUEST(ATTACH, 0, 0);
  SHOW_ERROR(REQUEST(ATTACH, 0, 0));
  next_stop();
  go(PTRACE_SYSCALL, 0);
  REQUEST(DETACH, 0, 0);
  next_stop();
}

static void pauser(void) {
  for (;;) pause();
}

static void case_seize(void) {
  start_untraced(pauser);
  await('S', SYS_pause);
  REQUEST(SEIZE, 0, PTRACE_O_EXITKILL | PTRACE_O_TRACEEXIT);
  await('S', SYS_pause);
  SHOW(waitpid(child, NULL, WNOHANG));
  REQUEST(INTERRUPT, 0, 0);
  next_stop();
  REQUEST(CONT, 0, 0);
  await('S', SYS_pause);
  kill(child, SIGSTOP);
  next_stop();
  go(PTRACE_CONT, SIGSTOP);
  SHOW_ERROR(REQUEST(LISTEN, 0, 0));
  SHOW_ERROR(REQUEST(GETREGS, 0, &regs));
  kill(child, SIGCONT);
  next_stop();
  go(PTRACE_CONT, 0);
  REQUEST(CONT, 0, SIGCONT);
  await('S', SYS_pause);
  kill(child, SIGKILL);
  int status;
  waitpid(child, &status, 0);
  SHOW(status);
  go(PTRACE_CONT, 0);
}

static void stopper(void) { kill(getpid(), SIGSTOP); }

static void case_group_stop(void) {
  start(stopper, 0);
  go(PTRACE_CONT, 0);
  go(PTRACE_CONT, SIGSTOP);
  go(PTRACE_CONT, 0);
}

static void* in_thread(void* unused) { return unused; }
static void breeder(void) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, NULL);
  if (fork() == 0) _exit(1);
  if (vfork() == 0) execl("/bin/true", "true", NULL);
  pthread_t thread;
  pthread_create(&thread, NULL, in_thread, NULL);
  pthread_join(thread, NULL);
  execl("/bin/false", "false", NULL);
}

static void case_events(void) {
  start(breeder, PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEVFORKDONE | PTRACE_O_TRACECLONE |
                     PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT);
  const pid_t parent = child;
  for (int status; WIFSTOPPED(status = go(PTRACE_CONT, 0));) {
    unsigned long message = 0;
    REQUEST(GETEVENTMSG, 0, &message);
    if (status >> 16 == PTRACE_EVENT_EXEC) SHOW(message == (unsigned)child);
    if (status >> 16 > PTRACE_EVENT_CLONE) continue;
    child = (pid_t)message;
    next_stop();
    SHOW(regs.rax);
    run_to_end(PTRACE_CONT);
    child = parent;
  }
}

static void execer(void) { execl("/bin/true", "true", NULL); }

static void case_exec(void) {
  start(execer, 0);
  go(PTRACE_CONT, 0);
  SHOW(REQUEST(PEEKDATA, regs.rsp, 0));
  char path[64], line[512];
  sprintf(path, "/proc/%d/maps", child);
  int named = 0;
  for (FILE* maps = fopen(path, "r"); fgets(line, sizeof line, maps);)
    named += strstr(line, "skidless") ? 100 : strstr(line, "[stack]") || strstr(line, "[vdso]");
  SHOW(named);
  sprintf(path, "/proc/%d/status", child);
  for (FILE* status = fopen(path, "r"); fgets(line, sizeof line, status);) {
    if (!strncmp(line, "SigCgt", 6) || !strncmp(line, "SigBlk", 6)) fputs(line, stdout);
  }
  go(PTRACE_CONT, 0);
}

static void filtered(void) {
  struct sock_filter filter[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_getpid, 0, 1),
                                 BPF_STMT(BPF_RET, SECCOMP_RET_TRACE | 42), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter});
  _exit(syscall(SYS_getpid, 777) == -1 ? errno : 0);
}

static void case_seccomp(void) {
  start(filtered, PTRACE_O_TRACESECCOMP);
  go(PTRACE_CONT, 0);
  unsigned long message = 0;
  REQUEST(GETEVENTMSG, 0, &message);
  SHOW(message);
  regs.orig_rax = SYS_close;
  REQUEST(SETREGS, 0, &regs);
  run_to_end(PTRACE_SYSCALL);
}

extern char walk_start[], walk_end[];
static volatile long watched[4] __attribute__((used));
void walk(void);
__asm__(
    "walk: walk_start: mov $39, %eax; syscall; xor %eax, %eax; push %rbx; cpuid; pop %rbx; pushf; pop %rax\n"
    "lea watched(%rip), %rdi; mov $3, %ecx; rep stosb; mov 8+watched(%rip), %rax; mov %rax, 16+watched(%rip)\n"
    "movq %xmm3, %rdi; walk_end: mov $231, %eax; syscall");

static void case_steps(void) {
  start(walk, 0);
  regs.rip = (long)walk_start;
  REQUEST(SETREGS, 0, &regs);
  struct user_fpregs_struct vectors;
  REQUEST(GETFPREGS, 0, &vectors);
  vectors.xmm_space[3 * 4] = 77;
  REQUEST(SETFPREGS, 0, &vectors);
  while (WIFSTOPPED(go(PTRACE_SINGLESTEP, 0)))
    printf("at %ld, trap flag %lld\n", (char*)regs.rip - walk_start, regs.eflags >> 8 & 1);
}

static void case_debug_registers(void) {
  start(walk, 0);
  REQUEST(POKEUSER, DEBUG_REGISTER(0), &watched[1]);
  REQUEST(POKEUSER, DEBUG_REGISTER(1), &watched[2]);
  REQUEST(POKEUSER, DEBUG_REGISTER(2), walk_end);
  SHOW_ERROR(REQUEST(POKEUSER, DEBUG_REGISTER(4), 0));
  SHOW_ERROR(REQUEST(POKEUSER, DEBUG_REGISTER(3), -8L));
  SHOW_ERROR(REQUEST(POKEUSER, DEBUG_REGISTER(7), 0x9b0015));
  for (int hit = 0; hit < 3; hit++) {
    go(PTRACE_CONT, 0);
    printf("at %ld, hits %lx\n", (char*)regs.rip - walk_start, REQUEST(PEEKUSER, DEBUG_REGISTER(6), 0) & 15);
  }
  SHOW(WIFEXITED((REQUEST(CONT, 0, 0), waitpid(child, &info.si_status, 0), info.si_status)));
}

int answer(void);
__asm__("answer: mov $1, %eax; ret");
static int (*volatile hot)(void) = answer;

static void repeater(void) {
  for (int round = 0; round < 3; round++) {
    long sum = 0;
    for (int i = 0; i < 3000000; i++) sum += hot();
    SHOW(sum);
    kill(getpid(), SIGSTOP);
  }
}

static void write_through_proc(char value) {
  char path[64];
  sprintf(path, "/proc/%d/mem", child);
  SHOW(pwrite(open(path, O_RDWR), &value, 1, (long)answer + 1));
}

static void case_writes(void) {
  start(repeater, 0);
  go(PTRACE_CONT, 0);
  REQUEST(POKETEXT, answer, REQUEST(PEEKTEXT, answer, 0) + 0x100);
  go(PTRACE_CONT, 0);
  write_through_proc(3);
  go(PTRACE_CONT, 0);
  go(PTRACE_CONT, 0);

  char* code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  hot = memcpy(code, answer, 6);
  start(repeater, 0);
  go(PTRACE_CONT, 0);
  SHOW(process_vm_writev(child, &(struct iovec){"\4", 1}, 1, &(struct iovec){code + 1, 1}, 1, 0));
  go(PTRACE_CONT, 0);
  go(PTRACE_KILL, 0);
}

static void spinner(void) {
  while (hot() == 1) continue;
  _exit(hot());
}

static void case_untraced_write(void) {
  start_untraced(spinner);
  await('R', -1);
  write_through_proc(9);
  next_stop();
}

static void* wait_in_thread(void* status) { return waitpid(child, status, __WALL) == child ? NULL : status; }

static void case_other_waiter(void) {
  start(signalled, 0);
  REQUEST(CONT, 0, 0);
  int status = 0;
  pthread_t thread;
  pthread_create(&thread, NULL, wait_in_thread, &status);
  pthread_join(thread, NULL);
  SHOW(status);
  REQUEST(GETREGS, 0, &regs);
  SHOW(regs.orig_rax);
  SHOW(waitid(P_PID, child, (REQUEST(CONT, 0, 0), &info), WSTOPPED | WNOWAIT));
  SHOW(info.si_status);
  next_stop();
}

// The tracee goes on when its tracer is killed, as if it had none.
static void case_killed_tracer(void) {
  pipe(ends);
  start_untraced(waiter);
  await('S', SYS_read);
  const pid_t tracer = fork();
  if (tracer == 0) {
    REQUEST(ATTACH, 0, 0);
    next_stop();
    go(PTRACE_SYSCALL, 0);
    raise(SIGKILL);
  }
  waitpid(tracer, NULL, 0);
  write(ends[1], "x", 1);
  await('S', SYS_nanosleep);
  kill(child, SIGUSR1);
  await('S', SYS_rt_sigsuspend);
  kill(child, SIGUSR1);
  next_stop();
}

int main(int count, char** arguments) {
  setvbuf(stdout, NULL, _IONBF, 0);
#define CASE(name) \
  if (count > 1 && strcmp(arguments[1], #name) == 0) return case_##name(), 0
  CASE(syscalls);
  CASE(signals);
  CASE(restarts);
  CASE(attach);
  CASE(seize);
  CASE(group_stop);
  CASE(events);
  CASE(exec);
  CASE(seccomp);
  CASE(steps);
  CASE(debug_registers);
  CASE(writes);
  CASE(untraced_write);
  CASE(other_waiter);
  CASE(killed_tracer);
  return 1;
}
