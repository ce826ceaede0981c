#pragma once

#include <functional>

#include "base/mapping.h"
#include "common/run_shm/run_shm.h"
#include "common/samples/messages.h"
#include "common/samples/queues.h"

namespace skidless::samples {

class QueueWriter {
 public:
  // `shm_fd` is asked whenever it is needed, since the program can make the descriptor move.
  static Result<QueueWriter> open(SharedHeader& header, const run_shm::RunShm& shm, run_shm::SlotIndex slot,
                                  std::function<int()> shm_fd);

  // Waits for room, so nothing is lost, unless the reader has gone.
  void send(const Message& message);
  // Sends it, and waits for QueueReader::answer. That is empty if the reader has gone.
  std::span<const GuestAddr> ask(const Message& question);
  // Has the reader look now.
  void wake_reader() const;

 private:
  QueueWriter(SharedHeader& header, Mapping queue, std::function<int()> shm_fd)
      : header_(&header), queue_(std::move(queue)), shm_fd_(std::move(shm_fd)) {}

  QueueHead& head() const { return *reinterpret_cast<QueueHead*>(queue_.data()); }
  void write(std::span<const std::byte> bytes) const;
  void wait_for_reader(const std::atomic<uint32_t>& word, uint32_t seen) const;

  SharedHeader* header_;
  Mapping queue_;
  std::function<int()> shm_fd_;
  std::vector<std::byte> encoded_;
};

}  // namespace skidless::samples
