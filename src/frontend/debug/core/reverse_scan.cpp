#include "frontend/debug/core/reverse_scan.h"

#include <sched.h>

#include <algorithm>

namespace skidless::debug {
namespace {

// Most scans are over after these, and more processes would only be in their way.
constexpr int kSlicesAlone = 12;
constexpr size_t kMaxWorkers = 4;
// Each stretch begins by translating the code anew, so they grow, to this part of the way so far.
constexpr uint64_t kPartOfTheWay = 12;

size_t workers() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return 1;
  return std::min<size_t>(CPU_COUNT(&allowed), kMaxWorkers);
}

// Each slice has kept its own last ones, and two can have a hit at the time where they meet.
void append_hits(std::vector<replay_rpc::Hit>& hits, std::span<const replay_rpc::Hit> more, size_t most) {
  for (const replay_rpc::Hit& hit : more) {
    if (hits.empty() || hits.back().time != hit.time) hits.push_back(hit);
    if (hit.supersedes(hits.back())) hits.back() = hit;
  }
  hits.erase(hits.begin(), hits.end() - static_cast<ptrdiff_t>(std::min(hits.size(), most)));
}

}  // namespace

ReverseScan::ReverseScan(Restorer restore, replay_rpc::Run run, replay_rpc::LogicalTime origin,
                         const replay_rpc::Moment& from)
    : restore_(std::move(restore)), run_(std::move(run)), origin_(origin), from_(from.time), frontier_(from) {
  run_.scans = true;
}

Result<> ReverseScan::add_stretches() {
  const size_t wanted = slices_++ < kSlicesAlone ? 1 : workers();
  auto busy = static_cast<size_t>(std::ranges::count(stretches_, false, &Stretch::is_over));
  for (; busy < wanted && stretches_.size() < 2 * wanted; busy++) {
    const replay_rpc::LogicalTime end = stretches_.empty() ? frontier_.time : stretches_.back().start.time;
    if (end == origin_ || std::ranges::any_of(stretches_, [](const Stretch& each) { return bool{each.hit}; }))
      break;
    auto restored = restore_(end - std::min(end - origin_, 1 + (from_ - end) / kPartOfTheWay));
    if (!restored) return restored.error();
    stretches_.push_back({std::move(restored->replay_process), restored->moment, end});
  }
  return {};
}

Result<> ReverseScan::play_stretches() {
  for (Stretch& stretch : stretches_) {
    run_.last_time = stretch.end;
    if (!stretch.is_over) stretch.replay_process.send(run_);
  }
  for (Stretch& stretch : stretches_) {
    if (stretch.is_over) continue;
    const auto ran = stretch.replay_process.receive<replay_rpc::Ran>();
    if (!ran) return ran.error();
    if (ran->hit.supersedes(stretch.hit)) stretch.hit = ran->hit;
    stretch.is_over = ran->is_over;
    append_hits(stretch.hits, ran->hits, run_.kept_hits);
  }
  return {};
}

Result<bool> ReverseScan::go_on() {
  if (const auto added = add_stretches(); !added) return added.error();
  if (const auto played = play_stretches(); !played) return played.error();
  for (; !stretches_.empty() && stretches_.front().is_over; stretches_.pop_front()) {
    hit_ = stretches_.front().hit;
    if (hit_) return true;
    frontier_ = stretches_.front().start;
  }
  return frontier_.time == origin_;
}

}  // namespace skidless::debug
