#include "runtime/tools/inspect/inspector.h"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <cstring>

#include "base/number.h"
#include "common/replay_rpc/channel.h"
#include "runtime/tools/inspect/diversion.h"
#include "runtime/tools/inspect/mapped_files.h"
#include "runtime/tools/inspect/registers.h"
#include "runtime/tools/inspect/search.h"
#include "runtime/tools/inspect/undo_log.h"

namespace skidless::inspect {
namespace {

using tether::Done;

[[noreturn]] void end_process() {
  sys::call(SYS_exit_group, 0);
  __builtin_unreachable();
}

uint64_t page_faults() {
  rusage usage{};
  sys::call(SYS_getrusage, RUSAGE_SELF, &usage);
  return usage.ru_minflt;
}

uint64_t size_of(const replay::Memory::Copies& copies) {
  uint64_t size = 0;
  for (const auto& [number, copy] : copies) {
    struct stat status {};
    sys::call(SYS_fstat, copy.get(), &status);
    size += status.st_blocks * S_BLKSIZE;
  }
  return size;
}

Error no_thread(uint32_t tid) { return {.what = fmt::format("there is no thread {} here", tid)}; }

class Inspector final : public replay::Stage {
 public:
  Inspector(guest::Machine& machine, Fd socket)
      : machine_(machine), channel_(std::move(socket)), points_(machine.space.cache()) {}

  [[noreturn]] void obey();

 private:
  void enter(uint64_t /*ticket*/) override {}
  void leave(uint64_t /*ticket*/) override {}
  void print(trace::Channel /*channel*/, trace::Bytes bytes) override {
    if (prints_) output_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  Result<bool> fork(trace::StreamId child, replay::Memory& /*memory*/) override {
    return std::ranges::count(streams_, child) != 0;
  }
  Result<> exec(trace::StreamId /*image*/) override { return {}; }
  void thread_ended(const guest::Thread& /*thread*/, const trace::End& /*end*/) override {}
  void before_effect(const trace::Record& effect) override {
    files_.before_effect(effect);
    points_.before_effect(effect);
  }

  Result<tether::Moment> answer(const tether::Begin& begin);
  Result<tether::Ran> answer(const tether::Run& run);
  Result<tether::Forked> answer(const tether::Fork& fork);
  Result<std::vector<tether::Thread>> answer(const tether::ListThreads& list);
  Result<tether::Layout> answer(const tether::GetLayout& /*get*/) { return files_.layout(machine_); }
  Result<tether::Registers> answer(const tether::GetRegisters& get);
  Result<std::string> answer(const tether::ReadMemory& read);
  Result<uint64_t> answer(const tether::StepUndoably& step) {
    return undo_log_.step(*player_, step.instructions);
  }
  Result<tether::Hit> answer(const tether::Undo& undo) { return undo_log_.undo(undo.watchpoints); }
  Result<Done> answer(const tether::SetRegisters& set);
  Result<Done> answer(const tether::WriteMemory& write);
  Result<tether::Ran> answer(const tether::Stray& stray);

  guest::Machine& machine_;
  tether::Channel channel_;
  Points points_;
  MappedFiles files_;
  UndoLog undo_log_;
  std::vector<trace::StreamId> streams_;
  std::unique_ptr<replay::Player> player_;
  tether::Tick tick_ = 0;
  bool prints_ = false;
  std::string output_;
  uint64_t faults_at_fork_ = 0;
  bool is_newborn_ = false;
};

Result<tether::Moment> Inspector::answer(const tether::Begin& begin) {
  const int folder = machine_.ledger.settings().tracing.folder_fd;
  streams_ = begin.streams;
  tick_ = begin.first_tick;
  auto opened = trace::StreamReader::open(folder, streams_.front());
  if (!opened) return opened.error();
  std::optional<trace::StreamReader>& reader = *opened;
  if (!reader) return trace::damaged(trace::events_name(streams_.front()), "it is missing");
  auto cast = replay::Cast::create(machine_, replay::Cast::kNoLedger);
  if (!cast) return cast.error();
  player_ = std::make_unique<replay::Player>(machine_, std::move(*cast), std::move(*reader), folder, *this);
  if (const auto started = player_->advance(); !started) return started.error();
  return moment_of(*player_, tick_);
}

Result<tether::Ran> Inspector::answer(const tether::Run& run) {
  points_.set(run.quarry.breakpoints, run.quarry.watchpoints);
  prints_ = run.prints;
  auto ran = search(*player_, points_, tick_, run);
  if (ran) ran->output = std::exchange(output_, {});
  return ran;
}

// The child is the front end's too, which can then wait for it, and takes it along when it dies.
Result<tether::Forked> Inspector::answer(const tether::Fork& /*fork*/) {
  Fd socket = channel_.take_enclosed();
  auto copies = player_->memory().copy_objects();
  if (!copies) return copies.error();
  const long front_end = sys::call(SYS_getppid);
  const long pid = socket ? sys::call(SYS_clone, CLONE_PARENT | SIGCHLD, 0, 0, 0, 0) : -EMFILE;
  if (pid < 0) {
    return Error{.what = "cannot copy the replay's process",
                 .cause = describe_errno(pid),
                 .remedy = "raise the limit on processes (ulimit -u), or lower --checkpoint-memory"};
  }
  if (pid != 0) {
    const uint64_t faults = page_faults();
    return tether::Forked{static_cast<int>(pid),
                          (faults - std::exchange(faults_at_fork_, faults)) * kPageSize, size_of(*copies)};
  }
  sys::call(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
  if (sys::call(SYS_getppid) != front_end || !player_->memory().adopt(std::move(*copies))) end_process();
  channel_ = tether::Channel(std::move(socket));
  faults_at_fork_ = 0;
  is_newborn_ = true;
  return tether::Forked{};
}

Result<std::vector<tether::Thread>> Inspector::answer(const tether::ListThreads& list) {
  std::vector<tether::Thread> threads;
  for (const auto& [tid, actor] : player_->cast().actors()) {
    if (static_cast<uint32_t>(actor.thread->process->pid) == list.pid)
      threads.push_back({tid, actor.thread->cpu.slot().name.data()});
  }
  return threads;
}

Result<tether::Registers> Inspector::answer(const tether::GetRegisters& get) {
  const replay::Actor* actor = player_->cast().bring_on(get.tid);
  if (actor == nullptr) return no_thread(get.tid);
  return registers_of(actor->thread->cpu);
}

// The runtime's own memory is not the program's.
Result<std::string> Inspector::answer(const tether::ReadMemory& read) {
  GuestRange range{read.address, read.address};
  for (const auto& area : machine_.space.areas().within(GuestRange::sized(read.address, read.size))) {
    if (area.range.start == range.end) range.end = area.range.end;
  }
  return readable_bytes(range);
}

Result<Done> Inspector::answer(const tether::SetRegisters& set) {
  const replay::Actor* actor = player_->cast().bring_on(set.tid);
  if (actor == nullptr) return no_thread(set.tid);
  if (!set_registers(actor->thread->cpu, set.registers)) return Error{.what = "a register cannot hold that"};
  return Done{};
}

Result<Done> Inspector::answer(const tether::WriteMemory& write) {
  const auto& actors = player_->cast().actors();
  if (actors.empty()) return no_thread(0);
  const auto written = player_->memory().apply(
      *actors.begin()->second.thread, trace::Write{write.address, std::as_bytes(std::span(write.bytes))});
  if (!written) return written.error();
  return Done{};
}

Result<tether::Ran> Inspector::answer(const tether::Stray& stray) {
  const replay::Actor* actor = player_->cast().bring_on(stray.tid);
  if (actor == nullptr) return no_thread(stray.tid);
  points_.set(stray.breakpoints, {});
  return inspect::stray(*actor->thread, points_, stray.steps);
}

void Inspector::obey() {
  const auto reply_to = [this]<typename Request>(const Request& request) {
    using Answer = tether::Answer<typename Request::Reply>;
    auto reply = answer(request);
    if (!std::exchange(is_newborn_, false))
      channel_.send(reply ? Answer(std::move(*reply)) : Answer(reply.error()));
  };
  while (const auto request = channel_.receive<tether::Request>()) std::visit(reply_to, *request);
  end_process();
}

}  // namespace

std::optional<int> parse_launch(std::span<char*> command_line) {
  if (command_line.size() != 3 || command_line[1] != std::string_view("inspect")) return std::nullopt;
  return parse_number<int>(command_line[2]);
}

void obey(guest::Machine& machine) {
  // A checkpoint would pay for a whole huge page at each first write.
  sys::call(SYS_prctl, PR_SET_THP_DISABLE, 1, 0, 0, 0);
  Inspector(machine, Fd(machine.ledger.settings().tracing.state_fd)).obey();
}

}  // namespace skidless::inspect
