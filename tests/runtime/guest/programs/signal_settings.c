// Masks, actions and alternate stacks read back as they were set, and outlast exec as they should.
#include "show.h"

static char alternate[65536];

static void describe(int signal, siginfo_t* info, void* pointer) {
  const ucontext_t* context = pointer;
  sigset_t blocked;
  stack_t stack;
  sigprocmask(SIG_BLOCK, NULL, &blocked);
  sigaltstack(NULL, &stack);
  dprintf(1, "signal %d code %d blocked %lx before %lx stack flags %x saved %x\n", signal, info->si_code,
          blocked.__val[0], context->uc_sigmask.__val[0], stack.ss_flags, context->uc_stack.ss_flags);
}

static void handle(int signal, int flags) {
  sigaction(signal, &(struct sigaction){.sa_sigaction = describe, .sa_flags = SA_SIGINFO | flags}, NULL);
}

static void change_mask(int how, int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  sigprocmask(how, &set, NULL);
}

static void reset_on_delivery(void) {
  handle(SIGUSR1, SA_RESETHAND | SA_NODEFER);
  raise(SIGUSR1);
  raise(SIGUSR1);
}

static void sent_fault_signal_waits(void) {
  sigset_t pending;
  handle(SIGSEGV, 0);
  change_mask(SIG_BLOCK, SIGSEGV);
  kill(getpid(), SIGSEGV);
  sigpending(&pending);
  SHOW(sigismember(&pending, SIGSEGV));
  change_mask(SIG_UNBLOCK, SIGSEGV);
  signal(SIGBUS, SIG_IGN);
  raise(SIGBUS);
  raise(SIGFPE);
}

static void blocked_fault_kills(void) {
  handle(SIGILL, 0);
  change_mask(SIG_BLOCK, SIGILL);
  __builtin_trap();
}

static void queued_fault_information(void) {
  handle(SIGSEGV, 0);
  syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), SIGSEGV,
          &(siginfo_t){.si_signo = SIGSEGV, .si_code = SEGV_ACCERR});
}

static void queue_keeps_its_order(void) {
  for (int signal = SIGRTMIN; signal < SIGRTMIN + 3; signal++) {
    handle(signal, 0);
    change_mask(SIG_BLOCK, signal);
    for (int i = 0; i < 2; i++) sigqueue(getpid(), signal, (union sigval){i});
  }
  sigprocmask(SIG_SETMASK, &(sigset_t){0}, NULL);
}

static void alternate_stacks(void) {
  SHOW(sigaltstack(&(stack_t){alternate, 0, 100}, NULL));
  SHOW(sigaltstack(&(stack_t){alternate, 77, sizeof alternate}, NULL));
  handle(SIGUSR1, SA_ONSTACK);
  for (unsigned disarm = 0; disarm < 2; disarm++) {
    SHOW(sigaltstack(&(stack_t){alternate, (int)(disarm << 31), sizeof alternate}, NULL));
    raise(SIGUSR1);
    raise(SIGUSR1);
  }
  sigaltstack(&(stack_t){(void*)4096, 0, sizeof alternate}, NULL);
  raise(SIGUSR1);
}

static void across_exec(void) {
  signal(SIGSEGV, SIG_IGN);
  signal(SIGINT, SIG_IGN);
  handle(SIGBUS, 0);
  change_mask(SIG_BLOCK, SIGILL);
  change_mask(SIG_BLOCK, SIGUSR2);
  execl("/proc/self/exe", "again", "list", NULL);
}

static void list_settings(void) {
  sigset_t blocked;
  sigprocmask(SIG_BLOCK, NULL, &blocked);
  SHOW(blocked.__val[0]);
  for (int signal = 1; signal < 32; signal++) {
    struct sigaction action;
    sigaction(signal, NULL, &action);
    if (action.sa_handler != SIG_DFL) dprintf(1, "%d has %p\n", signal, (void*)action.sa_handler);
  }
}

int main(int argc, char** argv) {
  (void)argv;
  if (argc > 1) {
    list_settings();
    return 0;
  }
  // Until this call, the flags that a frame shows depend on the ancestors of the process.
  SHOW(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL));
  SHOW(signal(SIGKILL, SIG_IGN));
  SHOW(syscall(SYS_rt_sigaction, 65, NULL, NULL, 8));
  SHOW(syscall(SYS_rt_sigaction, SIGINT, 8, NULL, 8));
  SHOW(syscall(SYS_rt_sigprocmask, 9, alternate, NULL, 8));
  SHOW(syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, NULL, 7));
  IN_CHILD(reset_on_delivery);
  IN_CHILD(sent_fault_signal_waits);
  IN_CHILD(blocked_fault_kills);
  IN_CHILD(queued_fault_information);
  IN_CHILD(queue_keeps_its_order);
  IN_CHILD(alternate_stacks);
  IN_CHILD(across_exec);
}
