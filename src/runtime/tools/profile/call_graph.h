// One thread's exact call graph: how often each site has called each function, and what happened until the
// return.
#pragma once

#include <functional>

#include "base/non_copyable.h"
#include "common/samples/settings.h"
#include "runtime/tools/profile/call_stack.h"
#include "runtime/tools/profile/context_tree.h"

namespace skidless::profile {

class CallGraph : NonCopyable {
 public:
  using Send = std::function<void(decltype(samples::Message::body))>;

  // `send` must not wait for the code cache. A forked child is inside its parent's `calls`.
  CallGraph(const samples::Settings& settings, CallStack calls, Send send);

  // The thread's count of each event. Whoever sets it then says where the thread has been meanwhile.
  std::array<uint64_t, counts::kEventCount> now{};
  // Otherwise no call is counted.
  bool is_collecting = true;
  // What it has counted so far belongs to an earlier program.
  void start() { placed_ = now; }
  // It has run up to `pc`, where it is in `function`, if that is not 0, and its stack pointer is `sp`.
  void ran_to(GuestAddr pc, GuestAddr function, GuestAddr sp);

  // It has run through a PLT, on the way to a function.
  void ran_through_stub(GuestAddr sp);

  // What it does there.
  void call(GuestAddr site, GuestAddr sp) { pending_ = {sp - sizeof(GuestAddr), site, true}; }
  void jump(GuestAddr site, bool is_call) { pending_ = {{}, site, is_call}; }
  void leave(GuestAddr sp);
  // `change` moves the thread to another place on its stack, or to another stack.
  template <typename Change>
  void move(Change change) {
    const uint64_t before = calls_.switches();
    change(calls_);
    if (calls_.switches() != before) since_switch_ = SinceSwitch::Nothing;
    follow_stack();
  }

  void set_regions(const std::vector<uint32_t>& regions);
  // Other code may come to lie there.
  void forget(GuestRange range);
  // Takes all counts, with the open calls' so far.
  void flush(const Send& send);
  const CallStack& calls() const { return calls_; }

 private:
  struct Pending {
    GuestAddr slot;  // of a call's return address
    GuestAddr site;
    bool is_call = false;
    GuestAddr stub_sp;
    bool binds_lazily = false;
  };
  struct Function {
    samples::ArcId first_arc;
    uint32_t open_calls = 0;
  };
  struct Arc {
    uint32_t function;
    uint64_t calls = 0;
  };
  // There is one for each of the stack's frames.
  struct OpenCall {
    samples::ArcId arc;
    ContextTree::Id context;
  };
  struct Key {
    GuestAddr site;
    GuestAddr callee;
    uint32_t scope;

    bool operator==(const Key&) const = default;
  };
  struct Hash {
    size_t operator()(const Key& key) const { return key.site.raw * 31 + key.callee.raw + key.scope; }
  };

  samples::ArcId arc_of(GuestAddr site, GuestAddr callee, size_t depth);
  void change_function(GuestAddr function);
  void enter(GuestAddr slot, const Pending& from, GuestAddr callee);
  void open(samples::ArcId id);
  void close_down_to(size_t depth);
  void follow_stack();
  void place();

  size_t events_;
  Send send_;
  CallStack calls_;
  uint64_t switches_seen_ = UINT64_MAX;
  Pending pending_;
  GuestAddr resolver_;  // the dynamic linker's
  enum class SinceSwitch : uint8_t { Nothing, OneReturn, More } since_switch_ = SinceSwitch::More;
  // Each set of regions that the thread has been in has a number.
  using Scopes = std::map<std::vector<uint32_t>, uint32_t>;
  Scopes scopes_{Scopes::value_type{}};
  Scopes::const_iterator scope_ = scopes_.begin();
  // What `now` was when the thread was last placed.
  std::array<uint64_t, counts::kEventCount> placed_{};
  std::vector<OpenCall> open_;
  std::vector<Function> functions_;
  std::unordered_map<uint64_t, uint32_t> function_ids_;
  std::vector<Arc> arcs_;
  std::unordered_map<Key, samples::ArcId, Hash> arc_ids_;
  // For each arc and event. A function's outermost call takes the count off when it opens, and adds it at its
  // end.
  std::vector<uint64_t> inclusive_;
  std::optional<ContextTree> contexts_;
};

}  // namespace skidless::profile
