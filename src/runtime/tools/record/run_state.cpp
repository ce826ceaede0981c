#include "runtime/tools/record/run_state.h"

#include "base/mapping.h"

namespace skidless::record {

static_assert(sizeof(RunState) + 1000 * sizeof(Object) < trace::RecordSession::kMinMemory);

Result<RunState*> RunState::attach(int fd) {
  uint64_t size = 0;
  sys::call(SYS_pread64, fd, &size, sizeof size, offsetof(trace::RecordSession, memory_size));
  auto mapping = Mapping::shared(fd, 0, size);
  if (!mapping) return mapping.error();
  mapping->release();
  return reinterpret_cast<RunState*>(mapping->data());
}

std::span<FileUse> RunState::file_uses() {
  return {reinterpret_cast<FileUse*>(this + 1), (session.memory_size - sizeof *this) / 8 / sizeof(FileUse)};
}

std::span<Object> RunState::objects() {
  const std::span<FileUse> uses = file_uses();
  return {reinterpret_cast<Object*>(uses.data() + uses.size()),
          (session.memory_size - sizeof *this - uses.size_bytes()) / sizeof(Object)};
}

}  // namespace skidless::record
