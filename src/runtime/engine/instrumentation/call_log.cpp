#include "runtime/engine/instrumentation/call_log.h"

#include <utility>

#include "base/fatal.h"

namespace skidless::x86 {
namespace {

constexpr uint64_t kSlotSize = 8;

}  // namespace

CallLog::Entry* CallLog::start() {
  if (entries_.size() == 0) {
    auto mapping = Mapping::anonymous((2 * kMostBudget + 1) * sizeof(Entry));
    if (!mapping) exit_with(mapping.error());
    entries_ = std::move(*mapping);
  }
  return reinterpret_cast<Entry*>(entries_.data());
}

// A call is live if the stack pointer has stayed below where it was. Going backward, few entries
// raise the highest value seen, so the loop's one branch is well predicted.
void CallLog::find_live_calls(Entry* end, GuestAddr sp) {
  const Entry* const first = start();
  stretches_.clear();
  live_calls_.clear();
  size_t first_call = 0;
  uint64_t highest = std::max(sp.raw, std::exchange(end->returned_from, 0) + kSlotSize);
  for (Entry* entry = end; entry != first;) {
    entry--;
    const uint64_t returned_to = std::exchange(entry->returned_from, 0) + kSlotSize;
    if (std::max(entry->called_from, returned_to) <= highest) [[likely]]
      continue;
    if (const uint64_t marked = returned_to - kSlotSize; marked >> 32 == kStackLoadMark) {
      entry--;
      stretches_.push_back(
          {first_call, highest, entry->called_from, entry[1].called_from, static_cast<uint32_t>(marked)});
      first_call = live_calls_.size();
      highest = std::max(entry->called_from, std::exchange(entry->returned_from, 0) + kSlotSize);
    } else {
      if (entry->called_from > highest) live_calls_.push_back(entry->called_from - kSlotSize);
      highest = std::max(entry->called_from, returned_to);
    }
  }
  stretches_.push_back({first_call, highest});
}

void CallLog::drain(Entry* end, GuestAddr sp, CallObserver& observer) {
  if (end != start() || end->returned_from != 0) find_live_calls(end, sp);
  for (; !stretches_.empty(); stretches_.pop_back()) {
    const Stretch& stretch = stretches_.back();
    if (stretch.loaded_from != 0)
      observer.stack_loaded({stretch.loaded_from}, {stretch.loaded_to}, stretch.ebp);
    observer.unwound_to({stretch.highest_sp});
    for (; live_calls_.size() > stretch.first_call; live_calls_.pop_back())
      observer.called({live_calls_.back()});
  }
  observer.unwound_to(sp);
}

}  // namespace skidless::x86
