#include "support/process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <stdexcept>
#include <system_error>

#include "base/result.h"

namespace skidless::test {
namespace {

using namespace std::chrono_literals;

// Not one that a shell or skidless gives.
constexpr int kCannotStart = 99;

long checked(long result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

// Returns the end to write to.
Fd open_pipe(Fd& read_end) {
  std::array<int, 2> ends{};
  checked(pipe2(ends.data(), O_CLOEXEC), "pipe2");
  read_end = Fd(ends[0]);
  return Fd(ends[1]);
}

Fd file_holding(const std::string& content) {
  Fd file(checked(memfd_create("input", MFD_CLOEXEC), "memfd_create"));
  checked(pwrite(file.get(), content.data(), content.size(), 0), "pwrite");
  return file;
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

void reset_signals() {
  // libc's own functions leave out the two signals that it reserves.
  const std::array<uint64_t, 4> default_action{};
  const uint64_t none = 0;
  for (int signal = 1; signal < NSIG; signal++) {
    sys::call(SYS_rt_sigaction, signal, default_action.data(), nullptr, sizeof none);
  }
  sys::call(SYS_rt_sigprocmask, SIG_SETMASK, &none, nullptr, sizeof none);
}

void turn_core_dumps_off() {
  rlimit limit{};
  getrlimit(RLIMIT_CORE, &limit);
  limit.rlim_cur = 0;
  setrlimit(RLIMIT_CORE, &limit);
}

[[noreturn]] void become(Argv argv, RunOptions options) {
  close_range(3, ~0U, CLOSE_RANGE_CLOEXEC);
  reset_signals();
  turn_core_dumps_off();
  if (options.directory.empty() || chdir(options.directory.c_str()) == 0) {
    if (options.prepare) options.prepare();
    // `prepare` may have made the process a session leader, which a group leader cannot become.
    setpgid(0, 0);
    execvpe(argv[0].c_str(), pointers_to(argv).data(),
            options.environment ? pointers_to(*options.environment).data() : environ);
  }
  fmt::print(stderr, "the test cannot start {}: {}\n", argv[0], describe_errno(errno));
  _exit(kCannotStart);
}

// Returns whether there was anything to read. Closes `pipe` at its end.
bool drain(const pollfd& polled, Fd& pipe, std::string& text) {
  if (polled.revents == 0) return false;
  std::array<char, 65536> buffer{};
  const long length = checked(read(pipe.get(), buffer.data(), buffer.size()), "read");
  if (length == 0) pipe = Fd();
  text.append(buffer.data(), static_cast<size_t>(length));
  return true;
}

// Looks without waiting or reaping.
siginfo_t peek(pid_t pid, int changes) {
  siginfo_t info{};
  checked(waitid(P_PID, static_cast<id_t>(pid), &info, changes | WNOHANG | WNOWAIT), "waitid");
  return info;
}

}  // namespace

Argv operator+(Argv front, const Argv& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
  return stream << fmt::format("exit status {}, signal {}\n--- stdout\n{}--- stderr\n{}", outcome.exit_status,
                               outcome.signal, outcome.out, outcome.err);
}

Process::Process(const Argv& argv, const RunOptions& options)
    : deadline_(std::chrono::steady_clock::now() + options.timeout) {
  for (const std::string& word : argv) name_ += word + " ";
  const Fd input = file_holding(options.input);
  const Fd out = open_pipe(out_);
  const Fd err = open_pipe(err_);
  Fd started;
  Fd closed_by_exec = open_pipe(started);
  pid_ = static_cast<pid_t>(checked(fork(), "fork"));
  if (pid_ == 0) {
    dup2(input.get(), STDIN_FILENO);
    dup2(out.get(), STDOUT_FILENO);
    dup2(err.get(), STDERR_FILENO);
    become(argv, options);
  }
  // Once the child has reached exec, its group exists.
  closed_by_exec = Fd();
  char unused = 0;
  checked(read(started.get(), &unused, 1), "read");
  exited_ = Fd(sys::call(SYS_pidfd_open, pid_, 0));
}

Process::~Process() {
  if (pid_ != 0) end_group();
}

std::string Process::read_line() {
  std::string& out = outcome_.out;
  collect_until([&] { return !out_ || out.find('\n') != std::string::npos; });
  const size_t end = out.find('\n');
  if (end == std::string::npos) {
    throw std::runtime_error(fmt::format("{}ended its output early:\n{}{}", name_, out, outcome_.err));
  }
  std::string line = out.substr(0, end);
  out.erase(0, end + 1);
  return line;
}

int Process::wait_for_stop() {
  siginfo_t change{};
  collect_until([&] { return (change = peek(pid_, WSTOPPED | WEXITED)).si_pid != 0; });
  if (change.si_code != CLD_STOPPED) {
    throw std::runtime_error(fmt::format("{}ended and did not stop:\n{}", name_, outcome_.err));
  }
  return change.si_status;
}

void Process::wait_for_end_of_output() {
  collect_until([&] { return !out_; });
}

Outcome Process::finish() {
  collect_until([&] { return peek(pid_, WEXITED).si_pid != 0; });
  const int status = end_group();
  while (collect(0ms) && std::chrono::steady_clock::now() < deadline_) {
  }
  outcome_.exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  outcome_.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  return outcome_;
}

void Process::collect_until(const std::function<bool()>& done) {
  while (!done()) {
    if (std::chrono::steady_clock::now() > deadline_) {
      throw std::runtime_error(
          fmt::format("{}timed out\n--- stdout\n{}--- stderr\n{}", name_, outcome_.out, outcome_.err));
    }
    // No descriptor tells of a stop, so look again soon.
    collect(10ms);
  }
}

bool Process::collect(std::chrono::milliseconds patience) {
  std::array<pollfd, 3> polled{{{out_.get(), POLLIN}, {err_.get(), POLLIN}, {exited_.get(), POLLIN}}};
  poll(polled.data(), polled.size(), static_cast<int>(patience.count()));
  if (polled[2].revents != 0) exited_ = Fd();
  const bool had_out = drain(polled[0], out_, outcome_.out);
  return drain(polled[1], err_, outcome_.err) || had_out;
}

// The leader is not reaped yet, so the group's number cannot have passed to another.
int Process::end_group() {
  kill(-pid_, SIGKILL);
  kill(pid_, SIGKILL);
  int status = 0;
  waitpid(std::exchange(pid_, 0), &status, 0);
  return status;
}

Outcome run(const Argv& argv, const RunOptions& options) { return Process(argv, options).finish(); }

}  // namespace skidless::test
