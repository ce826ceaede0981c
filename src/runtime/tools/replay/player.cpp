#include "runtime/tools/replay/player.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <cstring>

#include "base/hash.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/guest/execution.h"
#include "runtime/tools/replay/divergence.h"

namespace skidless::replay {
namespace {

using engine::Stop;
using trace::Cause;

// An instruction for the runtime stops the thread by itself. A deadline right behind it would cost steps.
constexpr uint64_t kSlack = 2 * engine::kMaxBetweenChecks + 2;
// A damaged trace must not put flags in the CPU that the runtime cannot live with.
constexpr uint64_t kGuestFlags = x86::flag::kArithmetic | x86::flag::kTrap | x86::flag::kDirection |
                                 x86::flag::kResume | x86::flag::kAlignmentCheck | 1 << 14 | 1 << 21;

bool is_at(const x86::Registers& registers, const trace::Event& event) {
  return registers.pc == event.pc &&
         trace::register_hash(registers.general, registers.fs_base) == event.register_hash;
}

bool is_expected(const Stop& stop, const trace::Event& event) {
  if (!event.performs_instruction())
    return stop.reason == Stop::Reason::Deadline ||
           (stop.reason == Stop::Reason::Fault && event.cause == Cause::Fault);
  return stop.reason == Stop::Reason::Trap &&
         (stop.trap.kind == x86::TrapKind::Syscall) == (event.cause != Cause::Instruction);
}

bool is_segment_base(uint64_t value) {
  const int64_t high = static_cast<int64_t>(value) >> 47;
  return high == 0 || high == -1;
}

}  // namespace

Player::Player(guest::Machine& machine, ReplayTaskSet task_set, trace::StreamReader reader, int directory,
               Stage& stage)
    : machine_(machine),
      task_set_(std::move(task_set)),
      memory_(machine.space, directory),
      reader_(std::move(reader)),
      directory_(directory),
      stage_(stage) {}

trace::Position Player::position() const { return {reader_.id(), events_applied_ - 1, instructions_since_}; }

Stop Player::run(ReplayTask& task, InsnCount limit) {
  guest::Thread& thread = *task.thread;
  const InsnCount before = thread.cpu.retired();
  Stop stop = guest::run_to_stop(thread, limit);
  // To the recorder it was a nop.
  if (stop.reason == Stop::Reason::Trap && stop.trap.kind == x86::TrapKind::Marker) {
    thread.cpu.retire(std::exchange(stop, {.reason = Stop::Reason::Deadline}));
    for (guest::Tool* tool : machine_.tools_unwinding()) tool->stop_handled(thread);
  }
  instructions_since_ += thread.cpu.retired() - before;
  if (stop.reason != Stop::Reason::Interrupted) return stop;
  // Someone has sent the replay a signal that we catch for faults.
  if (thread.signals.holding != 0) sys::call(SYS_exit_group, 128 + thread.signals.held.si_signo);
  return {.reason = Stop::Reason::Deadline};
}

// A rep string instruction had done part of its work when it faulted.
Stop Player::repeat_until_fault(ReplayTask& task, const trace::Event& event) {
  const GuestAddr page = GuestAddr{event.args[0]}.page_down();
  const auto area = machine_.space.areas().find(page);
  // The end of a file, guard pages and the limit of the stack are not replayed.
  const bool needs_guard = area && (event.detail == SIGBUS || (area->value.protection & PROT_WRITE) != 0);
  if (needs_guard) sys::call(SYS_mprotect, page, kPageSize, PROT_NONE);
  const Stop stop = task.thread->cpu.run_until(task.thread->cpu.retired() + 1);
  if (needs_guard)
    sys::call(SYS_mprotect, page, kPageSize, machine_.space.host_protection(area->value.protection));
  return stop;
}

Result<Player::Progress> Player::approach(ReplayTask& task, const trace::Event& event, uint64_t max) {
  engine::Cpu& cpu = task.thread->cpu;
  const InsnCount target = task.at_last_event + event.instructions;
  const InsnCount allowed = cpu.retired() + max;
  const InsnCount limit = std::min(allowed, event.performs_instruction() ? target + kSlack : target);
  Stop stop{.reason = Stop::Reason::Deadline};
  // The trap flag's exception can be due before any instruction.
  if (event.cause == Cause::Fault && cpu.retired() >= limit) stop = run(task, limit);
  while (stop.reason == Stop::Reason::Deadline && cpu.retired() < limit) stop = run(task, limit);
  if (stop.reason == Stop::Reason::DebugCheck) return Progress::AtDebugCheck;
  if (stop.reason == Stop::Reason::Deadline &&
      cpu.retired() < target + (event.performs_instruction() ? 1 : 0))
    return Progress::Ran;

  if (event.cause == Cause::Fault && cpu.retired() == target && cpu.registers.pc == event.pc &&
      !is_at(cpu.registers, event)) {
    stop = repeat_until_fault(task, event);
  }
  if (cpu.retired() != target || !is_expected(stop, event) || !is_at(cpu.registers, event))
    return divergence({reader_.id(), events_applied_}, event, task, stop);
  task.at_last_event = target;
  task.performed.reset();
  if (!event.performs_instruction()) return Progress::Applied;
  cpu.retire(stop);
  if (event.cause == Cause::Syscall) cpu.slot().syscalls++;
  task.performed = stop;
  task.open_call = event;
  return Progress::Applied;
}

Result<> Player::read_next_event() {
  const auto first = reader_.next();
  if (!first) return first.error();
  next_ = *first;
  has_begun_ = true;
  if (next_ == nullptr || std::holds_alternative<trace::Start>(*next_)) return {};
  return reader_.nonsense("it does not begin with the start of a thread");
}

Result<Player::Progress> Player::advance(uint64_t max) {
  if (!has_begun_) {
    if (const auto read = read_next_event(); !read) return read.error();
  }
  if (next_ == nullptr) return Progress::Ended;
  if (const auto* start = std::get_if<trace::Start>(next_)) {
    stage_.before_start(*start);
    const auto task = task_set_.start(*start, reader_.id() == 0);
    if (!task) return task.error();
    task_ = *task;
    event_ = {.sequence = start->sequence};
  } else {
    event_ = std::get<trace::Event>(*next_);
    task_ = task_set_.switch_to(event_.tid);
    if (task_ == nullptr) return reader_.nonsense(fmt::format("event {} is of no thread", events_applied_));
    task_->has_tried_exec = false;
    auto arrived = event_.cause == Cause::Resume ? Progress::Applied : approach(*task_, event_, max);
    if (!arrived || *arrived != Progress::Applied) return arrived;
  }
  events_applied_++;
  sequence_ = event_.sequence;
  instructions_since_ = 0;
  if (const auto applied = apply_effects(); !applied) return applied.error();
  return Progress::Applied;
}

std::optional<Player::Upcoming> Player::upcoming() const {
  if (next_ == nullptr) return std::nullopt;
  const auto* event = std::get_if<trace::Event>(next_);
  if (event == nullptr) return Upcoming{{.sequence = std::get<trace::Start>(*next_).sequence}};
  const auto found = task_set_.tasks().find(event->tid);
  if (found == task_set_.tasks().end()) return Upcoming{};
  const ReplayTask& task = found->second;
  const InsnCount target = task.at_last_event + event->instructions;
  return Upcoming{*event, task.thread, target - std::min(target, task.thread->cpu.retired())};
}

Result<Player::Progress> Player::advance_short_of_event(uint64_t instructions) {
  const auto& event = std::get<trace::Event>(*next_);
  ReplayTask& task = *task_set_.switch_to(event.tid);
  const InsnCount limit = task.thread->cpu.retired() + instructions;
  const Stop stop = run(task, limit);
  if (stop.reason == Stop::Reason::DebugCheck) return Progress::AtDebugCheck;
  // The trap flag's exception comes after the instruction.
  if (stop.reason == Stop::Reason::Deadline || task.thread->cpu.retired() == limit) return Progress::Ran;
  return divergence({reader_.id(), events_applied_}, event, task, stop);
}

Result<> Player::skip_to_end(const std::function<void(const trace::Record&)>& take) {
  while (next_ != nullptr) {
    take(*next_);
    const auto record = reader_.next();
    if (!record) return record.error();
    next_ = *record;
  }
  return {};
}

Result<> Player::go_on_in(trace::StreamReader stream, trace::Position position,
                          const std::map<uint32_t, uint64_t>& ahead) {
  reader_ = std::move(stream);
  for (events_applied_ = 0;;) {
    const auto record = reader_.next();
    if (!record) return record.error();
    if ((next_ = *record) == nullptr) return reader_.nonsense("it ends before a snapshot of it");
    if (!trace::begins_event(*next_)) continue;
    if (events_applied_ > position.event) break;
    const auto* event = std::get_if<trace::Event>(next_);
    event_ = event != nullptr ? *event : trace::Event{};
    events_applied_++;
  }
  instructions_since_ = position.instructions;
  for (const auto& [tid, instructions] : ahead) {
    // It wraps around, and back with the thread's next event.
    if (ReplayTask* task = task_set_.switch_to(tid)) task->at_last_event.raw -= instructions;
  }
  return {};
}

Result<> Player::apply_effects() {
  // A fork can put another stream in this one's place, whose Start comes next.
  while (has_begun_) {
    const auto record = reader_.next();
    if (!record) return record.error();
    next_ = *record;
    if (next_ == nullptr || trace::begins_event(*next_)) break;
    if (task_ == nullptr)
      return reader_.nonsense(fmt::format("event {} goes on after its end", events_applied_ - 1));
    stage_.before_effect(*next_);
    if (auto applied = std::visit([this](const auto& effect) { return apply(effect); }, *next_); !applied)
      return applied;
  }
  if (ticket_) stage_.leave(*std::exchange(ticket_, std::nullopt));
  if (task_ == nullptr) return {};
  if (std::exchange(has_loaded_image_, false)) {
    for (guest::Tool* tool : machine_.tools) tool->image_loaded(*task_->thread);
  }
  for (guest::Tool* tool : machine_.tools_unwinding()) tool->stop_handled(*task_->thread);
  return {};
}

Result<> Player::apply(const trace::Event& /*event*/) { return {}; }
Result<> Player::apply(const trace::Start& /*start*/) { return {}; }
Result<> Player::apply(const trace::Text& /*text*/) { return {}; }
Result<> Player::apply(const trace::Time& /*time*/) { return {}; }

Result<> Player::apply(const trace::Registers& registers) {
  guest::Thread& thread = *task_->thread;
  const trace::ChangedRegisters& changed = registers.changed;
  task_->open_call.reset();
  if (registers.undone && task_->performed) {
    thread.cpu.unretire(*task_->performed);
    const bool was_counted = task_->performed->trap.kind == x86::TrapKind::Syscall &&
                             !machine_.image.vdso.contains(thread.cpu.registers.pc);
    if (was_counted) thread.cpu.slot().syscalls--;
    task_->performed.reset();
  }
  if ((event_.cause == Cause::Signal || event_.cause == Cause::Fault) && changed.has(trace::kPcIndex)) {
    siginfo_t info{};
    info.si_signo = static_cast<int>(event_.detail);
    for (guest::Tool* tool : machine_.tools) tool->signal_due(thread, info);
  }
  x86::Registers& now = thread.cpu.registers;
  const auto take = [&](size_t index, uint64_t& value) {
    value = changed.has(index) ? changed.values[index] : value;
  };
  for (size_t i = 0; i < now.general.size(); i++) take(i, now.general[i]);
  take(trace::kFlagsIndex, now.flags);
  take(trace::kFsIndex, now.fs_base);
  take(trace::kGsIndex, now.gs_base);
  take(trace::kPcIndex, now.pc.raw);
  now.flags = (now.flags & kGuestFlags) | x86::flag::kInitial;
  if (is_segment_base(now.fs_base) && is_segment_base(now.gs_base)) return {};
  return reader_.nonsense(fmt::format("event {} has an impossible segment base", events_applied_ - 1));
}

Result<> Player::apply(const trace::Vectors& vectors) {
  if (task_->thread->cpu.vectors.unpack(vectors.packed)) return {};
  return reader_.nonsense(
      fmt::format("event {} has vector registers that this CPU cannot load", events_applied_ - 1));
}

Result<> Player::apply(const trace::Ticket& ticket) {
  if (ticket_) stage_.leave(*ticket_);
  ticket_ = ticket.number;
  stage_.enter(ticket.number);
  return {};
}

Result<> Player::apply(const trace::Print& print) {
  std::array<std::byte, trace::kMaxBytes> buffer;
  const auto bytes = std::span(buffer).first(std::min(print.range.size(), buffer.size()));
  const bool is_there = engine::read_guest(print.range.start, bytes.data(), bytes.size());
  const auto hash = is_there ? static_cast<uint32_t>(hash_of(bytes)) : 0;
  if (!is_there || hash != print.hash) return divergence_in_output(position(), print, hash);
  stage_.print(print.channel, bytes);
  return {};
}

Result<> Player::apply(const trace::PrintBytes& print) {
  stage_.print(print.channel, print.bytes);
  return {};
}

Result<> Player::apply(const trace::Clone& clone) {
  const bool forks = (clone.flags & CLONE_VM) == 0;
  // Otherwise a stream could be its own ancestor.
  if (forks && clone.child <= reader_.id()) return reader_.nonsense("it forks an earlier stream");
  auto child =
      forks ? trace::StreamReader::open(directory_, clone.child) : std::optional<trace::StreamReader>();
  if (!child) return child.error();
  std::optional<trace::StreamReader>& child_reader = *child;
  if (forks && !child_reader) return {};

  task_set_.plan(*task_, clone);
  const auto is_child = forks ? stage_.fork(clone.child, memory_) : false;
  if (!is_child) return is_child.error();
  if (!*is_child || !child_reader) {
    for (guest::Tool* tool : machine_.tools) tool->child_made(*task_->thread, 1);
    if (forks) task_set_.forget_plan(clone);
    return {};
  }
  task_set_.keep_only_plan(clone);
  reader_ = std::move(*child_reader);
  next_ = nullptr;
  task_ = nullptr;
  ticket_.reset();
  has_begun_ = false;
  events_applied_ = 0;
  return {};
}

Result<> Player::apply(const trace::Exec& exec) {
  if (exec.stream <= reader_.id()) return reader_.nonsense("it execs an earlier stream");
  task_->has_tried_exec = true;
  for (guest::Tool* tool : machine_.tools_unwinding()) tool->image_ending(*task_->thread);
  const auto image = trace::StreamReader::open(directory_, exec.stream);
  if (!image) return image.error();
  return *image ? stage_.exec(exec.stream) : Result<>();
}

Result<> Player::apply(const trace::Rename& rename) {
  task_->thread->cpu.slot().set_name(rename.name);
  return {};
}

Result<> Player::apply(const trace::Image& image) {
  machine_.image = {image.stack, image.arguments, image.environment, image.vdso,
                    std::vector<uint64_t>(image.auxv.size() / sizeof(uint64_t))};
  std::ranges::copy(image.auxv.first(machine_.image.auxv.size() * sizeof(uint64_t)),
                    reinterpret_cast<std::byte*>(machine_.image.auxv.data()));
  has_loaded_image_ = true;
  return {};
}

Result<> Player::apply(const trace::End& end) {
  stage_.thread_ended(*task_->thread, end);
  task_set_.end(*std::exchange(task_, nullptr), end);
  return {};
}

Result<> Player::apply(const trace::Gone& gone) {
  if (gone.pid != static_cast<uint32_t>(task_->thread->process->pid)) task_set_.remove_process(gone.pid);
  return {};
}

}  // namespace skidless::replay
