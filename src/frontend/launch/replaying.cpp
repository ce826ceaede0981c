#include "frontend/launch/replaying.h"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/fatal.h"
#include "common/cpuid/extensions.h"
#include "frontend/launch/descriptors.h"
#include "frontend/launch/fork.h"
#include "frontend/launch/launch.h"
#include "frontend/launch/runtime_program.h"
#include "frontend/launch/signals.h"

namespace skidless::launch {
namespace {

// The recorded program lived under limits of its own, and what they did to it is in the trace.
void lift_limits() {
  allow_more_descriptors();
  for (const int resource : {RLIMIT_STACK, RLIMIT_CORE}) {
    rlimit limit{};
    sys::call(SYS_getrlimit, resource, &limit);
    // An unlimited stack would make the kernel lay the runtime out where the guest was.
    if (resource == RLIMIT_STACK) limit.rlim_cur = std::min<rlim_t>(limit.rlim_max, kGiB);
    if (resource == RLIMIT_CORE) limit.rlim_cur = 0;
    sys::call(SYS_setrlimit, resource, &limit);
  }
}

// All processes of the replay become this one's children, and die with it. The front end itself may
// have other children, such as those of a shell's process substitution. Returns how the first that
// failed ended, or 0.
int keep_processes(int runtime_fd, int shm_fd, trace::ReplaySession& session) {
  session.supervisor = getpid();
  const auto first = fork_process();
  if (!first) exit_with(first.error());
  if (*first == 0) {
    lift_limits();
    exec_runtime(runtime_fd, shm_fd, {"replay", fmt::to_string(shm_fd), fmt::to_string(runtime_fd), "0"});
  }
  int status = 0;
  while (status == 0 && (wait(&status) > 0 || errno == EINTR)) continue;
  return status;
}

void pass_signals_on_until_end(pid_t supervisor) {
  siginfo_t ended{};
  while (waitid(P_PID, static_cast<id_t>(supervisor), &ended, WEXITED | WNOHANG | WNOWAIT) == 0 &&
         ended.si_pid == 0) {
    const int signal = await_signal().si_signo;
    if (signal != SIGCHLD) kill(supervisor, signal);
    if (signal == SIGTSTP) take_default_action(signal);
  }
}

}  // namespace

Result<Replay> Replay::open(const std::optional<std::string>& path) {
  auto directory = trace::Directory::open(path);
  if (!directory) return directory.error();
  if (const uint32_t rules = directory->manifest().instruction_rules;
      rules > run_shm::Tracing::kInstructionRules) {
    return Error{.what = fmt::format("cannot replay '{}'", directory->path()),
                 .cause = fmt::format(
                     "it has a newer format: its instruction rules are {}, and this skidless knows up to {}",
                     rules, run_shm::Tracing::kInstructionRules),
                 .remedy = "use the skidless that recorded it, or a newer one"};
  }
  if (const auto missing = x86::missing_extensions(directory->manifest().extensions); !missing.empty()) {
    return Error{.what = fmt::format("cannot replay '{}' on this machine", directory->path()),
                 .cause = fmt::format("the program was shown extensions that this CPU lacks: {}",
                                      fmt::join(missing, ", ")),
                 .remedy = "replay on a CPU like the one that recorded, or record with --cpu portable"};
  }
  if (const auto verified = directory->verify_stored_files(); !verified) return verified.error();
  auto session = SessionMemory<trace::ReplaySession>::create(trace::ReplaySession::kMemory);
  if (!session) return session.error();
  (*session)->first_pid = static_cast<int>(directory->window().first_pid);
  return Replay(std::move(*directory), std::move(*session));
}

run_shm::Settings Replay::complete(run_shm::Settings settings) const {
  settings.tracing = {run_shm::Tracing::Mode::Replay, directory_.data(), session_.fd(),
                      directory_.manifest().instruction_rules};
  settings.portable_cpu = directory_.manifest().portable_cpu;
  return settings;
}

Result<Replay::Outcome> Replay::run(int shm_fd, bool is_silent, const std::function<void()>& after_fork) {
  const auto runtime = open_runtime();
  if (!runtime) return runtime.error();
  session_->is_silent = is_silent;
  signal(SIGCHLD, SIG_DFL);
  const pid_t front_end = getpid();
  const auto supervisor = fork_process();
  if (!supervisor) return supervisor.error();
  if (*supervisor == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() == front_end) session_->failed_status = keep_processes(runtime->get(), shm_fd, *session_);
    _exit(0);
  }
  if (after_fork) {
    after_fork();
    pass_signals_on_until_end(*supervisor);
  }
  int status = 0;
  while (waitpid(*supervisor, &status, 0) < 0 && errno == EINTR) continue;
  if (status == 0) status = session_->failed_status;
  return status != 0 ? Outcome{.failure = ending_of(status)} : outcome();
}

Result<int> Replay::start_inspected(int socket) const {
  const auto runtime = open_runtime();
  if (!runtime) return runtime.error();
  run_shm::Settings settings = complete({});
  settings.tracing.state_fd = socket;
  const auto shm = run_shm::RunShm::create(settings);
  if (!shm) return shm.error();
  const pid_t front_end = getpid();
  if (auto child = fork_process(); !child || *child != 0) return child;

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != front_end) _exit(0);
  // Ctrl-C is not meant for it, and the debugger's pipes are not its to keep open.
  setpgid(0, 0);
  close(STDIN_FILENO);
  close(STDOUT_FILENO);
  lift_limits();
  exec_runtime(runtime->get(), shm->get(), {"inspect", fmt::to_string(shm->get())});
}

Replay::Outcome Replay::outcome() const {
  const std::optional<trace::Summary>& summary = directory_.summary();
  Outcome outcome{.why_it_ends_early = directory_.why_it_ends_early(session_->first_is_cut_short)};
  if (session_->has_ending) outcome.ending = {session_->status, session_->signal};
  if (summary && summary->failure.empty()) outcome.ending = {summary->exit_status, summary->signal};
  return outcome;
}

}  // namespace skidless::launch
