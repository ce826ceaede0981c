#include "runtime/guest/memory/areas.h"

#include <sys/mman.h>

#include <csignal>

#include "runtime/engine/cache/layout.h"
#include "runtime/engine/guest_memory.h"

namespace skidless::guest {
namespace {

constexpr uint64_t kPagePresent = 1;
constexpr uint64_t kUserFetch = 0x14;

bool is_code(const Area& area) { return (area.protection & PROT_EXEC) != 0; }
bool may_change(const Area& area) {
  return area.origin == Origin::Aliased || (area.protection & PROT_WRITE) != 0;
}

}  // namespace

bool can_be_relied_on(const Area& area) { return is_code(area) || area.protection == PROT_READ; }

Areas::Areas() {
  for (const GuestRange range : layout::kRuntimeRanges) taken_.set(range, {});
}

engine::CodeSource::Fetched Areas::fetch(GuestAddr pc, std::span<uint8_t> buffer) {
  const Lock lock(mutex_);
  Fetched fetched{.may_change = all_code_may_change_};
  size_t executable = 0;
  if (const auto* run = write_protected_.find(pc);
      run != nullptr && run->range.end - pc >= x86::kLongestInstruction) {
    buffer = buffer.first(std::min(buffer.size(), run->range.end - pc));
    executable = buffer.size();
  }
  while (executable < buffer.size()) {
    const Entry* entry = areas_.find(pc + executable);
    if (entry == nullptr || !is_code(entry->value)) break;
    fetched.may_change |= may_change(entry->value);
    executable = std::min(buffer.size(), entry->range.end - pc);
  }
  fetched.size = engine::read_code_prefix(pc, buffer.data(), executable);
  if (fetched.size < buffer.size()) fetched.beyond = fetch_fault(pc + fetched.size);
  return fetched;
}

std::optional<Areas::Entry> Areas::find_fixed_code(GuestAddr pc) {
  const auto entry = find(pc);
  return entry && !all_code_may_change_ && is_code(entry->value) && !may_change(entry->value) ? entry
                                                                                              : std::nullopt;
}

GuestRange Areas::fixed_code_at(GuestAddr pc) {
  if (const auto entry = find_fixed_code(pc)) return entry->range;
  const Lock lock(mutex_);
  const auto* run = write_protected_.find(pc);
  return run != nullptr && !all_code_may_change_ ? run->range : GuestRange{};
}

void Areas::set_write_protected(GuestRange range, bool is_on) {
  const Lock lock(mutex_);
  is_on ? write_protected_.set(range, {}) : write_protected_.erase(range);
}

std::vector<GuestRange> Areas::write_protected(GuestRange range) {
  const Lock lock(mutex_);
  std::vector<GuestRange> runs;
  for (const auto& run : write_protected_.within(range)) runs.push_back(run.range);
  return runs;
}

GuestRange Areas::module_at(GuestAddr pc) {
  const auto entry = find_fixed_code(pc);
  return entry && entry->value.origin == Origin::Module ? entry->range : GuestRange{};
}

std::optional<GuestAddr> Areas::constant_at(GuestAddr address) {
  const auto entry = address.raw % sizeof address == 0 ? find(address) : std::nullopt;
  if (!entry || all_code_may_change_ || entry->value.protection != PROT_READ || may_change(entry->value))
    return std::nullopt;
  return engine::read_guest<GuestAddr>(address);
}

x86::Fault Areas::fetch_fault(GuestAddr address) const {
  if (const int64_t high = static_cast<int64_t>(address.raw) >> 47; high != 0 && high != -1) {
    return x86::kGeneralProtectionFault;
  }
  x86::Fault fault{SIGSEGV, SEGV_MAPERR, address, x86::exception::kPageFault, kUserFetch};
  const Entry* entry = areas_.find(address);
  if (entry == nullptr) return fault;
  if (is_code(entry->value)) {  // past the end of its file
    fault.signal = SIGBUS;
    fault.code = BUS_ADRERR;
    return fault;
  }
  fault.code = SEGV_ACCERR;
  if (entry->value.protection != PROT_NONE) fault.error_code |= kPagePresent;
  return fault;
}

std::optional<Areas::Entry> Areas::find(GuestAddr address) {
  const Lock lock(mutex_);
  const Entry* entry = areas_.find(address);
  return entry != nullptr ? std::optional(*entry) : std::nullopt;
}

std::vector<Areas::Entry> Areas::within(GuestRange range) {
  const Lock lock(mutex_);
  return areas_.within(range);
}

bool Areas::changes_trusted(GuestRange range, std::optional<Area> area) const {
  return std::ranges::any_of(areas_.within(range), [&](const Entry& entry) {
    return can_be_relied_on(entry.value) && entry.value != area;
  });
}

bool Areas::set(GuestRange range, Area area) {
  const Lock lock(mutex_);
  const bool replaces = changes_trusted(range, area);
  areas_.set(range, area);
  taken_.set(range, {});
  return replaces;
}

bool Areas::erase(GuestRange range) {
  const Lock lock(mutex_);
  const bool replaces = changes_trusted(range, std::nullopt);
  areas_.erase(range);
  taken_.erase(range);
  return replaces;
}

bool Areas::is_free(GuestRange range) {
  const Lock lock(mutex_);
  return taken_.within(range).empty();
}

GuestAddr Areas::place(uint64_t size, uint64_t alignment, bool near) {
  const GuestAddr address = near ? place_within(engine::layout::kNear, size, alignment) : GuestAddr{};
  return address.raw != 0 ? address : place_within({layout::kData.start, data_end_}, size, alignment);
}

GuestAddr Areas::place_within(GuestRange window, uint64_t size, uint64_t alignment) {
  const Lock lock(mutex_);
  return taken_.highest_gap(window, size, alignment);
}

}  // namespace skidless::guest
