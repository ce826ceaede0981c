// Whether a thread is in the scope of a run: see samples::Scope.
//
// It stops at the entry of each of the scope's functions, at each address that one has had to return to, and
// at each load of %rsp. Compilers and unwinders have no other way into such a function or out of one.
#pragma once

#include <map>
#include <set>

#include "common/samples/settings.h"
#include "runtime/engine/instrumentation/debug_checks.h"
#include "runtime/guest/machine.h"
#include "runtime/tools/profile/call_stack.h"

namespace skidless::profile {

// What the threads of an address space share.
class Scoping : NonCopyable {
 public:
  Scoping(const samples::Scope& settings, guest::Machine& machine);

  // The code is new, and has not been translated.
  void add_entries(std::span<const GuestAddr> entries);
  void forget(GuestRange range);
  bool is_entry(GuestAddr pc);
  bool is_return_address(GuestAddr pc);
  void stop_at(GuestAddr pc);

  bool is_instrumented() const { return is_instrumented_; }
  void set_instrumented(bool is_on);

  const samples::Scope scope;

 private:
  guest::Machine& machine_;
  std::atomic<bool> is_instrumented_;
  // The code cache's lock guards these.
  std::set<GuestAddr> entries_;
  std::set<GuestAddr> returns_;
  engine::DebugChecks checks_;
};

class Collection : NonCopyable {
 public:
  // What a forked child inherits. A frame of one of the scope's functions has a callee.
  struct State {
    CallStack calls;
    bool is_toggled = false;
  };

  Collection(Scoping& shared, guest::Thread& thread, State state);

  // The thread is about to run. Returns its deadline.
  InsnCount resume();
  void stopped(const engine::Stop& stop);
  // It is about to enter a signal's handler, which is in none of the interrupted functions.
  void interrupt();
  void toggle() { state_.is_toggled = !state_.is_toggled; }

  bool is_on() const;
  const State& state() const { return state_; }

 private:
  struct OpenCall {
    size_t depth;
    GuestAddr function;
  };

  // Returns whether a call has ended.
  bool follow_stack();
  void open(size_t depth);
  void enter(GuestAddr function, GuestAddr slot);
  bool is_in_region() const;

  Scoping& shared_;
  guest::Thread& thread_;
  State state_;
  uint64_t switches_seen_ = UINT64_MAX;
  std::vector<OpenCall> open_;
  std::map<GuestAddr, size_t> open_by_function_;
  // When it last resumed.
  InsnCount resumed_at_;
  GuestAddr resumed_sp_;
  bool is_at_check_ = false;
  bool is_in_region_ = false;
};

}  // namespace skidless::profile
