// gdb tests a thread's or a watchpoint's condition itself, and goes on if it fails. Going backwards, each
// such hit would take a search and several forks. So one search keeps many hits, one replay notes what gdb is
// likely to ask at each, and the moves between them then need no process at all.
#pragma once

#include <chrono>
#include <map>
#include <set>

#include "frontend/debug/core/replay_process.h"

namespace skidless::debug {

// A part of the state at one moment.
struct Glimpse {
  replay_rpc::Moment moment;
  std::vector<replay_rpc::Thread> threads;
  uint32_t tid = 0;
  replay_rpc::Registers registers;
  std::map<GuestAddr, std::string> chunks;

  std::optional<std::string> read(GuestAddr address, uint64_t size) const;
};

class Lookback {
 public:
  // How many hits a search backwards should keep. That grows while the same one comes faster than a person
  // types.
  uint32_t hits_wanted(const replay_rpc::StopCriteria& criteria);
  // A move backwards has ended.
  void note_arrival() { arrived_at_ = std::chrono::steady_clock::now(); }
  void note_read(GuestAddr address, uint64_t size);

  // `hits` are all from the first of them up to `end`.
  void keep(std::vector<replay_rpc::Hit> hits, replay_rpc::LogicalTime end);
  // `process` stands at `moment`.
  void take_glimpse(ReplayProcess& process, const replay_rpc::Moment& moment, uint32_t tid);

  // Where a move backwards ends, if that is known and has a glimpse.
  std::optional<replay_rpc::Hit> hit_before(const replay_rpc::StopCriteria& criteria,
                                            const replay_rpc::Moment& from) const;
  const Glimpse* glimpse_at(replay_rpc::LogicalTime time) const;

 private:
  replay_rpc::StopCriteria criteria_;
  uint32_t wanted_ = 0;
  std::chrono::steady_clock::time_point arrived_at_;
  std::set<GuestAddr> chunks_read_;
  std::vector<GuestAddr> chunks_wanted_;
  std::vector<replay_rpc::Hit> hits_;
  replay_rpc::LogicalTime end_ = 0;
  std::map<replay_rpc::LogicalTime, Glimpse> glimpses_;
};

}  // namespace skidless::debug
