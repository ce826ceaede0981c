#pragma once

#include <functional>

#include "base/mapping.h"
#include "common/run_shm/run_shm.h"
#include "common/samples/messages.h"
#include "common/samples/queues.h"

namespace skidless::samples {

class LaneWriter {
 public:
  // `ledger_fd` is asked whenever it is needed, since the program can make the descriptor move.
  static Result<LaneWriter> open(Exchange& exchange, const counts::Ledger& ledger, counts::SlotIndex slot,
                                 std::function<int()> ledger_fd);

  // Waits for room, so nothing is lost, unless the reader has gone.
  void send(const Message& message);
  // Has the reader look now.
  void ring() const;

 private:
  LaneWriter(Exchange& exchange, Mapping lane, std::function<int()> ledger_fd)
      : exchange_(&exchange), lane_(std::move(lane)), ledger_fd_(std::move(ledger_fd)) {}

  LaneHead& head() const { return *reinterpret_cast<LaneHead*>(lane_.data()); }
  void write(std::span<const std::byte> bytes) const;
  void wait_for_reader(uint32_t read) const;

  Exchange* exchange_;
  Mapping lane_;
  std::function<int()> ledger_fd_;
  std::vector<std::byte> encoded_;
};

}  // namespace skidless::samples
