#include "frontend/debug/core/replay_process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include "base/number.h"

namespace skidless::debug {
namespace {

std::vector<int> dying;

Result<std::pair<Fd, Fd>> connected_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0)
    return std::pair(Fd(ends[0]), Fd(ends[1]));
  return Error{.what = "cannot connect to a process of the replay",
               .cause = describe_errno(errno),
               .remedy = "raise the limit on open files (ulimit -n)"};
}

// The line "KEY: N kB" of a file under /proc/PID, in bytes.
uint64_t amount_in(int pid, std::string_view file, std::string_view key) {
  std::array<char, 8 * kKiB> text{};
  const Fd fd(open(fmt::format("/proc/{}/{}", pid, file).c_str(), O_RDONLY | O_CLOEXEC));
  if (read(fd.get(), text.data(), text.size() - 1) < 0) return 0;
  return number_after<uint64_t>(text.data(), key) * kKiB;
}

}  // namespace

Result<ReplayProcess> ReplayProcess::launch(const Launcher& launcher) {
  auto ends = connected_pair();
  if (!ends) return ends.error();
  const auto pid = launcher(ends->second.get());
  if (!pid) return pid.error();
  return ReplayProcess(std::move(ends->first), *pid);
}

ReplayProcess::~ReplayProcess() {
  if (pid_ == 0) return;
  std::erase_if(dying, [](int pid) { return waitpid(pid, nullptr, WNOHANG) != 0; });
  kill(pid_, SIGKILL);
  dying.push_back(pid_);
}

void ReplayProcess::wait_for_the_ended() {
  for (const int pid : std::exchange(dying, {})) {
    while (waitpid(pid, nullptr, 0) < 0 && errno == EINTR) continue;
  }
}

void ReplayProcess::send(const replay_rpc::Request& request, int passed_fd) {
  channel_.send(request, passed_fd);
}

Result<ReplayProcess> ReplayProcess::copy(replay_rpc::Forked* cost) {
  auto ends = connected_pair();
  if (!ends) return ends.error();
  channel_.send(replay_rpc::Request(replay_rpc::Fork{}), ends->second.get());
  const auto forked = receive<replay_rpc::Forked>();
  if (!forked) return forked.error();
  if (cost != nullptr) *cost = *forked;
  return ReplayProcess(std::move(ends->first), forked->pid);
}

uint64_t ReplayProcess::anonymous_share() const { return amount_in(pid_, "smaps_rollup", "\nPss_Anon:"); }

uint64_t ReplayProcess::anonymous_memory() const { return amount_in(pid_, "status", "\nRssAnon:"); }

uint64_t ReplayProcess::page_tables() const { return amount_in(pid_, "status", "\nVmPTE:"); }

Error ReplayProcess::lost() {
  return {.what = "a process of the replay has ended",
          .cause = "it was killed, or ran out of memory",
          .remedy = "try again, or lower --checkpoint-memory"};
}

}  // namespace skidless::debug
