#pragma once

#include <memory>
#include <optional>

#include "common/abi/syscall_outputs.h"
#include "runtime/guest/machine.h"
#include "runtime/sync/host_task.h"
#include "runtime/tools/record/descriptors.h"

namespace skidless::record {

// What the kernel would write to as a thread ends.
struct ExitAddresses {
  GuestAddr clear_tid;
  GuestAddr robust_list;
};

// What the recorder keeps for one thread.
struct Context final : guest::ToolData {
  // The thread as it was when its event began.
  struct OpenEvent {
    std::optional<x86::Registers> registers;  // none for a new thread
    uint32_t vector_generation = 0;
    std::optional<uint8_t> instruction_length;  // if the runtime is to perform one
    trace::Event begun;
  };

  struct Chaotic {
    bool has_low_priority = false;
    InsnCount slice_end;
    bool steps_over_site = false;
    double odds_of_next_hold = 0;
    long last_call = -1;
  };

  void attach(guest::Thread& own) {
    thread = &own;
    key = sync::self_of(own);
  }
  bool is_vfork_child() const { return birth.has(CLONE_VM) && birth.has(CLONE_VFORK); }

  guest::Thread* thread = nullptr;
  sync::Self key;
  bool has_turn = false;
  // From its first turn until it ends in one.
  bool is_alive = false;
  bool logs_stores = false;
  // Its table of descriptors has the stream's file of an earlier epoch.
  bool has_stale_stream = false;

  std::optional<OpenEvent> event;
  InsnCount at_last_event;
  InsnCount after_last_event;
  std::array<char, 16> name{};

  guest::CloneRequest birth;
  uint32_t birth_number = 0;  // as trace::Clone has it
  guest::CloneRequest child;  // the one that it is making
  std::shared_ptr<ExitAddresses> exit_addresses = std::make_shared<ExitAddresses>();
  std::shared_ptr<ExitAddresses> exit_addresses_of_child;

  std::optional<Descriptors> descriptors;  // until its last turn
  abi::SyscallOutputs outputs;
  Chaotic chaos;
};

// The recorder is the first tool.
inline Context* find_context(const guest::Thread& thread) {
  return thread.tool_data.empty() ? nullptr : static_cast<Context*>(thread.tool_data[0].get());
}

}  // namespace skidless::record
