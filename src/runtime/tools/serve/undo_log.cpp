#include "runtime/tools/serve/undo_log.h"

#include <atomic>
#include <cstring>

#include "base/fatal.h"
#include "runtime/tools/serve/shared_memory.h"

namespace skidless::serve::undo_log {
namespace {

// Follows the bytes that it describes, so that the log can be read from its end.
struct Trailer {
  void* at;
  size_t size;
};

struct LogHead {
  uint64_t transaction;
  uint64_t used;
};

LogHead& log_head() { return *reinterpret_cast<LogHead*>(undo_memory().data()); }
std::span<std::byte> entries() { return undo_memory().subspan(sizeof(LogHead)); }

size_t entry_size(size_t size) { return align_up(size, alignof(Trailer)) + sizeof(Trailer); }

// The one store that makes an entry count, or cease to. x86 keeps stores in order, so only the compiler
// must be kept from moving others across it.
void set_used(uint64_t used) {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  std::atomic_ref(log_head().used).store(used, std::memory_order_release);
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

}  // namespace

void save(const void* at, size_t size) {
  const uint64_t end = log_head().used + entry_size(size);
  if (end > entries().size()) exit_without_allocating("one change to the run's events is too large to log");
  std::memcpy(&entries()[log_head().used], at, size);
  const Trailer trailer{const_cast<void*>(at), size};
  std::memcpy(&entries()[end - sizeof trailer], &trailer, sizeof trailer);
  set_used(end);
}

uint64_t transaction() { return log_head().transaction; }

// If this thread is killed too, the next one goes on where it stopped.
void begin() {
  while (const uint64_t end = log_head().used) {
    Trailer trailer{};
    std::memcpy(&trailer, &entries()[end - sizeof trailer], sizeof trailer);
    const uint64_t start = end - entry_size(trailer.size);
    std::memcpy(trailer.at, &entries()[start], trailer.size);
    set_used(start);
  }
  log_head().transaction++;
}

void commit() { set_used(0); }

}  // namespace skidless::serve::undo_log
