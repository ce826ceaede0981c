#include "runtime/engine/cache/code_store.h"

#include <sys/mman.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "base/fatal.h"
#include "runtime/engine/cache/jump_tables.h"
#include "runtime/engine/cache/layout.h"

namespace skidless::x86 {
namespace {

Fault fault_for(DecodeError error, GuestAddr pc, const CodeSource::Fetched& fetched) {
  switch (error) {
    case DecodeError::Truncated: return fetched.beyond;
    case DecodeError::TooLong: return kGeneralProtectionFault;
    case DecodeError::Invalid: break;
  }
  return invalid_opcode_at(pc);
}

// A module's code relies on nothing that is not saved with it.
class Known final : public KnownCode {
 public:
  Known(const CodeStore& store, bool for_module) : store_(store), for_module_(for_module) {}

  bool has_entry(GuestAddr pc, EntryKind kind) const override {
    const auto found = store_.find(pc, kind);
    return found && (!for_module_ || found->region == kNoRegion);
  }

 private:
  const CodeStore& store_;
  bool for_module_;
};

std::span<const std::byte> routines() { return {skidless_routines, skidless_routines_end}; }

[[noreturn]] void exit_for_lack_of_memory() {
  exit_with({.what = "cannot map the code cache",
             .cause = "memory is short, or may not be both writable and executable",
             .remedy = "raise the memory limits (ulimit -v, ulimit -d), and allow executable memory"});
}

}  // namespace

CodeStore::CodeStore(CodeSource& source, const DecodeOptions& options, uint64_t size,
                     const saved::Location* saved)
    : source_(source),
      size_(size),
      saved_(saved),
      translator_(options),
      jump_tables_(layout::kIndirectTable.raw, kHugePageSize, PROT_READ | PROT_WRITE),
      general_(0, layout::kMostCode) {
  Arena& hot = *general_.arenas().front();
  if (!jump_tables_.make_room(2 * layout::kJumpTableSize) || !hot.make_room(routines().size()))
    exit_for_lack_of_memory();
  sys::call(SYS_madvise, jump_tables_.data(), kHugePageSize, MADV_HUGEPAGE);
  sys::call(SYS_madvise, jump_tables_.data(), 2 * layout::kJumpTableSize, MADV_POPULATE_WRITE);
  std::ranges::copy(routines(), hot.data());
  general_.clear(routines().size(), !options.tallies.empty());
  jump_tables::reset();
}

void CodeStore::reset(const DecodeOptions& options, const Tripwires* tripwires, Probes* probes) {
  translator_.set_options(options);
  tripwires_ = tripwires;
  probes_ = probes;
  if (!is_empty() || !modules_.is_empty()) {
    jump_tables::reset();
    index_.clear();
  }
  general_.clear(routines().size(), !options.tallies.empty());
  modules_.clear();
  links_.clear();
  forward_links_ = kEndOfList;
  pointer_pages_.clear();
  blocks_.clear();
  regions_by_page_.clear();
}

std::optional<CodeStore::Found> CodeStore::find_exactly(GuestAddr pc, EntryKind kind) const {
  const auto found = index_.find(pc, kind);
  return found || is_step(kind) ? found : modules_.find(pc, kind);
}

std::optional<CodeStore::Found> CodeStore::find(GuestAddr pc, EntryKind kind) const {
  const auto found = find_exactly(pc, kind);
  return found || kind != EntryKind::Direct ? found : find_exactly(pc, EntryKind::Checked);
}

void CodeStore::adopt_module_at(GuestAddr pc) {
  const DecodeOptions& options = translator_.options();
  // These make a translation depend on what the process has done before.
  const bool is_particular = options.count_blocks || tripwires_ != nullptr || probes_ != nullptr;
  if (saved_ == nullptr || is_particular || modules_.at(pc) != nullptr) return;
  if (const GuestRange guest = source_.module_at(pc); !guest.empty()) modules_.add(guest, options, *saved_);
}

Result<const Translation*, Fault> CodeStore::translation_of(GuestAddr pc, EntryKind kind, Module* module) {
  GuestRange wanted = GuestRange::sized(pc, kMostRegionBytes);
  if (module != nullptr) wanted = wanted.clipped_to(module->guest());
  std::array<uint8_t, kMostRegionBytes> bytes;
  const CodeSource::Fetched fetched = source_.fetch(pc, std::span(bytes).first(wanted.size()));
  if (module != nullptr) module->depend_on(pc, std::span(bytes).first(fetched.size));
  const Known known(*this, module != nullptr);
  const auto translation = translator_.translate(
      {pc, kind, std::span(bytes).first(fetched.size), fetched.may_change, &known, tripwires_, probes_});
  if (!translation) return fault_for(translation.error(), pc, fetched);
  return *translation;
}

Result<std::optional<CodeStore::Found>, Fault> CodeStore::translate(GuestAddr pc, EntryKind kind) {
  if (Module* module = is_step(kind) ? nullptr : modules_.at(pc)) {
    const auto translation = translation_of(pc, kind, module);
    // A process that loaded it would not learn that it runs an instruction from the host.
    if (translation && !(*translation)->verifies && !(*translation)->is_from_host &&
        module->segment().make_room(**translation))
      return std::optional(install(**translation, module));
  }
  const auto made = translation_of(pc, kind, nullptr);
  if (!made) return made.error();
  const Translation& translation = **made;
  if (translation.is_from_host) instruction_from_host_ = pc.raw;
  if (general_.code_size() + translation.hot.size() + translation.cold.size() <= size_ &&
      blocks_.size() + translation.block_lengths.size() <= BlockCounts::kMostBlocks &&
      general_.make_room(translation)) {
    return std::optional(install(translation, nullptr));
  }
  if (is_empty() && modules_.is_empty()) exit_for_lack_of_memory();
  return std::optional<Found>();
}

CodeStore::Found CodeStore::install(const Translation& translation, Module* module) {
  Segment& segment = module != nullptr ? module->segment() : general_;
  CachedRegion& region = segment.install(translation, blocks_.size());
  const RegionId id = module != nullptr ? kNoRegion : id_of(region);
  if (module == nullptr) {
    RegionId& first_in_page =
        regions_by_page_.try_emplace(region.start.page_down(), kEndOfList).first->second;
    region.next_in_page = std::exchange(first_in_page, id);
  }
  if (translator_.options().count_blocks)
    blocks_.add_region(region.start, translation.counted, translation.block_lengths);

  const auto found_at = [&](const Entry& entry) {
    return Found{region.hot_offset + entry.host_offset, id, entry.prologue_size};
  };
  for (const Entry& entry : translation.entries) {
    const GuestAddr pc = region.start + entry.guest_offset;
    const bool replaces = index_.insert(pc, entry.kind, found_at(entry));
    // A return should land behind its call from now on, and not on an entry that was made without one.
    if (entry.kind == EntryKind::Return && (replaces || modules_.find(pc, entry.kind)))
      jump_tables::set(entry.kind, pc, region.hot() + entry.host_offset);
  }
  for (size_t i = 0; i < translation.exits.size(); i++) {
    const Exit& exit = translation.exits[i];
    if (exit.kind != ExitKind::Link) continue;
    if (!exit.internal) {
      link(segment.exit_id(region, i));
    } else if (module == nullptr) {
      links_.add(region.first_link, segment.exit(segment.exit_id(region, i)));
    }
  }
  return found_at(translation.entries.front());
}

std::optional<Instruction> CodeStore::instruction_at(GuestAddr pc) const {
  std::array<uint8_t, kLongestInstruction> bytes{};
  auto instruction = decoder().decode(std::span(bytes).first(source_.fetch(pc, bytes).size), pc);
  if (!instruction) return std::nullopt;
  instruction->bytes = nullptr;
  return *instruction;
}

std::optional<GuestAddr> CodeStore::forward(ExitId id) {
  const PlacedExit exit = general_.exit(id);
  const auto jump = instruction_at(exit.exit.target);
  const auto callee = jump ? source_.constant_at(jump->target) : std::nullopt;
  // A second forwarder would leave the check to yet another.
  auto first = callee ? instruction_at(*callee) : std::nullopt;
  if (first && first->is_nop) first = instruction_at(first->next());
  if (first && first->flow != Flow::IndirectJump) {
    pointer_pages_.insert(jump->target.page_down());
    return callee;
  }
  constexpr uint8_t kMoveToEax = 0xb8;
  const HostAddr opcode = exit.site - 1;
  Module* module = modules_.at(opcode);
  (module != nullptr ? module->segment() : general_).amend(opcode, 1, [&] {
    *reinterpret_cast<volatile uint8_t*>(opcode.raw) = kMoveToEax;
  });
  return std::nullopt;
}

void CodeStore::link(ExitId id) {
  const PlacedExit exit = general_.exit(id);
  if (target_of_displacement(exit.site) != exit.stub) return;
  if (exit.exit.kind == ExitKind::Link) {
    if (const auto target = find(exit.exit.target, exit.exit.entry)) aim(exit, *target, 0);
    return;
  }
  // Another thread may have changed the pointer since the caller asked.
  const auto callee = forward(id);
  if (const auto target = callee ? find(*callee, EntryKind::Call) : std::nullopt) {
    links_.add(forward_links_, exit);
    aim(exit, *target, kReturnAddressStoreSize);
  }
}

void CodeStore::aim(const PlacedExit& exit, Found target, uint8_t skipped) {
  const HostAddr code = layout::kHotCode + target.host_offset;
  if (target.region != kNoRegion) {
    links_.add(general_.regions()[target.region].first_link, exit);
  } else if (Module& module = *modules_.at(code); !module.segment().holds(exit.site)) {
    links_.add(module.first_link, exit);
  } else if (exit.exit.kind == ExitKind::Link) {
    // Only this kind of link is still there when the module is saved.
    return module.segment().amend(exit.site, sizeof(uint32_t), [&] { store_displacement(exit.site, code); });
  }
  store_displacement(exit.site, code + skipped);
}

// The code stays where it is until the next flush, since other threads may be in it. They leave at
// its next loop or exit.
void CodeStore::discard(CachedRegion& region) {
  if (std::exchange(region.stale, true)) return;
  for (const Entry& entry : general_.entries_of(region)) {
    index_.erase(region.start + entry.guest_offset, entry.kind, region.hot_offset + entry.host_offset);
    if (entry.kill_offset == 0) continue;
    const HostAddr kill = region.hot() + entry.host_offset + entry.kill_offset;
    *reinterpret_cast<volatile uint8_t*>(kill.raw) = entry.kill_byte;
  }
  links_.cut(region.first_link);
}

bool CodeStore::discard_regions(GuestRange range) {
  static_assert(kMostRegionBytes + kLongestInstruction <= kPageSize);
  const GuestAddr from = range.start.raw < kPageSize ? GuestAddr{} : range.start.page_down() - kPageSize;
  for (auto page = regions_by_page_.lower_bound(from);
       page != regions_by_page_.end() && page->first < range.end;) {
    for (RegionId* link = &page->second; *link != kEndOfList;) {
      CachedRegion& region = general_.regions()[*link];
      if (range.overlaps(GuestRange::sized(region.start, region.guest_size))) discard(region);
      if (region.stale) {
        *link = region.next_in_page;
      } else {
        link = &region.next_in_page;
      }
    }
    page = page->second == kEndOfList ? regions_by_page_.erase(page) : std::next(page);
  }
  if (const auto page = pointer_pages_.lower_bound(range.start.page_down());
      page != pointer_pages_.end() && *page < range.end) {
    links_.cut(forward_links_);
    pointer_pages_.clear();
  }
  modules_.note_change(range);
  return !modules_.within(range).empty();
}

void CodeStore::discard_modules(GuestRange range) {
  for (Module* module : modules_.within(range)) {
    const Segment& segment = module->segment();
    for (const CachedRegion& region : module->new_regions()) {
      for (const Entry& entry : segment.entries_of(region))
        index_.erase(region.start + entry.guest_offset, entry.kind, region.hot_offset + entry.host_offset);
    }
    links_.cut(module->first_link);
    links_.forget_from(segment);
    modules_.remove(*module);
  }
}

bool CodeStore::has_work_to_save(GuestRange range) const {
  return std::ranges::any_of(modules_.within(range), &Module::is_worth_saving) && !saved_->read_only;
}

void CodeStore::save(GuestRange range) {
  const auto folder = has_work_to_save(range) ? saved::Folder::open(*saved_) : std::nullopt;
  if (!folder) return;
  for (Module* module : modules_.within(range)) {
    if (module->is_worth_saving()) links_.while_cut_from(module->segment(), [&] { module->save(*folder); });
  }
}

std::optional<GuestAddr> CodeStore::take_instruction_from_host() {
  if (instruction_from_host_.load(std::memory_order_relaxed) == 0) return std::nullopt;
  const uint64_t pc = instruction_from_host_.exchange(0);
  return pc != 0 ? std::optional(GuestAddr{pc}) : std::nullopt;
}

RegionId CodeStore::id_of(const CachedRegion& region) const {
  return static_cast<RegionId>(&region - general_.regions().data());
}

const Segment* CodeStore::segment_at(HostAddr code) const {
  if (general_.holds(code)) return &general_;
  Module* module = modules_.at(code);
  return module != nullptr ? &module->segment() : nullptr;
}

void CodeStore::show_to_lookup_routine(Scratch& scratch) const {
  scratch.index = index_.for_lookup_routine();
  scratch.modules = modules_.for_lookup_routine();
}

}  // namespace skidless::x86
