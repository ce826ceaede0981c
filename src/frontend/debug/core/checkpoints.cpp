#include "frontend/debug/core/checkpoints.h"

#include <sys/resource.h>

#include <algorithm>

namespace skidless::debug {
namespace {

using namespace std::chrono_literals;
using Kind = Checkpoint::Kind;

constexpr size_t kMaxLasting = 512;
constexpr size_t kMaxPassing = 24;
// These are enough for the steps back from one place.
constexpr size_t kFewPassing = 6;
constexpr Seconds kMinSpacing = 100ms;
constexpr Seconds kMinInterval = 25ms;
constexpr Seconds kMaxInterval = 400ms;
constexpr Seconds kMinWantedInterval = 300us;
// The replay runs this many times as long as a checkpoint costs it, before it takes the next.
constexpr double kRunPerCost = 8;
constexpr double kCreditPerRun = 0.3;
constexpr Seconds kFirstCredit = 100ms;
constexpr Seconds kLeastPerFault = 3us;
// With fewer, the kernel's time says little of one.
constexpr uint64_t kTellingFaults = 500;
// What the process writes before it comes to rest.
constexpr uint64_t kOverhead = 64 * kKiB;

// Each takes a process and a descriptor, and must leave most of both to others.
size_t max_lasting() {
  uint64_t max = kMaxLasting;
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_NPROC}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) == 0) max = std::min<uint64_t>(max, limit.rlim_cur / 2);
  }
  return max;
}

}  // namespace

Checkpoints::Checkpoints(uint64_t budget)
    : budget_(budget),
      max_lasting_(max_lasting()),
      spacing_(kMinSpacing),
      credit_(kFirstCredit),
      per_fault_(kLeastPerFault) {}

Result<> Checkpoints::add(ReplayProcess& replay_process, const replay_rpc::Moment& moment, Seconds clock,
                          Kind kind) {
  const auto started = std::chrono::steady_clock::now();
  replay_rpc::Forked cost;
  auto copy = replay_process.copy(&cost);
  if (!copy) return copy.error();
  // One slow fork says more of the machine's load than of the program.
  const Seconds taken = std::chrono::steady_clock::now() - started;
  fork_time_ = std::min<Seconds>(taken, 2 * fork_time_ + 1ms);
  fault_time_ = per_fault_ * (cost.touched_bytes / kPageSize);
  shared_pages_ = copy->anonymous_memory() / kPageSize;

  const uint64_t own_bytes = cost.copied_bytes + copy->page_tables() + kOverhead;
  const uint64_t max_bytes = own_bytes + shared_pages_ * kPageSize;
  added_ += own_bytes + cost.touched_bytes;
  all_.emplace(moment.time, Checkpoint{std::move(*copy), moment, clock, kind, cost.copied_bytes, 0, max_bytes,
                                       ++uses_, shared_pages_});
  return {};
}

Result<> Checkpoints::add_origin(ReplayProcess& replay_process, const replay_rpc::Moment& moment) {
  return add(replay_process, moment, {}, Kind::Origin);
}

Result<> Checkpoints::add_lasting(ReplayProcess& replay_process, const replay_rpc::Moment& moment,
                                  Seconds clock) {
  if (estimate() > budget_) keep_to_budget();
  while (count(Kind::Lasting) >= max_lasting_ && demote_most_crowded_lasting()) drop_oldest_passing();
  return add(replay_process, moment, clock, Kind::Lasting);
}

Seconds Checkpoints::account_for(const replay_rpc::Ran& ran) {
  const uint64_t copied = std::min(ran.page_faults, shared_pages_);
  shared_pages_ -= copied;
  const Seconds in_kernel = std::chrono::nanoseconds(ran.system_nanoseconds);
  const Seconds taken = in_kernel + std::chrono::nanoseconds(ran.user_nanoseconds);
  if (copied >= kTellingFaults)
    per_fault_ = std::max(kLeastPerFault, (7 * per_fault_ + in_kernel / ran.page_faults) / 8);
  const Seconds copying = std::min(in_kernel, per_fault_ * copied);
  credit_ = std::max<Seconds>(credit_ + kCreditPerRun * (taken - copying) - copying, 0s);
  return taken - copying;
}

// Its cost shows only afterwards, so the credit must cover a program that writes to every page.
bool Checkpoints::can_afford(const ReplayProcess& replay_process) const {
  return credit_ >= fork_time_ + per_fault_ * (replay_process.anonymous_memory() / kPageSize);
}

void Checkpoints::consider(ReplayProcess& replay_process, const replay_rpc::Moment& moment, Seconds clock,
                           bool wants_one) {
  const Seconds interval =
      wants_one ? std::max(kMinWantedInterval, fork_time_)
                : std::clamp(kRunPerCost * (fork_time_ + fault_time_), kMinInterval, kMaxInterval);
  auto earlier = std::prev(all_.upper_bound(moment.time));
  if (is_off() || earlier->first == moment.time || clock - earlier->second.clock < interval) return;
  if (!wants_one && !can_afford(replay_process)) return;
  const auto started = std::chrono::steady_clock::now();
  while (earlier->second.kind == Kind::Passing) --earlier;
  const Kind kind = clock - earlier->second.clock >= spacing_ ? Kind::Lasting : Kind::Passing;
  // The system's limits are then nearer than ours.
  if (!add(replay_process, moment, clock, kind)) max_lasting_ = count(Kind::Lasting) / 2;

  while (count(Kind::Lasting) > max_lasting_) demote_most_crowded_lasting();
  while (count(Kind::Passing) > kMaxPassing) drop_oldest_passing();
  if (estimate() > budget_) keep_to_budget();
  if (!wants_one) credit_ -= std::chrono::steady_clock::now() - started;
}

void Checkpoints::make_room() {
  if (!is_off() && estimate() > budget_ / 16 * 15) keep_to_budget();
}

const Checkpoint& Checkpoints::before(trace::Position position) const {
  return std::find_if(all_.rbegin(), all_.rend(),
                      [&](const auto& entry) { return entry.second.moment.position <= position; })
      ->second;
}

Result<Checkpoints::Restored> Checkpoints::restore(replay_rpc::LogicalTime time) {
  while (true) {
    const auto found = std::prev(all_.upper_bound(time));
    Checkpoint& checkpoint = found->second;
    checkpoint.last_use = ++uses_;
    auto copy = checkpoint.replay_process.copy();
    if (copy) shared_pages_ = checkpoint.pages;
    if (copy) return Restored{std::move(*copy), checkpoint.moment, checkpoint.clock};
    // It has been killed, or there is no room for another process. Ending one helps with both.
    if (checkpoint.kind != Kind::Origin) {
      all_.erase(found);
    } else if (!drop_one()) {
      return copy.error();
    }
    ReplayProcess::wait_for_the_ended();
  }
}

size_t Checkpoints::count(Kind kind) const {
  return std::ranges::count(all_, kind, [](const auto& entry) { return entry.second.kind; });
}

bool Checkpoints::drop_oldest_passing() {
  const auto oldest = std::ranges::min_element(all_, {}, [](const auto& entry) {
    return entry.second.kind == Kind::Passing ? entry.second.last_use : UINT64_MAX;
  });
  if (oldest->second.kind != Kind::Passing) return false;
  measured_ -= oldest->second.bytes;
  all_.erase(oldest);
  return true;
}

// It is the one that leaves the shortest gap. That is often the newest, which the next step back needs, so
// it becomes a passing one.
bool Checkpoints::demote_most_crowded_lasting() {
  std::vector<Checkpoint*> row;
  for (auto& [time, checkpoint] : all_) {
    if (checkpoint.kind != Kind::Passing) row.push_back(&checkpoint);
  }
  Checkpoint* chosen = nullptr;
  Seconds shortest = Seconds::max();
  for (size_t i = 1; i < row.size(); i++) {
    const bool is_last = i + 1 == row.size() || row[i + 1]->kind == Kind::Origin;
    const Seconds gap = (is_last ? row[i]->clock + spacing_ : row[i + 1]->clock) - row[i - 1]->clock;
    if (row[i]->kind != Kind::Lasting || gap >= shortest) continue;
    chosen = row[i];
    shortest = gap;
  }
  if (chosen == nullptr) return false;
  spacing_ = std::max(spacing_, shortest / 2);
  chosen->kind = Kind::Passing;
  return true;
}

bool Checkpoints::drop_one() {
  if (count(Kind::Passing) <= std::min(kFewPassing, count(Kind::Lasting))) demote_most_crowded_lasting();
  return drop_oldest_passing();
}

// The first bound grows with each that comes and goes. The second is loose while many new ones stay.
uint64_t Checkpoints::estimate() const {
  uint64_t unmeasured = 0;
  for (const auto& [time, checkpoint] : all_) unmeasured += checkpoint.unmeasured_bytes;
  return measured_ + std::min(added_, unmeasured);
}

void Checkpoints::measure() {
  ReplayProcess::wait_for_the_ended();
  measured_ = added_ = 0;
  for (auto& [time, checkpoint] : all_) {
    checkpoint.bytes = checkpoint.replay_process.anonymous_share() + checkpoint.replay_process.page_tables() +
                       checkpoint.copied_bytes;
    checkpoint.unmeasured_bytes = 0;
    measured_ += checkpoint.bytes;
  }
}

// Measuring is slow, so this leaves room for many more before the next time. What one that goes has
// shared falls to its neighbours, so it takes a few rounds.
void Checkpoints::keep_to_budget() {
  const uint64_t enough = budget_ / 8 * 7;
  const uint64_t aim = budget_ / 4 * 3;
  for (measure(); measured_ > enough && all_.size() > count(Kind::Origin); measure()) {
    while (measured_ > aim && drop_one()) continue;
  }
}

Checkpoints::Usage Checkpoints::usage() {
  measure();
  return {all_.size(), measured_, budget_};
}

}  // namespace skidless::debug
