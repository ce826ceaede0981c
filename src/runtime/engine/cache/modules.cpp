#include "runtime/engine/cache/modules.h"

#include <Zydis/Zydis.h>

#include <algorithm>

#include "base/hash.h"
#include "common/saved_code/build_id.h"
#include "runtime/engine/cache/jump_tables.h"
#include "runtime/engine/cache/layout.h"

namespace skidless::engine {
namespace {

// Fragments overlap, and a branch grows tenfold, but few programs run even half of their code.
constexpr uint64_t kHotPerGuestByte = 3;
constexpr uint64_t kMinCapacity = 128 * kKiB;

uint32_t capacity_for(GuestRange guest) {
  return static_cast<uint32_t>(
      std::min(align_up(kHotPerGuestByte * guest.size(), kMinCapacity), SavedIndex::kMaxHotBytes));
}

// Naming every member makes a new one a compile error here.
uint64_t context_of(const DecodeOptions& options, uint64_t instrumentation_key) {
  const auto& [tallies, amd, trap_outside_results, trap_rdpmc, trap_system_state, portable_cpu, trap_markers,
               trap_client_requests, trap_pause, pace] = options;
  const std::array flags{amd,          trap_outside_results, trap_rdpmc,           trap_system_state,
                         portable_cpu, trap_markers,         trap_client_requests, trap_pause};
  const std::array<uint64_t, 6> facts{
      hash_of(saved_code::build_id()),          ZydisGetVersion(),           tallies.bits,
      hash_of(std::as_bytes(std::span(flags))), static_cast<uint64_t>(pace), instrumentation_key};
  return hash_of(std::as_bytes(std::span(facts)));
}

void enter_in_jump_tables(Module& module) {
  const HostAddr hot = layout::kHotCode + module.segment().offset();
  for (const SavedIndex::Cell& cell : module.saved_index().cells()) {
    if (cell.kind() == EntryKind::Indirect || cell.kind() == EntryKind::Return)
      jump_tables::set(cell.kind(), module.guest().start + cell.guest_offset(), hot + cell.hot_offset());
  }
}

}  // namespace

struct Modules::Node {
  // For the lookup routine.
  std::atomic<Node*> next;
  GuestAddr start;
  uint64_t saved_size;  // the module's, or zero if it has no saved code
  const uint32_t* buckets;
  const SavedIndex::Cell* cells;
  uint64_t hot_offset;

  std::unique_ptr<Module> module;
};

Modules::Modules() {
  static_assert(offsetof(Node, start) == MODULE_START && offsetof(Node, saved_size) == MODULE_SIZE);
  static_assert(offsetof(Node, buckets) == MODULE_BUCKETS && offsetof(Node, cells) == MODULE_CELLS);
  static_assert(offsetof(Node, hot_offset) == MODULE_HOT_OFFSET);
}

Modules::~Modules() = default;

Module* Modules::at(GuestAddr pc) const {
  const Node* node = first_;
  while (node != nullptr && !node->module->guest().contains(pc)) node = node->next;
  return node != nullptr ? node->module.get() : nullptr;
}

Module* Modules::at(HostAddr code) const {
  const Node* node = first_;
  while (node != nullptr && !node->module->segment().holds(code)) node = node->next;
  return node != nullptr ? node->module.get() : nullptr;
}

std::optional<EntryIndex::Found> Modules::find(GuestAddr pc, EntryKind kind) const {
  for (const Node* node = first_; node != nullptr; node = node->next) {
    if (pc - node->start >= node->saved_size) continue;
    const auto cell = node->module->saved_index().find(pc - node->start, kind);
    if (!cell) break;
    return EntryIndex::Found{static_cast<uint32_t>(node->hot_offset + cell->hot_offset()), kNoFragment,
                             cell->prologue_size()};
  }
  return std::nullopt;
}

std::vector<Module*> Modules::within(GuestRange range) const {
  std::vector<Module*> found;
  for (const auto& node : by_offset_) {
    if (node->module->guest().overlaps(range)) found.push_back(node->module.get());
  }
  return found;
}

// It depends only on the modules before, so most programs give their C library the same one.
std::optional<uint32_t> Modules::free_place(uint32_t capacity) const {
  const uint64_t alignment = capacity >= kHugePageSize ? kHugePageSize : kMinCapacity;
  uint64_t offset = layout::kMaxCode;
  for (const auto& node : by_offset_) {
    const Segment& taken = node->module->segment();
    if (offset + capacity <= taken.offset()) break;
    offset = align_up(taken.offset() + taken.capacity(), alignment);
  }
  if (offset + capacity > layout::kHotCodeSize) return std::nullopt;
  return static_cast<uint32_t>(offset);
}

bool Modules::claim(GuestRange guest) {
  if (std::ranges::any_of(declined_, [&](GuestRange range) { return range.overlaps(guest); })) return false;
  declined_.push_back(guest);
  return true;
}

void Modules::add(GuestRange guest, const DecodeOptions& options, uint64_t instrumentation_key,
                  const saved_code::Location& location, std::optional<uint32_t> offset) {
  std::erase(declined_, guest);
  const uint32_t capacity = capacity_for(guest);
  if (!offset) offset = free_place(capacity);
  const auto directory = saved_code::Directory::open(location);
  if (!offset || !directory || guest.size() > SavedIndex::kMaxGuestBytes || !within(guest).empty() ||
      saved_code::build_id().empty()) {
    declined_.push_back(guest);
    return;
  }
  const auto make = [&] {
    return std::make_unique<Module>(guest, *offset, capacity, options.tallies,
                                    context_of(options, instrumentation_key));
  };
  auto module = make();
  if (!module->load(*directory)) module = make();

  std::atomic<Node*>* link = &first_;
  while (*link != nullptr && link->load()->module->guest().size() > guest.size()) link = &link->load()->next;
  const SavedIndex& index = module->saved_index();
  std::unique_ptr<Node> node(new Node{link->load(), guest.start, index.cells().empty() ? 0 : guest.size(),
                                      index.buckets(), index.cells().data(), *offset, std::move(module)});
  *link = node.get();
  const auto after =
      std::ranges::find_if(by_offset_, [&](const auto& other) { return other->hot_offset > *offset; });
  Module& added = *(*by_offset_.insert(after, std::move(node)))->module;
  // From here on, another thread may be in its code.
  enter_in_jump_tables(added);
}

void Modules::show_index_of(const Module& module) {
  Node* node = first_;
  while (node->module.get() != &module) node = node->next;
  node->buckets = module.saved_index().buckets();
  node->cells = module.saved_index().cells().data();
}

void Modules::remove(const Module& module) {
  std::atomic<Node*>* link = &first_;
  while (link->load()->module.get() != &module) link = &link->load()->next;
  const Node* gone = link->exchange(link->load()->next);
  jump_tables::forget(layout::kHotCode + gone->hot_offset, gone->module->segment().capacity());
  std::erase_if(by_offset_, [&](const auto& node) { return node.get() == gone; });
}

void Modules::clear() {
  first_ = nullptr;
  by_offset_.clear();
}

void Modules::note_change(GuestRange range) {
  for (const Module* module : within(range)) declined_.push_back(module->guest());
  std::erase_if(declined_, [&](GuestRange declined) { return declined.clipped_to(range) == declined; });
}

}  // namespace skidless::engine
