#include "runtime/tools/inspect/inspector.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <cstring>

#include "base/number.h"
#include "common/replay_rpc/channel.h"
#include "runtime/tools/inspect/mapped_files.h"
#include "runtime/tools/inspect/requests.h"
#include "runtime/tools/inspect/undo_log.h"
#include "runtime/tools/replay/cut.h"

namespace skidless::inspect {
namespace {

using replay_rpc::Done;

[[noreturn]] void end_process() {
  sys::call(SYS_exit_group, 0);
  __builtin_unreachable();
}

struct Usage {
  uint64_t page_faults;
  uint64_t user_nanoseconds;
  uint64_t system_nanoseconds;
};

Usage usage_so_far() {
  rusage usage{};
  sys::call(SYS_getrusage, RUSAGE_SELF, &usage);
  const auto nanoseconds = [](timeval time) {
    return static_cast<uint64_t>(time.tv_sec * 1'000'000 + time.tv_usec) * 1000;
  };
  return {static_cast<uint64_t>(usage.ru_minflt), nanoseconds(usage.ru_utime), nanoseconds(usage.ru_stime)};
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
  void before_start(const trace::Start& start) override { inquiry_->thread_starts(start); }
  void before_effect(const trace::Record& effect) override {
    files_.before_effect(effect);
    memory_map_.follow(effect);
    points_.before_effect(effect);
    inquiry_->before_effect(effect);
  }

  Result<replay_rpc::Moment> answer(const replay_rpc::Begin& begin);
  Result<replay_rpc::Moment> answer(const replay_rpc::Resume& resume);
  Result<std::vector<replay_rpc::Ahead>> answer(const replay_rpc::SaveSnapshot& save);
  Result<trace::StreamReader> open_stream(trace::StreamId id) const;
  Result<> start_player(trace::StreamReader reader);
  Result<replay_rpc::Ran> answer(const replay_rpc::Run& run);
  Result<replay_rpc::Forked> answer(const replay_rpc::Fork& fork);
  Result<std::vector<replay_rpc::Thread>> answer(const replay_rpc::ListThreads& list);
  Result<replay_rpc::Layout> answer(const replay_rpc::GetLayout& /*get*/) { return files_.layout(machine_); }
  Result<replay_rpc::Registers> answer(const replay_rpc::GetRegisters& get);
  Result<std::string> answer(const replay_rpc::ReadMemory& read);
  Result<uint64_t> answer(const replay_rpc::StepUndoably& step) {
    return undo_log_.step(*player_, step.instructions);
  }
  Result<replay_rpc::Hit> answer(const replay_rpc::Undo& undo) { return undo_log_.undo(undo.watchpoints); }
  Result<uint64_t> answer(const replay_rpc::PassAccesses& pass) {
    return pass_accesses(*player_, pass.accesses);
  }
  Result<Done> answer(const replay_rpc::AddMemory& add) {
    return apply(trace::Map{add.range, PROT_READ | PROT_WRITE | PROT_EXEC});
  }
  Result<Done> answer(const replay_rpc::FindOutput& find) {
    return begin(inquire_into_output(*player_, find.text));
  }
  Result<Done> answer(const replay_rpc::FindBlocks& find) {
    return begin(inquire_into_heap(machine_.space.cache(), points_, find));
  }
  Result<Done> answer(const replay_rpc::FindRaces& /*find*/) {
    return begin(inquire_into_races(*player_, machine_.space.cache(), files_));
  }
  Result<Done> answer(const replay_rpc::SetRegisters& set);
  Result<Done> answer(const replay_rpc::WriteMemory& write);
  Result<replay_rpc::Ran> answer(const replay_rpc::RunDiversion& run_diversion);
  Result<Done> apply(const auto& effect) {
    const auto& tasks = player_->task_set().tasks();
    if (tasks.empty()) return no_thread(0);
    const auto applied = player_->memory().apply(*tasks.begin()->second.thread, effect);
    return applied ? Result<Done>(Done{}) : applied.error();
  }
  Done begin(std::unique_ptr<Inquiry> inquiry) {
    inquiry_ = std::move(inquiry);
    return {};
  }

  guest::Machine& machine_;
  replay_rpc::Channel channel_;
  Points points_;
  MappedFiles files_;
  snapshot::MemoryMap memory_map_;
  UndoLog undo_log_;
  std::unique_ptr<Inquiry> inquiry_ = std::make_unique<Inquiry>();
  std::vector<trace::StreamId> streams_;
  std::unique_ptr<replay::Player> player_;
  replay_rpc::LogicalTime time_ = 0;
  bool prints_ = false;
  std::string output_;
  uint64_t faults_at_fork_ = 0;
  bool is_newborn_ = false;
};

Result<trace::StreamReader> Inspector::open_stream(trace::StreamId id) const {
  auto opened = trace::StreamReader::open(machine_.shm.settings().tracing.directory_fd, id);
  if (!opened) return opened.error();
  std::optional<trace::StreamReader>& reader = *opened;
  if (!reader) return trace::damaged(trace::events_name(id), "it is missing");
  return std::move(*reader);
}

Result<> Inspector::start_player(trace::StreamReader reader) {
  auto task_set = replay::ReplayTaskSet::create(machine_, replay::ReplayTaskSet::kNoShm);
  if (!task_set) return task_set.error();
  player_ = std::make_unique<replay::Player>(machine_, std::move(*task_set), std::move(reader),
                                             machine_.shm.settings().tracing.directory_fd, *this);
  const auto started = player_->advance();
  return started ? Result<>() : started.error();
}

Result<replay_rpc::Moment> Inspector::answer(const replay_rpc::Begin& begin) {
  streams_ = begin.streams;
  time_ = begin.first_time;
  auto reader = open_stream(streams_.front());
  if (!reader) return reader.error();
  if (const auto started = start_player(std::move(*reader)); !started) return started.error();
  return moment_of(*player_, time_);
}

Result<replay_rpc::Moment> Inspector::answer(const replay_rpc::Resume& resume) {
  const Fd directory = channel_.take_passed_fd();
  auto snapshot = trace::StreamReader::open_snapshot(
      directory.get(), {resume.position.stream, resume.epoch, trace::StreamFile::Kind::Snapshot});
  if (!snapshot) return snapshot.error();
  if (const auto started = start_player(std::move(*snapshot)); !started) return started.error();
  while (player_->upcoming()) {
    if (const auto played = player_->advance(); !played) return played.error();
  }
  auto stream = open_stream(resume.position.stream);
  if (!stream) return stream.error();
  std::map<uint32_t, uint64_t> ahead;
  for (const auto& [tid, instructions] : resume.ahead) ahead[tid] = instructions;
  // Its Image comes after all of its memory, so this tells that the file is whole.
  if (machine_.image.auxv.empty()) return Error{.what = "the snapshot is cut short"};
  if (const auto gone_on = player_->go_on_in(std::move(*stream), resume.position, ahead); !gone_on)
    return gone_on.error();
  return moment_of(*player_, time_ = resume.time);
}

Result<std::vector<replay_rpc::Ahead>> Inspector::answer(const replay_rpc::SaveSnapshot& save) {
  const Fd directory = channel_.take_passed_fd();
  if (const auto written =
          replay::write_snapshot(directory.get(), save.epoch, machine_, *player_, memory_map_);
      !written)
    return written.error();
  std::vector<replay_rpc::Ahead> all;
  for (const auto& [tid, instructions] : replay::instructions_ahead(*player_))
    all.push_back({tid, instructions});
  return all;
}

Result<replay_rpc::Ran> Inspector::answer(const replay_rpc::Run& run) {
  if (!run.inquires) {
    inquiry_ = std::make_unique<Inquiry>();
    points_.set(run.criteria.breakpoints, run.criteria.watchpoints);
  }
  prints_ = run.prints;
  const Usage before = usage_so_far();
  auto ran = search(*player_, points_, *inquiry_, time_, run);
  if (!ran) return ran;
  const Usage after = usage_so_far();
  ran->output = std::exchange(output_, {});
  ran->page_faults = after.page_faults - before.page_faults;
  ran->user_nanoseconds = after.user_nanoseconds - before.user_nanoseconds;
  ran->system_nanoseconds = after.system_nanoseconds - before.system_nanoseconds;
  return ran;
}

// The child is the front end's too, which can then wait for it, and takes it along when it dies.
Result<replay_rpc::Forked> Inspector::answer(const replay_rpc::Fork& /*fork*/) {
  Fd socket = channel_.take_passed_fd();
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
    const uint64_t faults = usage_so_far().page_faults;
    return replay_rpc::Forked{static_cast<int>(pid),
                              (faults - std::exchange(faults_at_fork_, faults)) * kPageSize,
                              size_of(*copies)};
  }
  sys::call(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
  if (sys::call(SYS_getppid) != front_end || !player_->memory().adopt(std::move(*copies))) end_process();
  channel_ = replay_rpc::Channel(std::move(socket));
  faults_at_fork_ = 0;
  is_newborn_ = true;
  return replay_rpc::Forked{};
}

Result<std::vector<replay_rpc::Thread>> Inspector::answer(const replay_rpc::ListThreads& list) {
  std::vector<replay_rpc::Thread> threads;
  for (const auto& [tid, task] : player_->task_set().tasks()) {
    if (static_cast<uint32_t>(task.thread->process->pid) == list.pid)
      threads.push_back({tid, task.thread->cpu.slot().name.data()});
  }
  return threads;
}

Result<replay_rpc::Registers> Inspector::answer(const replay_rpc::GetRegisters& get) {
  const replay::ReplayTask* task = player_->task_set().switch_to(get.tid);
  if (task == nullptr) return no_thread(get.tid);
  return registers_of(task->thread->cpu);
}

// The runtime's own memory is not the program's.
Result<std::string> Inspector::answer(const replay_rpc::ReadMemory& read) {
  GuestRange range{read.address, read.address};
  for (const auto& area : machine_.space.areas().within(GuestRange::sized(read.address, read.size))) {
    if (area.range.start == range.end) range.end = area.range.end;
  }
  return readable_bytes(range);
}

Result<Done> Inspector::answer(const replay_rpc::SetRegisters& set) {
  const replay::ReplayTask* task = player_->task_set().switch_to(set.tid);
  if (task == nullptr) return no_thread(set.tid);
  if (!set_registers(task->thread->cpu, set.registers)) return Error{.what = "a register cannot hold that"};
  return Done{};
}

Result<Done> Inspector::answer(const replay_rpc::WriteMemory& write) {
  return apply(trace::Write{write.address, std::as_bytes(std::span(write.bytes))});
}

Result<replay_rpc::Ran> Inspector::answer(const replay_rpc::RunDiversion& run_diversion) {
  const replay::ReplayTask* task = player_->task_set().switch_to(run_diversion.tid);
  if (task == nullptr) return no_thread(run_diversion.tid);
  points_.set(run_diversion.breakpoints, {});
  return inspect::run_diversion(*task->thread, points_, run_diversion.steps);
}

void Inspector::obey() {
  const auto reply_to = [this]<typename Request>(const Request& request) {
    using Answer = replay_rpc::Answer<typename Request::Reply>;
    auto reply = answer(request);
    if (!std::exchange(is_newborn_, false))
      channel_.send(reply ? Answer(std::move(*reply)) : Answer(reply.error()));
  };
  while (const auto request = channel_.receive<replay_rpc::Request>()) std::visit(reply_to, *request);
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
  Inspector(machine, Fd(machine.shm.settings().tracing.state_fd)).obey();
}

}  // namespace skidless::inspect
