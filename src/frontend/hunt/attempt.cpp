#include "frontend/hunt/attempt.h"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <filesystem>

#include "base/fatal.h"
#include "common/trace/event_text.h"
#include "frontend/launch/fork.h"

namespace skidless::hunt {
namespace {

using namespace std::chrono_literals;

// Time for a thread that has been woken to say so, even on a busy machine.
constexpr auto kQuietTimeOfDeadlock = 1s;

// The program's own output is in its trace, and its stderr is kept only for a start that fails.
[[noreturn]] void record_and_exit(const launch::RecordOptions& options, const launch::RecordSession& session,
                                  int errors) {
  setsid();
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  const Fd nothing(sys::call(SYS_open, "/dev/null", O_RDWR | O_CLOEXEC));
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO}) dup2(nothing.get(), fd);
  dup2(errors, STDERR_FILENO);
  const auto recorded = launch::record_command(options, session);
  if (!recorded) exit_with(recorded.error());
  if (const auto& failure = recorded->failure) exit_with(*failure);
  _exit(recorded->trace ? 0 : std::max(recorded->ending.exit_status, 1));
}

// The last message of ours in it.
Error error_in(const Fd& errors, int status) {
  std::string text(4 * kKiB, '\0');
  const off_t end = lseek(errors.get(), 0, SEEK_END);
  text.resize(std::max<ssize_t>(
      pread(errors.get(), text.data(), text.size(), std::max<off_t>(end - text.size(), 0)), 0));
  constexpr std::string_view kOurs = "skidless: ";
  const size_t start = text.rfind(kOurs);
  std::string cause =
      start == std::string::npos ? "the recorder was killed" : text.substr(start + kOurs.size());
  std::ranges::replace(cause, '\n', ' ');
  return {.what = "cannot record the command",
          .cause = std::move(cause),
          .remedy = "try it once with `skidless record`",
          .exit_status = WIFEXITED(status) && WEXITSTATUS(status) > kOwnErrorStatus ? WEXITSTATUS(status)
                                                                                    : kOwnErrorStatus};
}

}  // namespace

Result<std::unique_ptr<Attempt>> Attempt::start(const launch::RecordOptions& options,
                                                std::chrono::milliseconds timeout,
                                                const launch::CallerSignals& caller_signals) {
  auto session = launch::create_record_session();
  if (!session) return session.error();
  std::unique_ptr<Attempt> attempt(new Attempt(std::move(*session), options.path.value_or(""),
                                               options.chaos_seed.value_or(0), Clock::now() + timeout));
  const std::string errors_path = attempt->path_ + ".errors";
  attempt->errors_ =
      Fd(sys::call(SYS_open, errors_path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600));
  unlink(errors_path.c_str());
  if (!attempt->errors_) {
    return Error{.what = fmt::format("cannot make '{}'", errors_path),
                 .cause = describe_errno(attempt->errors_.get()),
                 .remedy = "make room there, or hunt elsewhere with -o"};
  }
  const auto recorder = launch::fork_process();
  if (!recorder) return recorder.error();
  if (*recorder == 0) {
    caller_signals.restore();
    record_and_exit(options, attempt->session_, attempt->errors_.get());
  }
  attempt->recorder_ = *recorder;
  return attempt;
}

Attempt::~Attempt() {
  end_processes();
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

// The recorder is reaped last, so that its number still names the group.
int Attempt::end_processes() {
  int status = 0;
  if (recorder_ == 0) return status;
  kill(recorder_, SIGKILL);
  kill(-recorder_, SIGKILL);
  waitpid(std::exchange(recorder_, 0), &status, 0);
  return status;
}

bool Attempt::is_deadlocked(Clock::time_point now) {
  const uint64_t sequence = session_->sequence;
  if (!session_->has_chaos || session_->awake > 0 || session_->has_timers ||
      std::exchange(last_sequence_, sequence) != sequence)
    quiet_since_ = now;
  return now - quiet_since_ >= kQuietTimeOfDeadlock;
}

Result<std::optional<Attempt::Verdict>> Attempt::verdict_of_finished() {
  if (const int status = end_processes(); status != 0) return error_in(errors_, status);
  const auto directory = trace::Directory::open(path_);
  if (!directory) return directory.error();
  const trace::Summary summary = directory->summary().value_or(trace::Summary{});
  Verdict verdict{.warnings = summary.warnings};
  if (summary.exit_status != 0) verdict.failure = fmt::format("exit status {}", summary.exit_status);
  if (summary.signal != 0) verdict.failure = fmt::format("killed by {}", trace::signal_name(summary.signal));
  return std::optional(verdict);
}

Result<std::optional<Attempt::Verdict>> Attempt::stop(const std::string& failure) {
  // A killed recorder would leave its temporary directory behind, so it sees the program die first.
  if (const int program = session_->first_pid; program > 0 && getsid(program) == recorder_)
    kill(program, SIGKILL);
  siginfo_t info{};
  for (int naps = 0; naps < 500 && info.si_pid == 0; naps++) {
    waitid(P_PID, recorder_, &info, WEXITED | WNOHANG | WNOWAIT);
    if (info.si_pid == 0) usleep(2000);
  }
  end_processes();
  auto directory = trace::Directory::open(path_);
  if (!directory) return directory.error();
  trace::Summary summary = directory->summary().value_or(trace::Summary{.signal = SIGKILL});
  const Verdict verdict{failure, summary.warnings, true};
  summary.killed_for = failure;
  if (const auto finished = directory->finish(std::move(summary)); !finished) return finished.error();
  return std::optional(verdict);
}

Result<std::optional<Attempt::Verdict>> Attempt::check() {
  siginfo_t info{};
  waitid(P_PID, recorder_, &info, WEXITED | WNOHANG | WNOWAIT);
  if (info.si_pid != 0) return verdict_of_finished();
  const Clock::time_point now = Clock::now();
  if (is_deadlocked(now)) return stop("deadlock");
  // Before the program has begun, there is no trace to keep.
  if (now >= deadline_ && session_->sequence != 0) return stop("time-out");
  return std::optional<Verdict>();
}

}  // namespace skidless::hunt
