// Each case leaves functions by some other way than a return, and does its work in `busy` before and after.
#include <alloca.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

// Keeps its name and its frame. STAY after a last call keeps that from becoming a jump.
#define FUNCTION extern "C" __attribute__((noipa))
#define STAY asm volatile("")

static sigjmp_buf landing;
static ucontext_t scheduler, contexts[2];

FUNCTION void busy() {
  for (int i = 0; i < 20000; i++) STAY;
}

FUNCTION void after() {
  busy();
  STAY;
}

FUNCTION void jumper() {
  busy();
  siglongjmp(landing, 1);
}
FUNCTION void above_jumper() {
  jumper();
  STAY;
}
FUNCTION void by_longjmp() {
  if (sigsetjmp(landing, 1) == 0) above_jumper();
  after();
  STAY;
}

FUNCTION void thrower() {
  busy();
  throw 1;
}
FUNCTION void above_thrower() {
  thrower();
  STAY;
}
FUNCTION void by_exception() {
  try {
    above_thrower();
  } catch (int) {
    after();
  }
}

FUNCTION void handler(int signal) {
  busy();
  if (signal == SIGILL) siglongjmp(landing, 1);
}
FUNCTION void signalled(int signal) {
  long number = 62;  // kill
  asm volatile("syscall" : "+a"(number) : "D"(getpid()), "S"(signal) : "rcx", "r11", "memory");
  after();
  STAY;
}
FUNCTION void by_signal() {
  signalled(SIGUSR1);
  STAY;
}
FUNCTION void by_signal_stack() {
  // Above the frames that it interrupts.
  char room[1 << 16];
  stack_t stack = {room, 0, sizeof room};
  sigaltstack(&stack, nullptr);
  signalled(SIGUSR2);
  stack.ss_flags = SS_DISABLE;
  sigaltstack(&stack, nullptr);
}
FUNCTION void faulter() { asm volatile("ud2"); }
FUNCTION void by_jump_from_handler() {
  if (sigsetjmp(landing, 1) == 0) faulter();
  after();
  STAY;
}

// Its frame covers the slot of the call that has returned, and does not overwrite it.
FUNCTION void roomy() {
  volatile char room[512];
  room[0] = 0;
  busy();
  room[1] = room[0];
}
FUNCTION void tail_caller() {
  after();
  roomy();
}
FUNCTION void by_tail_call() {
  tail_caller();
  STAY;
}

FUNCTION void yield_from(int which) {
  swapcontext(&contexts[which], &scheduler);
  busy();
  STAY;
}
FUNCTION void first_coroutine() {
  busy();
  yield_from(0);
  after();
  STAY;
}
FUNCTION void second_coroutine() {
  busy();
  yield_from(1);
  after();
  STAY;
}
FUNCTION void schedule(char* stacks, size_t size) {
  for (int i = 0; i < 2; i++) {
    getcontext(&contexts[i]);
    contexts[i].uc_stack = {stacks + i * size, 0, size};
    contexts[i].uc_link = &scheduler;
    makecontext(&contexts[i], i == 0 ? first_coroutine : second_coroutine, 0);
  }
  for (int turn = 0; turn < 4; turn++) {
    swapcontext(&scheduler, &contexts[turn % 2]);
    after();
  }
}
FUNCTION void by_other_stacks() {
  static char stacks[2 << 14];
  schedule(stacks, sizeof stacks / 2);
  STAY;
}
FUNCTION void by_inner_stacks() {
  char stacks[2 << 14];
  schedule(stacks, sizeof stacks / 2);
  STAY;
}

// As clang makes room: by a load of %rsp.
FUNCTION void by_alloca() {
  void* volatile forces_frame_pointer = alloca(getpid() % 2 + 1);
  asm volatile(
      "mov %%rsp, %%rbx; lea -100000(%%rsp), %%rax; and $-16, %%rax; mov %%rax, %%rsp; call busy; mov %%rbx, "
      "%%rsp"
      :
      : "r"(forces_frame_pointer)
      : "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "memory");
  after();
  STAY;
}

FUNCTION void descend(int depth) {
  depth == 1 ? busy() : descend(depth - 1);
  STAY;
}
FUNCTION void by_recursion() {
  descend(20000);
  after();
  STAY;
}

FUNCTION void* in_thread(void*) {
  pthread_setname_np(pthread_self(), "worker");
  busy();
  return nullptr;
}
FUNCTION void by_thread() {
  pthread_t thread = 0;
  pthread_create(&thread, nullptr, in_thread, nullptr);
  pthread_join(thread, nullptr);
  after();
  STAY;
}

FUNCTION void in_child() {
  busy();
  _exit(0);
}
FUNCTION void by_fork() {
  if (fork() == 0) in_child();
  wait(nullptr);
  after();
  STAY;
}

int main(int, char** argv) {
  struct sigaction action = {};
  action.sa_handler = handler;
  sigaction(SIGUSR1, &action, nullptr);
  sigaction(SIGILL, &action, nullptr);
  action.sa_flags = SA_ONSTACK;
  sigaction(SIGUSR2, &action, nullptr);
#define CASE(name) \
  for (int i = 0; i < 3 && strcmp(argv[1], #name) == 0; i++) by_##name()
  CASE(longjmp);
  CASE(exception);
  CASE(signal);
  CASE(signal_stack);
  CASE(jump_from_handler);
  CASE(tail_call);
  CASE(other_stacks);
  CASE(inner_stacks);
  CASE(alloca);
  CASE(recursion);
  CASE(thread);
  CASE(fork);
  return 0;
}
