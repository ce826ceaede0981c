#include "runtime/tools/record/task_states.h"

#include "base/number.h"
#include "runtime/engine/guest_memory.h"

namespace skidless::record {
namespace {

// The id, a name of up to 15 bytes in parentheses, and the state.
constexpr size_t kMaxStateEnd = 32;

uint64_t task_named(const Context& context, int tid) {
  return uint64_t{context.key.pid_space} << 32 | static_cast<uint32_t>(tid);
}

// Neighbouring ids get different cache lines.
std::atomic<uint64_t>& entry_for(RunState& run, int tid) {
  return run.awaiting_turn[static_cast<size_t>(tid) * 9 % run.awaiting_turn.size()];
}

}  // namespace

AwaitingTurn::AwaitingTurn(RunState& run, const Context& context)
    : entry_(entry_for(run, context.key.tid)), task_(task_named(context, context.key.tid)) {
  entry_.store(task_, std::memory_order_release);
}

AwaitingTurn::~AwaitingTurn() {
  if (entry_.load(std::memory_order_relaxed) == task_) entry_.store(0, std::memory_order_release);
}

void correct_task_state(RunState& run, const Context& reader, GuestRange text) {
  const std::string start =
      engine::read_guest_string(text.start, std::min(text.size(), kMaxStateEnd)).value_or("");
  const int tid = leading_number<int>(start);
  const size_t name_end = start.rfind(')');
  if (name_end != std::string::npos && start.compare(name_end, 3, ") S") == 0 &&
      entry_for(run, tid) == task_named(reader, tid))
    std::ignore = engine::write_guest(text.start + name_end + 2, 'R');
}

}  // namespace skidless::record
