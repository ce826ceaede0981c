#include <bit>
#include <climits>

#include "common/abi/syscall_outputs.h"
#include "common/abi/syscall_text.h"
#include "common/abi/syscalls.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/guest/files.h"
#include "runtime/tools/hermetic/syscalls/dispatch.h"
#include "runtime/tools/hermetic/token.h"

namespace skidless::hermetic {
namespace {

class Digest final : public abi::SyscallMemory {
 public:
  virtual ~Digest() = default;

  bool read(GuestAddr from, void* to, size_t size) override { return engine::read_guest(from, to, size); }
  bool write(GuestAddr to, const void* from, size_t size) override {
    return engine::write_guest(to, from, size);
  }
  void written(GuestRange range) override {
    std::array<char, kPageSize> piece;
    for (GuestAddr at = range.start; at < range.end; at = at + piece.size()) {
      const size_t size = engine::read_guest_prefix(at, piece.data(), std::min(piece.size(), range.end - at));
      value = std::rotl(value, 1) ^ std::hash<std::string_view>()({piece.data(), size});
    }
  }

  uint64_t value = 0;
};

// The path that the call names, or else the file behind its descriptor.
std::string subject_of(const Caller& caller, const Syscall& call) {
  if (const uint8_t texts = abi::text_arguments(call.number); texts != 0) {
    std::string text = engine::read_guest_string({call.args[std::countr_zero(texts)]}, PATH_MAX).value_or("");
    if (!text.empty()) return text;
  }
  return (abi::descriptor_arguments(call.number) & 1) != 0
             ? guest::path_of(caller.thread, static_cast<int>(call.args[0]))
             : "";
}

}  // namespace

long dispatch_and_note(run_shm::SyscallJournal& journal, const Caller& caller, const Syscall& call) {
  const std::string subject = subject_of(caller, call);
  Digest digest;
  abi::SyscallOutputs outputs;
  sys::Args args = call.args;
  outputs.prepare(call.number, args, digest, false);
  const long result = dispatch(caller, call);
  outputs.finish(result, digest);
  if (!holds_token(caller.run, caller.task) || journal.size == journal.entries.size()) return result;

  run_shm::SyscallJournal::Entry& entry = journal.entries[journal.size++];
  entry = {static_cast<int>(call.number), caller.task.id, caller.task.cpu_time, result, digest.value,
           caller.thread.cpu.slot().name};
  // The end of a path says most.
  subject.copy(entry.subject.data(), entry.subject.size() - 1,
               subject.size() - std::min(subject.size(), entry.subject.size() - 1));
  return result;
}

}  // namespace skidless::hermetic
