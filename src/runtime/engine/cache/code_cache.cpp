#include "runtime/engine/cache/code_cache.h"

#include <algorithm>

#include "base/clock.h"
#include "runtime/engine/cache/code_store.h"
#include "runtime/engine/cache/layout.h"
#include "runtime/engine/cache/own_descriptors.h"

namespace skidless::engine {
namespace {

// A thread may be held in translated code by this very one: stopped by ptrace, or in a userfaultfd's fault.
constexpr uint64_t kPatienceNs = 20'000'000;
constexpr uint64_t kHeldForGoodNs = 2'000'000'000;

HostAddr body_of(EntryIndex::Found entry) {
  return layout::kHotCode + entry.host_offset + entry.prologue_size;
}

struct PlacedRow {
  const CachedFragment* fragment;
  Row row;

  HostAddr start() const { return fragment->hot() + row.host_offset; }
};

std::optional<PlacedRow> row_at(const CodeStore& store, HostAddr address) {
  const Segment* segment = CodeCache::contains(address) ? store.segment_at(address) : nullptr;
  const CachedFragment* fragment = segment != nullptr ? segment->fragment_at(address) : nullptr;
  const auto row = fragment != nullptr ? segment->row_at(*fragment, address) : std::nullopt;
  return row ? std::optional(PlacedRow{fragment, *row}) : std::nullopt;
}

}  // namespace

CodeCache::Presence::Presence(CodeCache& cache) : cache_(cache) {
  const Lock lock(cache_.gate_);
  cache_.presences_.insert(this);
  cache_.threads_++;
}

CodeCache::Presence::~Presence() {
  leave();
  const Lock lock(cache_.gate_);
  cache_.presences_.erase(this);
  cache_.threads_--;
}

void CodeCache::Presence::enter() {
  for (present_ = true; cache_.closed_; present_ = true) {
    leave();
    const Lock wait_until_open(cache_.gate_);
  }
}

CodeCache::CodeCache(CodeSource& source, const DecodeOptions& options, uint64_t size,
                     const saved_code::Location* saved)
    : pace_(options.pace),
      options_(options),
      store_(std::make_unique<CodeStore>(source, options, size, saved)),
      makes_hot_traces_(store_->makes_hot_traces()) {}

CodeCache::~CodeCache() = default;

template <typename Action>
void CodeCache::with_descriptors(Action action) {
  has_one_thread() ? action() : with_own_descriptors(action);
}

Result<HostAddr, Fault> CodeCache::resolve(Presence& caller, GuestAddr pc, EntryKind kind,
                                           std::optional<ExitId> from) {
  if (const auto found = from ? std::nullopt : store_->find(pc, kind)) return body_of(*found);
  while (true) {
    std::unique_lock lock(mutex_);
    if (const GuestRange module = store_->claim_module_at(pc); !module.empty())
      with_descriptors([&] { store_->adopt_module(module); });
    auto found = store_->find(pc, kind);
    if (!found) {
      const auto translated = store_->translate(pc, kind);
      if (!translated) return translated.error();
      found = *translated;
    }
    if (found) {
      if (from) store_->link(*from);
      return body_of(*found);
    }
    const uint64_t flushes_seen = flushes_;
    lock.unlock();
    caller.leave();
    flush(flushes_seen);
    caller.enter();
    from.reset();
  }
}

std::optional<GuestAddr> CodeCache::forward(ExitId exit) {
  const Lock lock(mutex_);
  return store_->forward(exit);
}

std::optional<Instruction> CodeCache::instruction_at(GuestAddr pc) { return store_->instruction_at(pc); }

std::optional<GuestAddr> CodeCache::take_instruction_from_host() {
  return store_->take_instruction_from_host();
}

bool CodeCache::has_work_to_save(GuestRange range) {
  const Lock lock(mutex_);
  return store_->has_work_to_save(range);
}

void CodeCache::save(GuestRange range) {
  const Lock lock(mutex_);
  if (store_->has_work_to_save(range)) with_descriptors([&] { store_->save(range); });
}

template <typename Action>
bool CodeCache::while_all_are_absent(Action action, uint64_t patience_ns) {
  closed_ = true;
  const uint64_t start = monotonic_time();
  while (std::ranges::any_of(presences_, &Presence::present)) {
    if (monotonic_time() - start > patience_ns) {
      closed_ = false;
      return false;
    }
    sys::call(SYS_sched_yield);
  }
  const Lock lock(mutex_);
  action();
  closed_ = false;
  return true;
}

size_t CodeCache::add_samples(std::span<const BranchSample> samples) {
  const Lock lock(mutex_);
  const size_t new_branches = store_->add_samples(samples);
  should_promote_ = store_->should_promote();
  return new_branches;
}

void CodeCache::promote() {
  const Lock gate(gate_);
  should_promote_ = false;
  if (const Lock lock(mutex_); !store_->start_round()) return;
  while_all_are_absent([&] { store_->promote(); }, kPatienceNs);
}

void CodeCache::reload_modules() {
  const Lock gate(gate_);
  if (has_one_thread()) while_all_are_absent([&] { store_->reload_modules(); });
}

void CodeCache::invalidate(GuestRange range) {
  if (const Lock lock(mutex_); !store_->discard_fragments(range)) return;
  const Lock gate(gate_);
  while_all_are_absent([&] { store_->discard_modules(range); });
}

bool CodeCache::try_to_change(GuestRange range, const std::function<void()>& change) {
  const Lock gate(gate_);
  const auto action = [&] {
    change();
    store_->discard_fragments(range);
  };
  return while_all_are_absent(action, kPatienceNs);
}

void CodeCache::wait_for_threads_to_leave() {
  const Lock gate(gate_);
  while_all_are_absent([] {}, kHeldForGoodNs);
}

void CodeCache::invalidate_fragment_at(HostAddr code) {
  const Lock lock(mutex_);
  store_->discard(*store_->general().fragment_at(code));
}

void CodeCache::invalidate_fragment_of(ExitId exit) {
  const Lock lock(mutex_);
  store_->discard(store_->general().fragment_of(exit));
}

void CodeCache::flush(uint64_t flushes_seen) {
  const Lock gate(gate_);
  if (flushes_ == flushes_seen) start_afresh(options_);
}

void CodeCache::require(const DecodeOptions& needs) {
  const Lock gate(gate_);
  DecodeOptions options = options_;
  options.tallies.bits |= needs.tallies.bits;
  options.trap_outside_results |= needs.trap_outside_results;
  options.trap_rdpmc |= needs.trap_rdpmc;
  options.trap_markers |= needs.trap_markers;
  options.trap_client_requests |= needs.trap_client_requests;
  options.trap_pause |= needs.trap_pause;
  if (options != options_) start_afresh(options);
}

void CodeCache::add(Instrumentation& instrumentation) {
  const Lock gate(gate_);
  start_afresh(options_, &instrumentation);
}

void CodeCache::add_once(Instrumentation& instrumentation) {
  const Lock gate(gate_);
  if (!instrumentation_.contains(instrumentation)) start_afresh(options_, &instrumentation);
}

bool CodeCache::try_to_pace_by(counts::Event event) {
  if (!is_paced()) {
    const Lock gate(gate_);
    DecodeOptions options = options_;
    counts::EventSet events;
    events.add(event);
    options.tallies.bits |= counts::tallies_for(events).bits;
    options.pace = event;
    if (!is_paced()) start_afresh(options);
  }
  return pace_ == event;
}

void CodeCache::start_afresh(const DecodeOptions& options, Instrumentation* added) {
  while_all_are_absent([&] {
    if (added != nullptr) instrumentation_.add(*added);
    counts_blocks_ = instrumentation_.any(&Instrumentation::Traits::counts_blocks);
    options_ = options;
    pace_ = options.pace;
    store_->reset(options, instrumentation_);
    makes_hot_traces_ = store_->makes_hot_traces();
    flushes_++;
  });
}

CountedCode CodeCache::counted_code_of(ExitId exit) const {
  const Segment& segment = *store_->segment_at(layout::kHotCode + exit / layout::kColdPerHot);
  return segment.counted_code_of(segment.fragment_of(exit));
}

CountedCode CodeCache::counted_code_of(HostAddr code) const {
  const Segment& segment = *store_->segment_at(code);
  return segment.counted_code_of(*segment.fragment_at(code));
}

std::vector<CountedCode> CodeCache::counted_code(GuestRange range) const {
  return store_->counted_code(range);
}

void CodeCache::lock() {
  gate_.lock();
  mutex_.lock();
}

void CodeCache::unlock() {
  mutex_.unlock();
  gate_.unlock();
}

void CodeCache::show_to_routines(Presence& caller, Scratch& scratch) const {
  store_->show_to_lookup_routine(scratch);
  scratch.direct.present = &caller.present_;
  scratch.direct.closed = &closed_;
  scratch.direct.flushes = &flushes_;
  scratch.direct.flushes_seen = flushes_.load(std::memory_order_relaxed);
}

Exit CodeCache::exit(ExitId id) const { return store_->general().exit(id).exit; }

HostAddr CodeCache::site_of(ExitId id) const { return store_->general().exit(id).site; }

bool CodeCache::has_entry(GuestAddr pc, EntryKind kind) const { return store_->find(pc, kind).has_value(); }

bool CodeCache::contains(HostAddr address) {
  return address >= layout::kHotCode && address.raw < layout::kFragments;
}

bool CodeCache::holds_counter_at(HostAddr address) const {
  const auto found = row_at(*store_, address);
  return found && found->row.place.holder == Holder::Counter && address <= found->start() + found->row.length;
}

std::optional<CodeCache::Position> CodeCache::position_at(HostAddr address) const {
  const auto found = row_at(*store_, address);
  if (!found) return std::nullopt;
  Position position{found->fragment->start + found->row.place.guest_offset, found->row.place};
  HostAddr at = found->start();
  position.is_in_row = address < at + found->row.length;
  const HostAddr end = std::min(address, at + found->row.length);
  while (at < end) {
    const auto retired =
        store_->decoder().decode({reinterpret_cast<const uint8_t*>(at.raw), end - at}, position.pc);
    if (!retired) return std::nullopt;
    position.place.ahead -= retired->charge;
    position.pc = retired->next();
    at = at + retired->length;
  }
  return position;
}

}  // namespace skidless::engine
