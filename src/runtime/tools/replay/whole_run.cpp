#include "runtime/tools/replay/whole_run.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/fatal.h"
#include "base/host_thread.h"
#include "base/number.h"
#include "runtime/tools/replay/cut.h"
#include "runtime/tools/replay/scheduler.h"

namespace skidless::replay {
namespace {

// A process of a replay never outlives its supervisor.
void die_with(int supervisor) {
  sys::call(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
  if (sys::call(SYS_getppid) != supervisor) sys::call(SYS_exit_group, kOwnErrorStatus);
}

Error cannot_start(long error) {
  return {.what = "cannot start a process of the replay",
          .cause = describe_errno(error),
          .remedy = "raise the limit on processes (ulimit -u), or free some memory"};
}

class WholeRun final : public Stage {
 public:
  WholeRun(ReplayScheduler& scheduler, const Launch& launch)
      : scheduler_(scheduler), session_(scheduler.session()), launch_(launch) {}

  void enter(uint64_t ticket) override { scheduler_.await(ticket); }
  void leave(uint64_t ticket) override { scheduler_.finish(ticket); }
  void print(trace::Channel channel, trace::Bytes bytes) override;
  Result<bool> fork(trace::StreamId child, Memory& memory) override;
  Result<> exec(trace::StreamId image) override;
  void thread_ended(const guest::Thread& thread, const trace::End& end) override;
  void before_effect(const trace::Record& effect) override {
    if (session_.cut) memory_map_.follow(effect);
  }

  Result<> play(guest::Machine& machine);
  [[noreturn]] void fail(const Error& error);

 private:
  Result<> start_other_roots(int directory);
  void note_if_cut_short(const ReplayTaskSet& task_set);

  ReplayScheduler& scheduler_;
  trace::ReplaySession& session_;
  Launch launch_;
  snapshot::MemoryMap memory_map_;
};

void WholeRun::fail(const Error& error) {
  if (!session_.has_failed.exchange(true)) exit_with(error);
  // The supervisor stops at the first that fails, which may not have said why yet.
  while (true) sys::call(SYS_pause);
}

void WholeRun::print(trace::Channel channel, trace::Bytes bytes) {
  const int fd = channel == trace::Channel::Err ? STDERR_FILENO : STDOUT_FILENO;
  while (!bytes.empty() && !session_.is_silent && !session_.has_failed) {
    const long written = sys::call(SYS_write, fd, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes = bytes.subspan(written);
    } else if (pollfd room{fd, POLLOUT}; written == -EAGAIN) {
      sys::call(SYS_poll, &room, 1, -1);
    } else if (written == -EBADF) {
      return;  // the user has closed it
    } else if (written != -EINTR) {
      fail({.what = "cannot print the program's output",
            .cause = describe_errno(written),
            .remedy = "send it somewhere else"});
    }
  }
}

Result<bool> WholeRun::fork(trace::StreamId /*child*/, Memory& memory) {
  auto copies = memory.copy_objects();
  if (!copies) return copies.error();
  scheduler_.add_process();
  const long pid = sys::call(SYS_clone, CLONE_PARENT | SIGCHLD, 0, 0, 0, 0);
  if (pid < 0) return cannot_start(pid);
  if (pid != 0) return false;
  die_with(session_.supervisor);
  if (const auto adopted = memory.adopt(std::move(*copies)); !adopted) return adopted.error();
  return true;
}

Result<> WholeRun::exec(trace::StreamId image) {
  struct Start {
    alignas(16) std::array<std::byte, 4 * kKiB> stack;
    int runtime_fd;
    std::array<const char*, 6> words;
    long error;
  };
  const std::array numbers{fmt::to_string(launch_.shm_fd), fmt::to_string(launch_.runtime_fd),
                           fmt::to_string(image)};
  Start start{{},
              launch_.runtime_fd,
              {"skidless-runtime", "replay", numbers[0].c_str(), numbers[1].c_str(), numbers[2].c_str()}};
  const auto entry = [](void* pointer) {
    Start& own = *static_cast<Start*>(pointer);
    own.error =
        sys::call(SYS_execveat, own.runtime_fd, "", own.words.data(), &own.words.back(), AT_EMPTY_PATH);
    sys::call(SYS_exit, 0);
  };
  scheduler_.add_process();
  const sys::Args args{CLONE_VM | CLONE_VFORK | CLONE_PARENT | SIGCHLD, sys::word(start.stack.end())};
  const long pid = skidless_clone(SYS_clone, args.data(), entry, &start);
  if (pid < 0 || start.error < 0) return cannot_start(pid < 0 ? pid : start.error);
  return {};
}

// A process's status is its last thread's.
void WholeRun::thread_ended(const guest::Thread& thread, const trace::End& end) {
  const auto is_sibling = [&](const auto& entry) {
    return entry.first != &thread && entry.first->process == thread.process;
  };
  if (thread.process->pid != session_.first_pid || session_.has_ending) return;
  if (!end.whole_process && std::ranges::any_of(thread.machine.threads(), is_sibling)) return;
  session_.status = static_cast<int>(end.status);
  session_.signal = static_cast<int>(end.signal);
  session_.has_ending = true;
}

void WholeRun::note_if_cut_short(const ReplayTaskSet& task_set) {
  bool lives = false;
  bool has_left = false;
  for (const auto& [tid, task] : task_set.tasks()) {
    if (task.thread->process->pid != session_.first_pid) continue;
    lives = true;
    has_left |= task.has_tried_exec;
  }
  if (lives && !has_left) session_.first_is_cut_short = true;
}

Result<> WholeRun::start_other_roots(int directory) {
  const auto roots = trace::root_streams(directory);
  if (!roots) return roots.error();
  for (const trace::StreamId root : *roots) {
    if (auto started = root != 0 ? exec(root) : Result<>(); !started) return started;
  }
  return {};
}

Result<> WholeRun::play(guest::Machine& machine) {
  const int directory = machine.shm.settings().tracing.directory_fd;
  if (auto started = launch_.stream == 0 ? start_other_roots(directory) : Result<>(); !started)
    return started;
  auto opened = trace::StreamReader::open(directory, launch_.stream);
  if (!opened) return opened.error();
  std::optional<trace::StreamReader>& reader = *opened;
  if (!reader) return {};
  auto task_set = ReplayTaskSet::create(machine, launch_.shm_fd);
  if (!task_set) return task_set.error();
  Player player(machine, std::move(*task_set), std::move(*reader), directory, *this);
  while (true) {
    const auto progress = player.advance();
    if (!progress) return progress.error();
    if (*progress == Player::Progress::Ended) break;
    if (session_.first_pid == 0 && !player.task_set().tasks().empty())
      session_.first_pid = player.task_set().tasks().begin()->second.thread->process->pid;
    if (const std::optional<trace::Cut>& cut = session_.cut; cut && has_reached(*cut, player))
      return write_cut(*cut, machine, player, memory_map_);
  }
  note_if_cut_short(player.task_set());
  return {};
}

}  // namespace

std::optional<Launch> Launch::parse(std::span<char*> command_line) {
  if (command_line.size() != 5 || command_line[1] != std::string_view("replay")) return std::nullopt;
  const auto shm_fd = parse_number<int>(command_line[2]);
  const auto runtime_fd = parse_number<int>(command_line[3]);
  const auto stream = parse_number<trace::StreamId>(command_line[4]);
  if (!shm_fd || !runtime_fd || !stream) return std::nullopt;
  return Launch{.shm_fd = *shm_fd, .runtime_fd = *runtime_fd, .stream = *stream};
}

void play(guest::Machine& machine, const Launch& launch) {
  const auto scheduler = ReplayScheduler::attach(machine.shm.settings().tracing.state_fd);
  if (!scheduler) exit_with(scheduler.error());
  die_with((*scheduler)->session().supervisor);
  WholeRun run(**scheduler, launch);
  if (const auto played = run.play(machine); !played) run.fail(played.error());
  (*scheduler)->remove_process();
  sys::call(SYS_exit_group, 0);
  __builtin_unreachable();
}

}  // namespace skidless::replay
