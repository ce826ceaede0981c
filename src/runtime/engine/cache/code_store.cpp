#include "runtime/engine/cache/code_store.h"

#include <sys/mman.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <forward_list>

#include "base/fatal.h"
#include "runtime/engine/cache/jump_tables.h"
#include "runtime/engine/cache/layout.h"

namespace skidless::engine {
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
    return found && (!for_module_ || found->fragment == kNoFragment);
  }

 private:
  const CodeStore& store_;
  bool for_module_;
};

// A hot trace stays within one mapping, so that it can be saved with that.
class ProfiledCode final : public HotCode {
 public:
  ProfiledCode(CodeSource& source, const BranchProfile& profile, GuestRange range, Module* module)
      : source_(source), profile_(profile), range_(range), module_(module) {}

  std::optional<BranchProfile::Guess> guess(GuestAddr branch) const override {
    return profile_.guess(branch);
  }
  GuestRange range() const override { return range_; }

  std::span<const uint8_t> fetch(GuestAddr pc) override {
    if (!range_.contains(pc)) return {};
    auto& buffer = buffers_.emplace_front();
    const auto wanted = std::span(buffer).first(std::min(buffer.size(), range_.end - pc));
    const CodeSource::Fetched fetched = source_.fetch(pc, wanted);
    const auto bytes = wanted.first(fetched.may_change ? 0 : fetched.size);
    if (module_ != nullptr) module_->depend_on(pc, bytes);
    return bytes;
  }

 private:
  CodeSource& source_;
  const BranchProfile& profile_;
  GuestRange range_;
  Module* module_;
  std::forward_list<std::array<uint8_t, 256>> buffers_;
};

void add_counted_code(std::vector<CountedCode>& list, const Segment& segment, GuestRange range) {
  for (const CachedFragment& fragment : segment.fragments()) {
    if (range.contains(fragment.start)) list.push_back(segment.counted_code_of(fragment));
  }
}

std::span<const std::byte> routines() { return {skidless_routines, skidless_routines_end}; }

[[noreturn]] void exit_for_lack_of_memory() {
  exit_with({.what = "cannot map the code cache",
             .cause = "memory is short, or may not be both writable and executable",
             .remedy = "raise the memory limits (ulimit -v, ulimit -d), and allow executable memory"});
}

}  // namespace

CodeStore::CodeStore(CodeSource& source, const DecodeOptions& options, uint64_t size,
                     const saved_code::Location* saved)
    : source_(source),
      size_(size),
      saved_(saved),
      saves_seen_(saved != nullptr ? std::atomic_ref(saved->saves).load() : 0),
      translator_(options),
      jump_tables_(layout::kIndirectTable.raw, kHugePageSize, PROT_READ | PROT_WRITE),
      general_(0, layout::kMaxCode) {
  Arena& hot = *general_.arenas().front();
  if (!jump_tables_.make_room(2 * layout::kJumpTableSize) || !hot.make_room(routines().size()))
    exit_for_lack_of_memory();
  sys::call(SYS_madvise, jump_tables_.data(), kHugePageSize, MADV_HUGEPAGE);
  sys::call(SYS_madvise, jump_tables_.data(), 2 * layout::kJumpTableSize, MADV_POPULATE_WRITE);
  std::ranges::copy(routines(), hot.data());
  general_.clear(routines().size(), options.tallies);
  jump_tables::reset();
}

void CodeStore::reset(const DecodeOptions& options, const InstrumentationList& instrumentation) {
  tell_of_dropping(general_);
  for (Module* module : modules_.within({{}, {UINT64_MAX}})) tell_of_dropping(module->segment());
  translator_.configure(options, instrumentation);
  if (!is_empty() || !modules_.is_empty()) {
    jump_tables::reset();
    index_.clear();
  }
  general_.clear(routines().size(), options.tallies);
  modules_.clear();
  links_.clear();
  forward_links_ = kEndOfList;
  pointer_pages_.clear();
  fragments_by_page_.clear();
  hot_traces_.clear();
}

std::optional<CodeStore::Found> CodeStore::find_exactly(GuestAddr pc, EntryKind kind) const {
  const auto found = index_.find(pc, kind);
  return found || is_step(kind) ? found : modules_.find(pc, kind);
}

std::optional<CodeStore::Found> CodeStore::find(GuestAddr pc, EntryKind kind) const {
  const auto found = find_exactly(pc, kind);
  return found || kind != EntryKind::Direct ? found : find_exactly(pc, EntryKind::Checked);
}

GuestRange CodeStore::claim_module_at(GuestAddr pc) {
  if (saved_ == nullptr || modules_.at(pc) != nullptr || !translator_.instrumentation().key()) return {};
  const GuestRange guest = source_.module_at(pc);
  return !guest.empty() && modules_.claim(guest) ? guest : GuestRange{};
}

void CodeStore::adopt_module(GuestRange guest) {
  modules_.add(guest, translator_.options(), *translator_.instrumentation().key(), *saved_);
}

Result<const Translation*, Fault> CodeStore::translation_of(GuestAddr pc, EntryKind kind, Module* module) {
  GuestRange wanted = GuestRange::sized(pc, kMaxFragmentBytes);
  if (module != nullptr) wanted = wanted.clipped_to(module->guest());
  std::array<uint8_t, kMaxFragmentBytes> bytes;
  const CodeSource::Fetched fetched = source_.fetch(pc, std::span(bytes).first(wanted.size()));
  if (module != nullptr) module->depend_on(pc, std::span(bytes).first(fetched.size));
  const Known known(*this, module != nullptr);
  GuestRange range;
  if (!profile_.is_empty() && !is_step(kind) && !fetched.may_change && makes_hot_traces())
    range = module != nullptr ? module->guest() : source_.fixed_code_at(pc);
  ProfiledCode hot(source_, profile_, range, module);
  const bool may_be_trace = !range.empty() && range.size() <= kGiB;
  const auto translation = translator_.translate(
      {pc, kind, std::span(bytes).first(fetched.size), fetched.may_change, &known,
       (module != nullptr ? module->segment() : general_).next_counter(), may_be_trace ? &hot : nullptr});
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
      general_.make_room(translation)) {
    return std::optional(install(translation, nullptr));
  }
  if (is_empty() && modules_.is_empty()) exit_for_lack_of_memory();
  return std::optional<Found>();
}

CodeStore::Found CodeStore::install(const Translation& translation, Module* module) {
  Segment& segment = module != nullptr ? module->segment() : general_;
  CachedFragment& fragment = segment.install(translation);
  const FragmentId id = module != nullptr ? kNoFragment : id_of(fragment);
  if (module == nullptr && !translation.hot_trace.empty()) {
    hot_traces_.push_back({translation.hot_trace, id});
  } else if (module == nullptr) {
    FragmentId& first_in_page =
        fragments_by_page_.try_emplace(fragment.start.page_down(), kEndOfList).first->second;
    fragment.next_in_page = std::exchange(first_in_page, id);
  }

  const auto found_at = [&](const Entry& entry) {
    return Found{fragment.hot_offset + entry.host_offset, id, entry.prologue_size};
  };
  for (const Entry& entry : translation.entries) {
    const GuestAddr pc = fragment.start + entry.guest_offset;
    const bool replaces = index_.insert(pc, entry.kind, found_at(entry));
    // A return should land behind its call from now on, and not on an entry that was made without one.
    if (entry.kind == EntryKind::Return && (replaces || modules_.find(pc, entry.kind)))
      jump_tables::set(entry.kind, pc, fragment.hot() + entry.host_offset);
  }
  for (size_t i = 0; i < translation.exits.size(); i++) {
    const Exit& exit = translation.exits[i];
    if (exit.kind != ExitKind::Link) continue;
    if (!exit.internal) {
      link(segment.exit_id(fragment, i));
    } else if (module == nullptr) {
      links_.add(fragment.first_link, segment.exit(segment.exit_id(fragment, i)));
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
  if (target.fragment != kNoFragment) {
    links_.add(general_.fragments()[target.fragment].first_link, exit);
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
void CodeStore::discard(CachedFragment& fragment) {
  if (std::exchange(fragment.stale, true)) return;
  erase_entries(general_, fragment);
  for (const Entry& entry : general_.entries_of(fragment)) {
    if (entry.kill_offset == 0) continue;
    const HostAddr kill = fragment.hot() + entry.host_offset + entry.kill_offset;
    *reinterpret_cast<volatile uint8_t*>(kill.raw) = entry.kill_byte;
  }
  links_.cut(fragment.first_link);
}

void CodeStore::erase_entries(const Segment& segment, const CachedFragment& fragment) {
  for (const Entry& entry : segment.entries_of(fragment))
    index_.erase(fragment.start + entry.guest_offset, entry.kind, fragment.hot_offset + entry.host_offset);
}

void CodeStore::cut_forward_links() {
  links_.cut(forward_links_);
  pointer_pages_.clear();
}

bool CodeStore::discard_fragments(GuestRange range) {
  static_assert(kMaxFragmentBytes + kLongestInstruction <= kPageSize);
  const GuestAddr from = range.start.raw < kPageSize ? GuestAddr{} : range.start.page_down() - kPageSize;
  for (auto page = fragments_by_page_.lower_bound(from);
       page != fragments_by_page_.end() && page->first < range.end;) {
    for (FragmentId* link = &page->second; *link != kEndOfList;) {
      CachedFragment& fragment = general_.fragments()[*link];
      if (range.overlaps(GuestRange::sized(fragment.start, fragment.guest_size))) discard(fragment);
      if (fragment.stale) {
        *link = fragment.next_in_page;
      } else {
        link = &fragment.next_in_page;
      }
    }
    page = page->second == kEndOfList ? fragments_by_page_.erase(page) : std::next(page);
  }
  std::erase_if(hot_traces_, [&](const HotTrace& trace) {
    CachedFragment& fragment = general_.fragments()[trace.id];
    if (range.overlaps(trace.range)) discard(fragment);
    return fragment.stale;
  });
  if (const auto page = pointer_pages_.lower_bound(range.start.page_down());
      page != pointer_pages_.end() && *page < range.end)
    cut_forward_links();
  modules_.note_change(range);
  return !modules_.within(range).empty();
}

void CodeStore::discard_modules(GuestRange range) {
  for (Module* module : modules_.within(range)) {
    const Segment& segment = module->segment();
    for (const CachedFragment& fragment : module->new_fragments()) erase_entries(segment, fragment);
    links_.cut(module->first_link);
    links_.forget_from(segment);
    tell_of_dropping(segment);
    modules_.remove(*module);
  }
}

bool CodeStore::has_work_to_save(GuestRange range) const {
  return std::ranges::any_of(modules_.within(range), &Module::is_worth_saving) && !saved_->read_only;
}

void CodeStore::save(GuestRange range) {
  const auto directory = saved_code::Directory::open(*saved_);
  if (!directory) return;
  for (Module* module : modules_.within(range)) {
    if (module->is_worth_saving())
      links_.while_cut_from(module->segment(), [&] { module->save(*directory); });
  }
  std::atomic_ref(saved_->saves)++;
}

void CodeStore::reload_modules() {
  if (modules_.is_empty()) return;
  const uint64_t saves = std::atomic_ref(saved_->saves);
  if (std::exchange(saves_seen_, saves) == saves) return;
  const auto directory = saved_code::Directory::open(*saved_);
  for (Module* module : modules_.within({{}, {UINT64_MAX}})) {
    if (!directory || !module->is_behind(*directory)) continue;
    const GuestRange guest = module->guest();
    // The entry is for this place only.
    const uint32_t offset = module->segment().offset();
    discard_modules(guest);
    modules_.add(guest, translator_.options(), *translator_.instrumentation().key(), *saved_, offset);
  }
}

std::optional<GuestAddr> CodeStore::take_instruction_from_host() {
  if (instruction_from_host_.load(std::memory_order_relaxed) == 0) return std::nullopt;
  const uint64_t pc = instruction_from_host_.exchange(0);
  return pc != 0 ? std::optional(GuestAddr{pc}) : std::nullopt;
}

FragmentId CodeStore::id_of(const CachedFragment& fragment) const {
  return static_cast<FragmentId>(&fragment - general_.fragments().data());
}

std::vector<CountedCode> CodeStore::counted_code(GuestRange range) const {
  std::vector<CountedCode> list;
  add_counted_code(list, general_, range);
  for (Module* module : modules_.within(range)) add_counted_code(list, module->segment(), range);
  return list;
}

void CodeStore::tell_of_dropping(const Segment& segment) const {
  for (Instrumentation* each : translator_.instrumentation().all()) {
    if (!each->traits.counts_blocks) continue;
    std::vector<CountedCode> list;
    add_counted_code(list, segment, {{}, {UINT64_MAX}});
    each->dropping(list);
  }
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

}  // namespace skidless::engine
