#pragma once

#include <functional>

#include "base/mapping.h"
#include "common/run_shm/run_shm.h"
#include "common/samples/messages.h"
#include "common/samples/queues.h"

namespace skidless::samples {

class QueueReader {
 public:
  // Sets the memory up. The run's shared memory has memory_size_for(settings) of it.
  static Result<QueueReader> open(const run_shm::RunShm& shm, int shm_fd, const Settings& settings);

  // Returns when a writer has notified it, or after a short while.
  void wait() const;
  void wake_reader() const;
  // Hands over every whole message that was sent before this call, in the order of their sending.
  void read(const std::function<void(const Message&)>& take);
  // Gives at most kLongestAnswer of them.
  void answer(uint32_t queue, std::span<const GuestAddr> addresses) const;
  void set_paused(bool is_paused) const { header().is_paused = is_paused; }
  // From now on, writers drop what they have to say.
  void close() const;

  // Whether a message was malformed or out of reach.
  bool has_lost_messages() const { return has_lost_messages_; }

 private:
  struct Queue {
    std::byte* memory;
    std::vector<std::byte> unread;
    size_t taken = 0;
  };
  struct Arrived {
    uint64_t number;
    std::span<const std::byte> bytes;
  };

  QueueReader(int shm_fd, uint64_t offset, uint32_t ring_size, Mapping header)
      : shm_fd_(shm_fd), offset_(offset), ring_size_(ring_size), header_(std::move(header)) {}

  SharedHeader& header() const { return *reinterpret_cast<SharedHeader*>(header_.data()); }
  void map_new_queues();
  void empty_ring(Queue& queue) const;
  void find_messages(Queue& queue, uint64_t before);

  int shm_fd_;
  uint64_t offset_;
  uint32_t ring_size_;
  Mapping header_;
  std::vector<Mapping> queue_groups_;
  std::vector<Queue> queues_;
  std::vector<Arrived> arrived_;
  Message message_;
  bool has_lost_messages_ = false;
};

}  // namespace skidless::samples
