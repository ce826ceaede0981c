#include <tuple>

#include "runtime/guest/ptrace/tracee_state.h"
#include "runtime/guest/signals/state.h"

namespace skidless::guest {

void NoticeQueue::add(const Item& item) {
  const int signal = item.info.si_signo;
  if (item.kind == Notice::Kind::Signal && !item.is_forced && signal < __SIGRTMIN && has_signal(signal))
    return;
  for (size_t index = 0; index < kCapacity; index++) {
    if (uint64_t free = 0; !ages_[index].compare_exchange_strong(free, kClaimed)) continue;
    items_[index] = item;
    ages_[index] = ++added_;
    return;
  }
}

size_t NoticeQueue::next(abi::SigSet blocked) const {
  const auto rank = [&](size_t index) {
    return std::tuple(items_[index].kind == Notice::Kind::Signal, !items_[index].is_forced,
                      ages_[index].load());
  };
  size_t best = kCapacity;
  for (size_t index = 0; index < kCapacity; index++) {
    if (!is_full(index)) continue;
    const int signal = items_[index].info.si_signo;
    if (items_[index].kind == Notice::Kind::Signal && kFaultSignals.has(signal) && blocked.has(signal))
      continue;
    if (best == kCapacity || rank(index) < rank(best)) best = index;
  }
  return best;
}

std::optional<NoticeQueue::Item> NoticeQueue::take_at(size_t index) {
  if (index == kCapacity) return {};
  const Item item = items_[index];
  ages_[index] = 0;
  return item;
}

bool NoticeQueue::has_signal(int signal) const {
  for (size_t index = 0; index < kCapacity; index++) {
    if (is_full(index) && items_[index].kind == Notice::Kind::Signal && items_[index].info.si_signo == signal)
      return true;
  }
  return false;
}

void NoticeQueue::drop_interrupts() {
  for (size_t index = 0; index < kCapacity; index++) {
    if (is_full(index) && items_[index].kind == Notice::Kind::EventStop &&
        items_[index].info.si_signo == SIGTRAP)
      ages_[index] = 0;
  }
}

void NoticeQueue::clear() {
  for (std::atomic<uint64_t>& age : ages_) age = 0;
}

}  // namespace skidless::guest
