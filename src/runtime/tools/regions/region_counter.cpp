#include "runtime/tools/regions/region_counter.h"

#include <fmt/core.h>

#include "common/run_shm/region_table.h"
#include "runtime/engine/guest_memory.h"

namespace skidless::regions {
namespace {

using guest::Thread;
using run_shm::RegionTable;

// A program that never ends its regions must not use up memory.
constexpr size_t kMaxOpen = 4096;

struct Entered {
  std::optional<RegionTable::Index> region;  // none if this entry is not counted
  counts::Counts at_start;
};

struct OpenRegions final : guest::ToolData {
  std::vector<Entered> stack;
  uint64_t beyond_stack = 0;
  bool is_beginning = false;  // the innermost one's marker has yet to retire
};

std::optional<RegionTable::Index> region_named_at(Thread& thread, GuestAddr address) {
  const auto name = engine::read_guest_string(address, RegionTable::kLongestName + 1);
  if (!name || name->empty() || name->size() > RegionTable::kLongestName) {
    thread.machine.refuse(
        "a region", fmt::format("its name must be a string of 1 to {} bytes", RegionTable::kLongestName));
    return std::nullopt;
  }
  const auto region = thread.machine.shm.regions().find_or_add(*name);
  if (!region)
    thread.machine.refuse("a region", fmt::format("a run can have {} names", RegionTable::kMaxRegions));
  return region;
}

void begin(Thread& thread, OpenRegions& open) {
  if (open.stack.size() == kMaxOpen) {
    open.beyond_stack++;
    return thread.machine.refuse("a region", fmt::format("a thread can be in {} at once", kMaxOpen));
  }
  Entered entered{region_named_at(thread, {thread.cpu.registers[x86::Reg::Rax]})};
  // Recursion is already in the outer entry's counts.
  if (std::ranges::count(open.stack, entered.region, &Entered::region) != 0) entered.region.reset();
  if (entered.region) thread.machine.shm.regions().enter(*entered.region);
  open.is_beginning = true;
  open.stack.push_back(entered);
}

void end(Thread& thread, OpenRegions& open) {
  if (open.beyond_stack != 0) {
    open.beyond_stack--;
  } else if (open.stack.empty()) {
    thread.machine.refuse("the end of a region", "the thread was in none");
  } else {
    if (const auto& [region, at_start] = open.stack.back(); region)
      thread.machine.shm.regions().leave(*region, at_start, thread.cpu.slot().counts());
    open.stack.pop_back();
  }
}

}  // namespace

void RegionCounter::install(guest::Machine& machine) {
  machine.tools.push_back(new RegionCounter(machine.tools.size()));
  machine.space.cache().require({.trap_markers = true});
}

std::vector<uint32_t> RegionCounter::regions_of(const Thread& thread) {
  std::vector<uint32_t> regions;
  for (const auto& data : thread.tool_data) {
    const auto* open = dynamic_cast<const OpenRegions*>(data.get());
    if (open == nullptr) continue;
    for (const Entered& entered : open->stack) {
      if (entered.region) regions.push_back(*entered.region);
    }
  }
  return regions;
}

// A forked child may run into the ends of its parent's regions.
std::unique_ptr<guest::ToolData> RegionCounter::child_planned(Thread& parent,
                                                              const guest::CloneRequest& request) {
  const auto* own = static_cast<const OpenRegions*>(parent.tool_data[index_].get());
  if (own == nullptr || request.stack_top != 0) return nullptr;
  auto child = std::make_unique<OpenRegions>();
  child->stack.resize(own->stack.size());
  return child;
}

void RegionCounter::stopped(Thread& thread, const engine::Stop& stop) {
  if (stop.reason != engine::Stop::Reason::Trap || stop.trap.kind != x86::TrapKind::Marker ||
      stop.trap.operand == x86::kClientRequestMarker)
    return;
  std::unique_ptr<guest::ToolData>& data = thread.tool_data[index_];
  if (!data) data = std::make_unique<OpenRegions>();
  auto& open = static_cast<OpenRegions&>(*data);
  stop.trap.operand == x86::kBeginMarker ? begin(thread, open) : end(thread, open);
}

void RegionCounter::stop_handled(Thread& thread) {
  auto* open = static_cast<OpenRegions*>(thread.tool_data[index_].get());
  if (open != nullptr && std::exchange(open->is_beginning, false))
    open->stack.back().at_start = thread.cpu.slot().counts();
}

}  // namespace skidless::regions
