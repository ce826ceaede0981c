#include "runtime/tools/profile/call_counter.h"

#include "runtime/guest/machine.h"
#include "runtime/tools/regions/region_counter.h"

namespace skidless::profile {
namespace {

using counts::Slot;

constexpr uint64_t kFieldMask = (uint64_t{1} << Slot::kCounterBits) - 1;

}  // namespace

void CallCounting::mapping_changed(engine::CodeCache& cache, const guest::MappingChange& change,
                                   bool replaces_code) {
  if (replaces_code) replaced = new Replaced{change.range, replaced};
  if (!bounds.is_changed_by(change)) return;
  const std::lock_guard lock(cache);
  bounds.apply(change);
}

CallCounter::CallCounter(const samples::Settings& settings, CallCounting& shared, guest::Thread& thread,
                         CallStack calls, CallGraph::Send send)
    : shared_(shared),
      thread_(thread),
      graph_(settings, std::move(calls), std::move(send)),
      replaced_seen_(shared.replaced) {
  const TransferLog& log = shared.log;
  for (const samples::SampledEvent& sampled : settings.events()) {
    counts::EventSet alone;
    alone.add(sampled.event);
    const counts::TallySet tallies = counts::tallies_for(alone);
    const auto word =
        std::ranges::find_if(log.in_memory, [&](counts::Tally each) { return tallies.has(each); });
    using enum Source::Kind;
    Source source{sampled.event, sampled.event == counts::Event::Instructions ? Instructions : Runtime};
    if (log.packed && tallies.has(*log.packed)) source.kind = Packed;
    if (word != log.in_memory.end())
      source = {sampled.event, Word, log.words_per_entry() - static_cast<size_t>(log.in_memory.end() - word)};
    sources_.push_back(source);
    has_simulated_ |= counts::is_simulated(sampled.event);
  }
  restart();
  thread.cpu.set_reader(shared.log, this);
}

void CallCounter::restart() {
  take_collected();
  graph_.start();
}

void CallCounter::take_collected() {
  const counts::Counts counts = thread_.cpu.slot().collected();
  for (size_t index = 0; const Source& source : sources_) graph_.now[index++] = counts[source.event];
}

void CallCounter::entering(const Slot& slot) {
  at_entry_ = slot.fine_counts();
  collected_at_entry_ = slot.fine_collected();
  counter_at_entry_ = slot.counter;
  graph_.is_collecting = !slot.is_paused();
  if (!graph_.is_collecting) take_collected();
}

// As in Slot::fine_counts.
uint64_t CallCounter::simulated(const Source& source, uint64_t work) const {
  uint64_t sum = 0;
  counts::parts_of(source.event).for_each([&](counts::Event part) {
    sum += thread_.cpu.slot().simulated[part];
  });
  return source.event == counts::Event::EstimatedCycles ? sum * counts::kWorkPerCycle + work : sum;
}

void CallCounter::take_counts(const uint64_t* entry) {
  const Transfer& transfer = *reinterpret_cast<const Transfer*>(entry);
  const uint64_t added = transfer.counter - counter_at_entry_;
  const uint64_t instructions = added >> (shared_.log.packed ? Slot::kCounterBits : 0) & kFieldMask;
  if (has_simulated_) thread_.cpu.run_models_through(instructions, {transfer.pc});
  for (size_t index = 0; const Source& source : sources_) {
    uint64_t count = at_entry_[source.event];
    switch (source.kind) {
      case Source::Kind::Instructions: count += instructions; break;
      case Source::Kind::Packed: count += added & kFieldMask; break;
      case Source::Kind::Word: count = entry[source.word]; break;
      case Source::Kind::Runtime: break;
    }
    if (counts::is_simulated(source.event)) count = simulated(source, count);
    count += collected_at_entry_[source.event] - at_entry_[source.event];
    graph_.now[index++] =
        source.event == counts::Event::EstimatedCycles ? count / counts::kWorkPerCycle : count;
  }
}

void CallCounter::follow(const Transfer& transfer) {
  const GuestAddr pc{transfer.pc};
  if (transfer.kind == Transfer::Kind::Stub) return graph_.ran_through_stub(transfer.sp);
  graph_.ran_to(pc, transfer.function(), transfer.sp);
  switch (transfer.kind) {
    case Transfer::Kind::Call: return graph_.call(pc, transfer.sp);
    case Transfer::Kind::Return: return graph_.leave(transfer.sp);
    case Transfer::Kind::TailCall: return graph_.jump(pc, true);
    case Transfer::Kind::Jump: return graph_.jump(pc, false);
    case Transfer::Kind::StackLoad:
      return graph_.move(
          [&](CallStack& calls) { calls.stack_loaded(transfer.sp, transfer.loaded_sp, transfer.ebp); });
    case Transfer::Kind::Stub:
    case Transfer::Kind::Arrival: return;
  }
}

void CallCounter::read(std::span<uint64_t> trace, const x86::Registers& registers, bool faulted) {
  const CallCounting::Replaced* newest = shared_.replaced;
  for (const auto* each = newest; each != replaced_seen_; each = each->earlier) graph_.forget(each->range);
  replaced_seen_ = newest;

  const size_t words = shared_.log.words_per_entry();
  for (size_t at = 0; at < trace.size(); at += words) {
    const Transfer& transfer = *reinterpret_cast<const Transfer*>(&trace[at]);
    // A branch is logged before it is made.
    if (faulted && at + words == trace.size() && transfer.pc == registers.pc.raw &&
        transfer.kind < Transfer::Kind::StackLoad)
      break;
    if (graph_.is_collecting) take_counts(&trace[at]);
    follow(transfer);
  }
  pc_ = registers.pc;
  sp_ = {registers[x86::Reg::Rsp]};
}

// What has run since the last entry of the log waits for the next, unless this takes it.
void CallCounter::catch_up() {
  if (pc_.raw == 0) return;
  take_collected();
  std::unique_lock lock(thread_.machine.space.cache());
  const GuestAddr function = shared_.bounds.function_at(pc_).start;
  lock.unlock();
  graph_.ran_to(std::exchange(pc_, {}), function, sp_);
}

void CallCounter::resume() {
  const GuestAddr sp{thread_.cpu.registers[x86::Reg::Rsp]};
  if (pc_.raw != 0 && sp == sp_) return;
  catch_up();
  graph_.move([&](CallStack& calls) { calls.resume_at(sp); });
}

void CallCounter::interrupt() {
  catch_up();
  graph_.move([&](CallStack& calls) { calls.interrupt(thread_.cpu.registers); });
}

void CallCounter::regions_changed() {
  catch_up();
  graph_.set_regions(regions::RegionCounter::regions_of(thread_));
}

void CallCounter::flush(const CallGraph::Send& send) {
  catch_up();
  graph_.flush(send);
}

CallStack CallCounter::calls() {
  catch_up();
  return graph_.calls();
}

}  // namespace skidless::profile
