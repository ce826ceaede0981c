#include "runtime/engine/guest_memory.h"

#include <atomic>
#include <cstring>

#include "runtime/engine/engine.h"
#include "runtime/engine/scratch.h"
#include "runtime/x86/protection_keys.h"

namespace skidless::engine {
namespace {

WriteObserver* write_observer = nullptr;
// Only then is it known that the CPU has keys.
std::atomic<bool> has_met_protection_key = false;

}  // namespace

bool read_guest(GuestAddr from, void* to, size_t size) {
  return skidless_guarded_copy(to, reinterpret_cast<const void*>(from.raw), size) == 0;
}

bool write_guest(GuestAddr to, const void* from, size_t size) {
  const size_t left = skidless_guarded_copy(reinterpret_cast<void*>(to.raw), from, size);
  if (write_observer != nullptr)
    write_observer->wrote(to, {static_cast<const std::byte*>(from), size - left});
  return left == 0;
}

void observe_guest_writes(WriteObserver* observer) { write_observer = observer; }

size_t read_guest_prefix(GuestAddr from, void* to, size_t size) {
  size_t done = 0;
  while (done < size) {
    const size_t piece = std::min(size - done, kPageSize - (from + done).raw % kPageSize);
    if (!read_guest(from + done, static_cast<char*>(to) + done, piece)) break;
    done += piece;
  }
  return done;
}

size_t read_code_prefix(GuestAddr from, void* to, size_t size) {
  if (!has_met_protection_key) {
    if (const size_t done = read_guest_prefix(from, to, size); !has_met_protection_key) return done;
  }
  const KeysOpenForReading open;
  return read_guest_prefix(from, to, size);
}

std::optional<std::string> read_guest_string(GuestAddr from, size_t limit) {
  std::string text;
  while (text.size() < limit) {
    char piece[256];
    const GuestAddr at = from + text.size();
    const size_t size = std::min({sizeof piece, limit - text.size(), kPageSize - at.raw % kPageSize});
    if (!read_guest(at, piece, size)) return std::nullopt;
    const size_t length = strnlen(piece, size);
    text.append(piece, length);
    if (length < size) break;
  }
  return text;
}

bool fail_guest_access(const siginfo_t& info, ucontext_t& context) {
  if (info.si_signo == SIGSEGV && info.si_code == SEGV_PKUERR) has_met_protection_key = true;
  greg_t& pc = context.uc_mcontext.gregs[REG_RIP];
  for (const auto& [access, resume] : {std::pair<const std::byte*, const std::byte*>{
                                           skidless_guarded_copy_access, skidless_guarded_copy_resume},
                                       {skidless_direct_syscall_access, skidless_direct_syscall_decline}}) {
    if (pc != reinterpret_cast<greg_t>(access)) continue;
    pc = reinterpret_cast<greg_t>(resume);
    return true;
  }
  return false;
}

}  // namespace skidless::engine
