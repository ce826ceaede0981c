#include "runtime/tools/hermetic/run_state.h"

#include "base/fatal.h"
#include "runtime/engine/guest_memory.h"

namespace skidless::hermetic {

Task* RunState::task(int id) {
  for (Task& each : tasks()) {
    if (each.is_live() && each.id == id) return &each;
  }
  return nullptr;
}

bool RunState::has_room_for_task() {
  return task_count < kMaxTasks ||
         std::ranges::find(tasks(), Task::State::Free, &Task::state) != tasks().end();
}

Task& RunState::add_task() {
  const auto free = std::ranges::find(tasks(), Task::State::Free, &Task::state);
  const size_t index = free - tasks().begin();
  if (index == kMaxTasks) internal_error("a hermetic run has no room for a thread that it has allowed");
  if (index == task_count) task_count++;
  Task* added = new (&task_slots[index]) Task{};
  added->id = ids.take([&](int id) {
    return std::ranges::any_of(tasks(), [&](const Task& other) {
      return other.is_live() && (other.id == id || other.process == id);
    });
  });
  ids.entry(added->id).started = now;
  added->state = Task::State::Ready;
  added->ticket = ++last_ticket;
  return *added;
}

Nanos RunState::read(Clock clock) {
  switch (clock.kind) {
    case Clock::Kind::Monotonic: return kUptimeAtStart + now;
    case Clock::Kind::Calendar: return kDateAtStart + now;
    case Clock::Kind::Process: return ids.entry(clock.owner).cpu_time;
    case Clock::Kind::Thread: break;
  }
  const Task* owner = task(clock.owner);
  return owner != nullptr ? owner->cpu_time : 0;
}

// SplitMix64.
uint64_t RunState::next_random() {
  uint64_t bits = random_state += 0x9e37'79b9'7f4a'7c15;
  bits = (bits ^ bits >> 30) * 0xbf58'476d'1ce4'e5b9;
  bits = (bits ^ bits >> 27) * 0x94d0'49bb'1331'11eb;
  return bits ^ bits >> 31;
}

size_t RunState::fill_with_random(GuestAddr to, size_t size) {
  std::array<uint64_t, kPageSize / sizeof(uint64_t)> words;
  size_t done = 0;
  while (done < size) {
    const size_t length = std::min(size - done, kPageSize - (to + done).raw % kPageSize);
    for (size_t i = 0; i * sizeof(uint64_t) < length; i++) words[i] = next_random();
    if (!engine::write_guest(to + done, words.data(), length)) break;
    done += length;
  }
  return done;
}

}  // namespace skidless::hermetic
