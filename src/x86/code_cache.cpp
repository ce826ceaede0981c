#include "x86/code_cache.h"

#include <sys/mman.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "base/fatal.h"
#include "x86/layout.h"

namespace skidless::x86 {
namespace {

constexpr int kData = PROT_READ | PROT_WRITE;
constexpr int kCode = kData | PROT_EXEC;

static_assert(layout::kJumpTableSize == JUMP_TABLE_SIZE);
static_assert(layout::kHotCode - layout::kIndirectTable == TABLES_BEFORE_CODE);

template <typename T>
T* pointer_to(HostAddr address) {
  return reinterpret_cast<T*>(address.raw);
}

// Other threads may be running this code. The field is within one aligned 16 bytes, so they fetch
// either the old value or the new.
void store_displacement(HostAddr field, uint64_t target) {
  const auto displacement = static_cast<uint32_t>(target - (field.raw + 4));
  asm volatile("movl %1, (%0)" : : "r"(field.raw), "r"(displacement) : "memory");
}

Fault fault_for(DecodeError error, GuestAddr pc, const CodeSource::Fetched& fetched) {
  switch (error) {
    case DecodeError::Truncated: return fetched.beyond;
    case DecodeError::TooLong:
      return {.signal = SIGSEGV, .code = SI_KERNEL, .vector = exception::kGeneralProtection};
    case DecodeError::Invalid: break;
  }
  return {.signal = SIGILL, .code = ILL_ILLOPN, .address = pc, .vector = exception::kInvalidOpcode};
}

HostAddr body_of(EntryIndex::Found entry) {
  return layout::kHotCode + entry.host_offset + entry.prologue_size;
}

[[noreturn]] void exit_for_lack_of_memory() {
  exit_with({.what = "cannot map the code cache",
             .cause = "memory is short, or may not be both writable and executable",
             .remedy = "raise the memory limits (ulimit -v, ulimit -d), and allow executable memory"});
}

}  // namespace

template <typename T>
CodeCache::Table<T>::Table(unsigned number)
    : arena_(layout::metadata(number), layout::kMostMetadata, kData) {}

template <typename T>
void CodeCache::Table<T>::push_back(const T& item) {
  new (arena_.take(sizeof(T))) T(item);
  size_.store(size_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
}

template <typename T>
void CodeCache::Table<T>::clear() {
  size_ = 0;
  arena_.rewind();
}

CodeCache::Presence::Presence(CodeCache& cache) : cache_(cache) {
  const Lock lock(cache_.gate_);
  cache_.presences_.insert(this);
}

CodeCache::Presence::~Presence() {
  leave();
  const Lock lock(cache_.gate_);
  cache_.presences_.erase(this);
}

void CodeCache::Presence::enter() {
  for (present_ = true; cache_.closed_; present_ = true) {
    leave();
    const Lock wait_until_open(cache_.gate_);
  }
}

CodeCache::CodeCache(CodeSource& source, const DecodeOptions& options, uint64_t size)
    : source_(source),
      size_(size),
      counts_blocks_(options.count_blocks),
      pace_(options.pace),
      translator_(options),
      jump_tables_(layout::kIndirectTable.raw, 2 * layout::kJumpTableSize, kData),
      hot_(layout::kHotCode.raw, layout::kMostCode, kCode),
      cold_(layout::kColdCode.raw, layout::kMostCode, kCode) {
  const auto routines_size = static_cast<size_t>(skidless_routines_end - skidless_routines);
  if (!jump_tables_.make_room(2 * layout::kJumpTableSize) || !hot_.make_room(routines_size)) {
    exit_for_lack_of_memory();
  }
  sys::call(SYS_madvise, jump_tables_.data(), 2 * layout::kJumpTableSize, MADV_POPULATE_WRITE);
  std::memcpy(hot_.data(), skidless_routines, routines_size);
  reset();
}

void CodeCache::reset() {
  std::fill_n(pointer_to<HostAddr>(layout::kIndirectTable), layout::kJumpTableEntries,
              routine_address(skidless_routine_find_indirect));
  std::fill_n(pointer_to<HostAddr>(layout::kReturnTable), layout::kJumpTableEntries,
              routine_address(skidless_routine_empty_return));
  hot_.rewind(static_cast<size_t>(skidless_routines_end - skidless_routines));
  cold_.rewind();
  regions_.clear();
  rows_.clear();
  exits_.clear();
  entries_.clear();
  blocks_.clear();
  regions_by_page_.clear();
}

Result<HostAddr, Fault> CodeCache::resolve(Presence& caller, GuestAddr pc, EntryKind kind,
                                           std::optional<ExitId> from) {
  if (const auto found = from ? std::nullopt : index_.find(pc, kind)) return body_of(*found);
  while (true) {
    std::unique_lock lock(mutex_);
    auto found = index_.find(pc, kind);
    if (!found) {
      std::array<uint8_t, kMostRegionBytes> bytes;
      const CodeSource::Fetched fetched = source_.fetch(pc, bytes);
      const auto translation = translator_.translate(
          {pc, kind, std::span(bytes).first(fetched.size), fetched.may_change, this, tripwires_, probes_});
      if (!translation) return fault_for(translation.error(), pc, fetched);
      if (make_room(**translation)) found = install(**translation);
    }
    if (found) {
      if (from) link(*from, *found);
      return body_of(*found);
    }
    if (regions_.size() == 0) exit_for_lack_of_memory();
    const uint64_t flushes_seen = flushes_;
    lock.unlock();
    caller.leave();
    flush(flushes_seen);
    caller.enter();
    from.reset();
  }
}

std::optional<Instruction> CodeCache::instruction_at(GuestAddr pc) {
  std::array<uint8_t, kLongestInstruction> bytes{};
  auto instruction = translator_.decoder().decode(std::span(bytes).first(source_.fetch(pc, bytes).size), pc);
  if (!instruction) return std::nullopt;
  instruction->bytes = nullptr;
  return *instruction;
}

bool CodeCache::is_translated(GuestAddr call) const {
  return index_.find(call, EntryKind::Direct).has_value();
}

bool CodeCache::make_room(const Translation& translation) {
  const size_t hot_size = align_up(translation.hot.size(), Translation::kAlignment);
  return hot_.used() + cold_.used() + hot_size + translation.cold.size() <= size_ &&
         hot_.make_room(hot_size) && cold_.make_room(translation.cold.size()) && regions_.make_room(1) &&
         rows_.make_room(translation.rows.size()) && exits_.make_room(translation.exits.size()) &&
         entries_.make_room(translation.entries.size()) &&
         blocks_.size() + translation.block_lengths.size() <= BlockCounts::kMostBlocks;
}

EntryIndex::Found CodeCache::install(const Translation& translation) {
  const RegionId id = regions_.size();
  const ExitId first_exit = exits_.size();
  const GuestAddr start = translation.guest.start;
  const auto hot_offset = static_cast<uint32_t>(hot_.used());
  const auto cold_offset = static_cast<uint32_t>(cold_.used());
  const HostAddr hot = layout::kHotCode + hot_offset;
  const HostAddr cold = layout::kColdCode + cold_offset;
  std::memcpy(hot_.take(align_up(translation.hot.size(), Translation::kAlignment)), translation.hot.data(),
              translation.hot.size());
  std::memcpy(cold_.take(translation.cold.size()), translation.cold.data(), translation.cold.size());
  for (const Relocation& relocation : translation.relocations) {
    const HostAddr field = (relocation.section == Section::Hot ? hot : cold) + relocation.offset;
    if (relocation.kind == Relocation::Kind::ExitId) {
      const auto exit = static_cast<ExitId>(first_exit + relocation.value);
      std::memcpy(pointer_to<void>(field), &exit, sizeof exit);
    } else if (relocation.kind == Relocation::Kind::BlockCounter) {
      const int32_t offset = BlockCounts::offset_of_counter(blocks_.size() + relocation.value);
      std::memcpy(pointer_to<void>(field), &offset, sizeof offset);
    } else {
      store_displacement(field,
                         relocation.value + (relocation.kind == Relocation::Kind::Cold ? cold.raw : 0));
    }
  }

  RegionId& first_in_page = regions_by_page_.try_emplace(start.page_down(), kNone).first->second;
  const CachedRegion region{.start = start,
                            .hot_offset = hot_offset,
                            .cold_offset = cold_offset,
                            .first_row = rows_.size(),
                            .first_entry = entries_.size(),
                            .next_in_page = std::exchange(first_in_page, id),
                            .guest_size = static_cast<uint16_t>(translation.guest.size()),
                            .row_count = static_cast<uint16_t>(translation.rows.size()),
                            .entry_count = static_cast<uint8_t>(translation.entries.size())};
  for (const Row& row : translation.rows) rows_.push_back(row);
  for (const Exit& exit : translation.exits) exits_.push_back({exit, id});
  for (const Entry& entry : translation.entries) entries_.push_back(entry);
  regions_.push_back(region);
  if (counts_blocks_) blocks_.add_region(start, translation.counted, translation.block_lengths);

  const auto found_at = [&](const Entry& entry) {
    return EntryIndex::Found{hot_offset + entry.host_offset, id, entry.prologue_size};
  };
  for (const Entry& entry : translation.entries) {
    const GuestAddr pc = start + entry.guest_offset;
    // A return should land behind its call from now on, and not on an entry that was made without one.
    if (index_.insert(pc, entry.kind, found_at(entry)) && entry.kind == EntryKind::Return) {
      pointer_to<std::atomic<HostAddr>>(layout::kReturnTable)[pc.raw % layout::kJumpTableEntries].store(
          hot + entry.host_offset, std::memory_order_release);
    }
  }
  for (ExitId exit_id = first_exit; exit_id < exits_.size(); exit_id++) {
    CachedExit& cached = exits_[exit_id];
    if (cached.exit.kind != ExitKind::Link) continue;
    if (cached.exit.internal) {
      cached.linked = true;
      cached.next_linked = std::exchange(regions_[id].first_linked, exit_id);
    } else if (const auto target = index_.find(cached.exit.target, cached.exit.entry)) {
      link(exit_id, *target);
    }
  }
  return found_at(translation.entries.front());
}

void CodeCache::aim(const CachedExit& exit, HostAddr target) {
  store_displacement(layout::kHotCode + regions_[exit.region].hot_offset + exit.exit.site, target.raw);
}

void CodeCache::link(ExitId id, EntryIndex::Found target) {
  CachedExit& exit = exits_[id];
  if (std::exchange(exit.linked, true)) return;
  exit.next_linked = std::exchange(regions_[target.region].first_linked, id);
  aim(exit, layout::kHotCode + target.host_offset);
}

// The code stays where it is until the next flush, since other threads may be in it. They leave at
// its next loop or exit.
void CodeCache::discard(RegionId id) {
  CachedRegion& region = regions_[id];
  if (std::exchange(region.stale, true)) return;
  for (const Entry& entry : entries_.slice(region.first_entry, region.entry_count)) {
    index_.erase(region.start + entry.guest_offset, entry.kind, id);
    if (entry.kill_offset == 0) continue;
    const HostAddr kill = layout::kHotCode + region.hot_offset + entry.host_offset + entry.kill_offset;
    *pointer_to<volatile uint8_t>(kill) = entry.kill_byte;
  }
  for (ExitId next = std::exchange(region.first_linked, kNone); next != kNone;
       next = exits_[next].next_linked) {
    CachedExit& exit = exits_[next];
    exit.linked = false;
    aim(exit, layout::kColdCode + regions_[exit.region].cold_offset + exit.exit.stub);
  }
}

void CodeCache::set_probes(Probes* probes) {
  {
    const Lock lock(mutex_);
    probes_ = probes;
  }
  invalidate({{}, {UINT64_MAX}});
}

void CodeCache::invalidate(GuestRange range) {
  const Lock lock(mutex_);
  static_assert(kMostRegionBytes + kLongestInstruction <= kPageSize);
  const GuestAddr from = range.start.raw < kPageSize ? GuestAddr{} : range.start.page_down() - kPageSize;
  for (auto page = regions_by_page_.lower_bound(from);
       page != regions_by_page_.end() && page->first < range.end;) {
    for (RegionId* link = &page->second; *link != kNone;) {
      CachedRegion& region = regions_[*link];
      if (range.overlaps(GuestRange::sized(region.start, region.guest_size))) discard(*link);
      if (region.stale) {
        *link = region.next_in_page;
      } else {
        link = &region.next_in_page;
      }
    }
    page = page->second == kNone ? regions_by_page_.erase(page) : std::next(page);
  }
}

void CodeCache::invalidate_region_at(HostAddr code) {
  const Lock lock(mutex_);
  discard(static_cast<RegionId>(region_at(code) - &regions_[0]));
}

void CodeCache::invalidate_region_of(ExitId exit) {
  const Lock lock(mutex_);
  discard(exits_[exit].region);
}

void CodeCache::flush(uint64_t flushes_seen) {
  const Lock gate(gate_);
  if (flushes_ == flushes_seen) start_afresh(translator_.options());
}

void CodeCache::widen_options(counts::TallySet tallies, bool log_branches) {
  const Lock gate(gate_);
  DecodeOptions options = translator_.options();
  options.tallies.bits |= tallies.bits;
  options.log_branches |= log_branches;
  if (options != translator_.options()) start_afresh(options);
}

void CodeCache::log_calls() {
  const Lock gate(gate_);
  DecodeOptions options = translator_.options();
  options.log_calls = true;
  start_afresh(options);
}

void CodeCache::heed(const Tripwires* tripwires) {
  const Lock gate(gate_);
  tripwires_ = tripwires;
  start_afresh(translator_.options());
}

bool CodeCache::try_to_pace_by(counts::Event event) {
  if (!is_paced()) {
    const Lock gate(gate_);
    DecodeOptions options = translator_.options();
    counts::EventSet events;
    events.add(event);
    options.tallies.bits |= counts::tallies_for(events).bits;
    options.pace = event;
    if (!is_paced()) start_afresh(options);
  }
  return pace_ == event;
}

void CodeCache::start_afresh(const DecodeOptions& options) {
  closed_ = true;
  for (const Presence* presence : presences_) {
    while (presence->present()) sys::call(SYS_sched_yield);
  }
  const Lock lock(mutex_);
  for (Presence* presence : presences_) blocks_.save(presence->block_counts);
  translator_.set_options(options);
  pace_ = options.pace;
  index_.clear();
  reset();
  flushes_++;
  closed_ = false;
}

void CodeCache::correct_block_count(Presence& caller, ExitId exit, GuestAddr pc, int ahead) {
  const Lock lock(mutex_);
  blocks_.correct_for_leaving(exits_[exit].region, pc, ahead, caller.block_counts);
}

void CodeCache::correct_block_count(Presence& caller, HostAddr code, GuestAddr pc, int ahead) {
  const Lock lock(mutex_);
  blocks_.correct_for_leaving(static_cast<size_t>(region_at(code) - &regions_[0]), pc, ahead,
                              caller.block_counts);
}

void CodeCache::count_outside_blocks(Presence& caller, const Executed& executed) {
  const Lock lock(mutex_);
  caller.block_counts.correct(executed);
}

std::vector<ExecutedByThread> CodeCache::take_executed(GuestRange range, const SlotFilter& whose) {
  const std::lock_guard both(*this);
  std::vector<ExecutedByThread> all;
  for (Presence* presence : presences_) {
    const counts::Slot* slot = presence->block_counts.slot();
    if (slot == nullptr || !whose(*slot)) continue;
    if (auto executed = blocks_.take(presence->block_counts, range); !executed.empty())
      all.push_back({slot->shown_pid, slot->shown_tid, slot->name, std::move(executed)});
  }
  return all;
}

void CodeCache::lock() {
  gate_.lock();
  mutex_.lock();
}

void CodeCache::unlock() {
  mutex_.unlock();
  gate_.unlock();
}

bool CodeCache::contains(HostAddr address) const {
  return address >= layout::kHotCode && address < layout::kColdCode + layout::kMostCode;
}

const CodeCache::CachedRegion* CodeCache::region_at(HostAddr address) const {
  if (address < layout::kHotCode || address >= layout::kColdCode) return nullptr;
  const auto regions = regions_.slice(0, regions_.size());
  const auto after =
      std::ranges::upper_bound(regions, address - layout::kHotCode, {}, &CachedRegion::hot_offset);
  return after == regions.begin() ? nullptr : &*std::prev(after);
}

const Row* CodeCache::row_at(const CachedRegion& region, HostAddr address) const {
  const auto rows = rows_.slice(region.first_row, region.row_count);
  const auto after =
      std::ranges::upper_bound(rows, address - layout::kHotCode - region.hot_offset, {}, &Row::host_offset);
  return after == rows.begin() ? nullptr : &*std::prev(after);
}

bool CodeCache::holds_counter_at(HostAddr address) const {
  const CachedRegion* region = region_at(address);
  const Row* row = region != nullptr ? row_at(*region, address) : nullptr;
  return row != nullptr && row->place.holder == Holder::Counter &&
         address <= layout::kHotCode + region->hot_offset + row->host_offset + row->length;
}

std::optional<CodeCache::Position> CodeCache::position_at(HostAddr address) const {
  const CachedRegion* region = region_at(address);
  const Row* row = region != nullptr ? row_at(*region, address) : nullptr;
  if (row == nullptr) return std::nullopt;
  Position position{region->start + row->place.guest_offset, row->place};
  HostAddr at = layout::kHotCode + region->hot_offset + row->host_offset;
  const HostAddr end = std::min(address, at + row->length);
  while (at < end) {
    const auto retired = translator_.decoder().decode({pointer_to<uint8_t>(at), end - at}, position.pc);
    if (!retired) return std::nullopt;
    position.place.ahead -= retired->charge;
    position.pc = retired->next();
    at = at + retired->length;
  }
  return position;
}

}  // namespace skidless::x86
