#include "runtime/tools/profile/collection.h"

#include "base/text.h"
#include "common/run_shm/region_table.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/tools/regions/region_counter.h"

namespace skidless::profile {

Scoping::Scoping(const samples::Scope& settings, guest::Machine& machine)
    : scope(settings), machine_(machine), is_instrumented_(scope.starts_instrumented) {
  engine::CodeCache& cache = machine.space.cache();
  cache.require({.trap_client_requests = scope.heeds_client_requests});
  if (!scope.has_functions) return;
  checks_.stops_at_stack_loads = true;
  cache.add(checks_);
  cache.add(engine::second_call_log());
}

void Scoping::add_entries(std::span<const GuestAddr> entries) {
  const std::lock_guard lock(machine_.space.cache());
  entries_.insert(entries.begin(), entries.end());
  checks_.code.insert(entries.begin(), entries.end());
}

void Scoping::forget(GuestRange range) {
  const std::lock_guard lock(machine_.space.cache());
  for (std::set<GuestAddr>* set : {&entries_, &returns_, &checks_.code})
    set->erase(set->lower_bound(range.start), set->lower_bound(range.end));
}

bool Scoping::is_entry(GuestAddr pc) {
  const std::lock_guard lock(machine_.space.cache());
  return entries_.contains(pc);
}

bool Scoping::is_return_address(GuestAddr pc) {
  const std::lock_guard lock(machine_.space.cache());
  return returns_.contains(pc);
}

// Another thread that needs the same stop must not go on until the old code is gone.
void Scoping::stop_at(GuestAddr pc) {
  engine::CodeCache& cache = machine_.space.cache();
  std::unique_lock lock(cache);
  if (returns_.contains(pc)) return;
  checks_.code.insert(pc);
  lock.unlock();
  cache.invalidate(GuestRange::sized(pc, 1));
  lock.lock();
  returns_.insert(pc);
}

// A thread that computes would not look.
void Scoping::set_instrumented(bool is_on) {
  if (is_instrumented_.exchange(is_on) == is_on) return;
  const std::lock_guard lock(machine_.mutex);
  for (const auto& [key, thread] : machine_.threads()) thread->cpu.interrupt();
}

Collection::Collection(Scoping& shared, guest::Thread& thread, State state)
    : shared_(shared), thread_(thread), state_(std::move(state)) {
  thread.cpu.set_reader(engine::second_call_log(), &state_.calls);
}

void Collection::open(size_t depth) {
  open_.push_back({depth, state_.calls.frames()[depth].callee});
  open_by_function_[open_.back().function]++;
}

bool Collection::follow_stack() {
  const size_t before = open_.size();
  const std::span<const CallStack::Frame> frames = state_.calls.frames();
  const bool has_switched = std::exchange(switches_seen_, state_.calls.switches()) != state_.calls.switches();
  for (; !open_.empty(); open_.pop_back()) {
    const auto [depth, function] = open_.back();
    if (!has_switched && depth < frames.size() && frames[depth].callee == function) break;
    if (--open_by_function_[function] == 0) open_by_function_.erase(function);
  }
  for (size_t depth = 0; has_switched && depth < frames.size(); depth++) {
    if (frames[depth].callee.raw != 0) open(depth);
  }
  return !has_switched && open_.size() < before;
}

// A loop, or a chain of tail calls, can lead back to the entry.
void Collection::enter(GuestAddr function, GuestAddr slot) {
  const std::span<const CallStack::Frame> frames = state_.calls.frames();
  for (size_t depth = frames.size(); depth-- > 0 && frames[depth].slot == slot;) {
    if (frames[depth].callee == function) return;
  }
  state_.calls.push({.slot = slot, .callee = function});
  open(frames.size());
  if (const auto address = engine::read_guest<GuestAddr>(slot)) shared_.stop_at(*address);
}

InsnCount Collection::resume() {
  if (!shared_.scope.has_functions) return InsnCount::never();
  const x86::Registers& registers = thread_.cpu.registers;
  const GuestAddr sp{registers[x86::Reg::Rsp]};
  state_.calls.resume_at(sp);
  const InsnCount now = thread_.cpu.retired();
  const bool has_stepped = now - std::exchange(resumed_at_, now) <= 1;
  if (follow_stack() && !has_stepped && !shared_.is_return_address(registers.pc)) {
    thread_.machine.shm.add_note(
        run_shm::NoteKind::Failed, "finding the end of a call",
        "the function has left by a jump or to another address, so too much was counted");
  }
  // An unwinder puts %rsp at the return address, and pops its own target from there.
  const bool may_pop = std::exchange(resumed_sp_, sp) != sp && has_stepped && !open_.empty() &&
                       state_.calls.frames()[open_.back().depth].slot == sp;
  if (shared_.is_entry(registers.pc)) enter(registers.pc, sp);
  return is_at_check_ || may_pop ? now + 1 : InsnCount::never();
}

void Collection::stopped(const engine::Stop& stop) {
  is_at_check_ = stop.reason == engine::Stop::Reason::DebugCheck;
  if (stop.reason == engine::Stop::Reason::Trap && stop.trap.kind == x86::TrapKind::Marker)
    is_in_region_ = shared_.scope.has_regions() && is_in_region();
}

void Collection::interrupt() {
  if (shared_.scope.has_functions) state_.calls.interrupt(thread_.cpu.registers);
}

bool Collection::is_in_region() const {
  for (const uint32_t region : regions::RegionCounter::regions_of(thread_)) {
    const std::string name = thread_.machine.shm.regions().name_of(region);
    std::string_view wanted(shared_.scope.regions.data(), shared_.scope.regions.size());
    while (!wanted.empty() && wanted.front() != 0) {
      if (take_until(wanted, '\0') == name) return true;
    }
  }
  return false;
}

bool Collection::is_on() const {
  const samples::Scope& scope = shared_.scope;
  const bool is_in_function = scope.functions_toggle ? open_by_function_.size() % 2 != 0 : !open_.empty();
  const bool is_turned_over = (is_in_function || is_in_region_) != state_.is_toggled;
  return shared_.is_instrumented() && scope.starts_collecting != is_turned_over;
}

}  // namespace skidless::profile
