#pragma once

#include "common/replay_rpc/messages.h"
#include "runtime/tools/replay/player.h"

namespace skidless::inspect {

// What the last few instructions have overwritten. A step back over a line takes many, and taking each
// back is far cheaper than a fork for each.
class UndoLog {
 public:
  // The thread has so many instructions before its next event. Returns how many can be taken back.
  Result<uint64_t> step(replay::Player& player, uint64_t instructions);
  // Puts the registers and the memory back, but not the player. Says whether a watched byte has changed.
  replay_rpc::Hit undo(const std::vector<replay_rpc::Watchpoint>& watchpoints);

 private:
  struct Entry {
    x86::Registers registers;
    x86::VectorState vectors;
    std::vector<std::pair<GuestAddr, std::string>> overwritten;
  };

  void add_entry();

  engine::Cpu* cpu_ = nullptr;
  std::vector<Entry> entries_;
};

}  // namespace skidless::inspect
