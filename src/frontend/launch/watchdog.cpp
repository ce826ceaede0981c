#include "frontend/launch/watchdog.h"

#include <poll.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <span>

#include "frontend/launch/descriptors.h"
#include "frontend/launch/fork.h"
#include "frontend/launch/signals.h"
#include "frontend/launch/task_status.h"

namespace skidless::launch {
namespace {

// A request is one byte: this, or the number of the signal to ask about.
constexpr uint8_t kWatchRequest = 0;
constexpr int kShortestWaitMs = 5;
constexpr int kLongestWaitMs = 500;

bool readable_within(int fd, int milliseconds) {
  pollfd polled{.fd = fd, .events = POLLIN};
  return poll(&polled, 1, milliseconds) > 0;
}

void send_byte(int channel, uint8_t byte) { send(channel, &byte, 1, MSG_NOSIGNAL); }

std::optional<uint8_t> receive_byte(int channel) {
  uint8_t byte = 0;
  return recv(channel, &byte, 1, 0) == 1 ? std::optional(byte) : std::nullopt;
}

// If `pkill skidless` hit the watchdog too, the signal would pass for one that the program has had.
void drop_front_ends_name() {
  constexpr std::string_view kName = "signal-watchdog";
  prctl(PR_SET_NAME, kName.data());
  // The kernel lays out the arguments, the environment and the executable's name in that order.
  char* const end = reinterpret_cast<char*>(getauxval(AT_EXECFN));
  if (end <= program_invocation_name) return;
  const std::span strings(program_invocation_name, end);
  std::ranges::fill(strings, '\0');
  kName.copy(strings.data(), strings.size() - 1);
}

void watch_until_next_request(int channel, pid_t front_end, pid_t program) {
  for (int wait = kShortestWaitMs; !readable_within(channel, wait);
       wait = std::min(2 * wait, kLongestWaitMs)) {
    const auto status = task_status(program, program);
    if (status && !status->stopped()) kill(front_end, SIGCONT);
  }
}

[[noreturn]] void serve(int inherited_channel, pid_t front_end, pid_t program) {
  drop_front_ends_name();
  const int channel = dup2(inherited_channel, 0);
  closefrom(channel + 1);
  const Fd program_handle(sys::call(SYS_pidfd_open, program, 0));

  while (const auto request = receive_byte(channel)) {
    if (*request == kWatchRequest) {
      watch_until_next_request(channel, front_end, program);
    } else {
      send_byte(channel, take_pending_signal(only(*request)) ? 1 : 0);
    }
  }
  // The front end has died. Unlike a pid, the handle cannot have passed to another process since.
  if (program_handle) {
    sys::call(SYS_pidfd_send_signal, program_handle.get(), SIGKILL, nullptr, 0);
  } else {
    kill(program, SIGKILL);
  }
  _exit(0);
}

}  // namespace

Result<Watchdog> Watchdog::start(pid_t program) {
  auto channel = open_channel();
  if (!channel) return channel.error();
  const pid_t front_end = getpid();
  const auto pid = fork_process();
  if (!pid) return pid.error();
  if (*pid == 0) serve(channel->second.get(), front_end, program);
  return Watchdog(*pid, std::move(channel->first));
}

Watchdog::~Watchdog() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

bool Watchdog::also_got(int signal) {
  bool continued_by_us = false;
  const auto ask = [&](int about) {
    send_byte(channel_.get(), static_cast<uint8_t>(about));
    while (!readable_within(channel_.get(), kShortestWaitMs)) continued_by_us |= continue_if_stopped();
    return receive_byte(channel_.get()) == 1;
  };
  const bool got = ask(signal);
  if (!continued_by_us) return got;
  // That SIGCONT was not the group's.
  if (signal == SIGCONT) return false;
  ask(SIGCONT);
  return got;
}

void Watchdog::watch_stopped_program() { send_byte(channel_.get(), kWatchRequest); }

// SIGSTOP to the group stops the watchdog too, and SIGCONT may then come for the front end alone.
bool Watchdog::continue_if_stopped() const {
  siginfo_t stop{};
  waitid(P_PID, static_cast<id_t>(pid_), &stop, WSTOPPED | WNOHANG);
  return stop.si_pid != 0 && kill(pid_, SIGCONT) == 0;
}

}  // namespace skidless::launch
