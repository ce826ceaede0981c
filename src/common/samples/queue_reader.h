#pragma once

#include <functional>

#include "base/mapping.h"
#include "common/run_shm/run_shm.h"
#include "common/samples/messages.h"
#include "common/samples/queues.h"

namespace skidless::samples {

class LaneReader {
 public:
  // Sets the memory up. The ledger has memory_size_for(settings) of it.
  static Result<LaneReader> open(const counts::Ledger& ledger, int ledger_fd, const Settings& settings);

  // Returns when a writer has rung, or after a short while.
  void wait() const;
  void ring() const;
  // Hands over every whole message that was sent before this call, in the order of their sending.
  void read(const std::function<void(const Message&)>& take);
  // From now on, writers drop what they have to say.
  void close() const;

  // Whether a message was malformed or out of reach.
  bool has_lost_messages() const { return has_lost_messages_; }

 private:
  struct Lane {
    std::byte* memory;
    std::vector<std::byte> unread;
    size_t taken = 0;
  };
  struct Arrived {
    uint64_t number;
    std::span<const std::byte> bytes;
  };

  LaneReader(int ledger_fd, uint64_t offset, uint32_t ring_size, Mapping exchange)
      : ledger_fd_(ledger_fd), offset_(offset), ring_size_(ring_size), exchange_(std::move(exchange)) {}

  Exchange& exchange() const { return *reinterpret_cast<Exchange*>(exchange_.data()); }
  void map_new_lanes();
  void empty_ring(Lane& lane) const;
  void find_messages(Lane& lane, uint64_t before);

  int ledger_fd_;
  uint64_t offset_;
  uint32_t ring_size_;
  Mapping exchange_;
  std::vector<Mapping> lane_groups_;
  std::vector<Lane> lanes_;
  std::vector<Arrived> arrived_;
  Message message_;
  bool has_lost_messages_ = false;
};

}  // namespace skidless::samples
