#include "runtime/tools/profile/call_graph.h"

#include <algorithm>
#include <utility>

namespace skidless::profile {
namespace {

// For a function that nothing on its stack has called.
constexpr GuestAddr kNoSlot{INT64_MAX};

}  // namespace

CallGraph::CallGraph(const samples::Settings& settings, CallStack calls, Send send)
    : events_(settings.event_count), send_(std::move(send)), calls_(std::move(calls)) {
  if (settings.keeps_contexts) contexts_.emplace(events_);
}

// The front end hears of it at once, while it knows what code lies there. The caller has `depth` frames.
samples::ArcId CallGraph::arc_of(GuestAddr site, GuestAddr callee, size_t depth) {
  const auto [arc, is_new] =
      arc_ids_.try_emplace({site, callee, scope_->second}, static_cast<samples::ArcId>(arcs_.size()));
  if (!is_new) return arc->second;
  const auto [function, is_first] =
      function_ids_.try_emplace(callee.raw, static_cast<uint32_t>(functions_.size()));
  if (is_first) functions_.push_back({arc->second});
  arcs_.push_back({function->second});
  inclusive_.resize(inclusive_.size() + events_);
  const GuestAddr caller = depth != 0 ? calls_.frames()[depth - 1].callee : site;
  send_(samples::ArcFound{arc->second, site, caller, callee, scope_->first});
  return arc->second;
}

void CallGraph::open(samples::ArcId id) {
  Function& function = functions_[arcs_[id].function];
  const bool is_recursive = function.open_calls++ != 0;
  for (size_t event = 0; event < events_ && !is_recursive; event++)
    inclusive_[id * events_ + event] -= placed_[event];
  const ContextTree::Id parent = open_.empty() ? 0 : open_.back().context;
  open_.push_back({id, contexts_ ? contexts_->child(parent, function.first_arc, is_recursive) : 0});
}

void CallGraph::close_down_to(size_t depth) {
  for (; open_.size() > depth; open_.pop_back()) {
    const samples::ArcId id = open_.back().arc;
    if (--functions_[arcs_[id].function].open_calls != 0) continue;
    for (size_t event = 0; event < events_; event++) inclusive_[id * events_ + event] += placed_[event];
  }
}

// A call counts nothing while its stack is suspended.
void CallGraph::follow_stack() {
  if (switches_seen_ == calls_.switches()) return close_down_to(calls_.frames().size());
  switches_seen_ = calls_.switches();
  close_down_to(0);
  for (const CallStack::Frame& frame : calls_.frames()) open(arc_of(frame.site, frame.callee, open_.size()));
}

void CallGraph::enter(GuestAddr slot, const Pending& from, GuestAddr callee) {
  if (from.binds_lazily) resolver_ = callee;
  const samples::ArcId arc = arc_of(from.site, callee, calls_.frames().size());
  arcs_[arc].calls += from.site.raw != 0 && is_collecting ? 1 : 0;
  calls_.push({.slot = slot, .site = from.site, .callee = callee});
  open(arc);
}

// A function that is jumped to shares the frame of the one that jumped. A jump back ends it.
void CallGraph::change_function(GuestAddr function) {
  const std::span<const CallStack::Frame> frames = calls_.frames();
  const GuestAddr slot = frames.back().slot;
  // The caller has meant this function, and not the dynamic linker.
  if (frames.back().callee == resolver_ && pending_.is_call) {
    pending_.site = frames.back().site;
    calls_.keep(frames.size() - 1);
    close_down_to(frames.size() - 1);
    return enter(slot, pending_, function);
  }
  for (size_t depth = frames.size(); depth > 0 && frames[depth - 1].slot == slot; depth--) {
    if (frames[depth - 1].callee != function) continue;
    // What nothing has called is the rest of a longjmp, or of an unwinder.
    if (pending_.is_call && is_collecting && frames.back().site.raw != 0)
      arcs_[arc_of(pending_.site, function, frames.size())].calls++;
    calls_.keep(depth);
    return close_down_to(depth);
  }
  enter(slot, pending_, function);
}

void CallGraph::ran_to(GuestAddr pc, GuestAddr function, GuestAddr sp) {
  const GuestAddr callee = function.raw != 0 ? function : pc;
  if (pending_.slot.raw != 0) {
    follow_stack();
    enter(pending_.slot, pending_, callee);
    pending_ = {};
  }
  calls_.unwound_to(sp);
  if (since_switch_ == SinceSwitch::OneReturn) {
    since_switch_ = SinceSwitch::More;
    // It has not gone back to a caller, so this is a new coroutine on an old one's stack.
    if (function.raw != 0 && std::ranges::count(calls_.frames(), function, &CallStack::Frame::callee) == 0)
      calls_.keep(0);
  }
  follow_stack();
  if (open_.empty()) {
    enter(kNoSlot, {}, callee);
  } else if (function.raw != 0 && function != calls_.frames().back().callee) {
    change_function(function);
  }
  pending_ = {};
  place();
}

// On the way to the dynamic linker, a PLT pushes two words.
void CallGraph::ran_through_stub(GuestAddr sp) {
  pending_.binds_lazily = std::exchange(pending_.stub_sp, sp) == sp + 2 * sizeof(GuestAddr);
  follow_stack();
  if (!open_.empty()) place();
}

void CallGraph::place() {
  uint64_t* own = contexts_ ? contexts_->counts_of(open_.back().context) : nullptr;
  for (size_t event = 0; event < events_; event++) {
    if (own != nullptr) own[event] += now[event] - placed_[event];
    placed_[event] = now[event];
  }
}

void CallGraph::leave(GuestAddr sp) {
  if (since_switch_ == SinceSwitch::Nothing) since_switch_ = SinceSwitch::OneReturn;
  if (calls_.frames().back().slot == kNoSlot) calls_.keep(0);
  calls_.unwound_to(sp + sizeof(GuestAddr));
  follow_stack();
}

void CallGraph::set_regions(const std::vector<uint32_t>& regions) {
  scope_ = scopes_.try_emplace(regions, static_cast<uint32_t>(scopes_.size())).first;
  close_down_to(0);
  switches_seen_ = UINT64_MAX;
}

void CallGraph::forget(GuestRange range) {
  std::erase_if(function_ids_, [&](const auto& entry) { return range.contains(GuestAddr{entry.first}); });
  std::erase_if(arc_ids_, [&](const auto& entry) {
    return range.contains(entry.first.site) || range.contains(entry.first.callee);
  });
}

void CallGraph::flush(const Send& send) {
  close_down_to(0);
  switches_seen_ = UINT64_MAX;
  samples::ArcsCounted piece;
  for (samples::ArcId id = 0; id < arcs_.size(); id++) {
    piece.calls.push_back(std::exchange(arcs_[id].calls, 0));
    for (uint64_t& count : std::span(inclusive_).subspan(id * events_, events_))
      piece.counts.push_back(std::exchange(count, 0));
    if (piece.calls.size() == samples::kMaxRowsInMessage || id + 1 == arcs_.size())
      send(std::exchange(piece, {.first = id + 1}));
  }
  if (!contexts_) return;
  for (samples::ContextsCounted& contexts : contexts_->take()) send(std::move(contexts));
}

}  // namespace skidless::profile
