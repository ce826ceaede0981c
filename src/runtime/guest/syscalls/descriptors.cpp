// The calls that could reach the runtime's own descriptors.
#include <linux/close_range.h>
#include <linux/magic.h>
#include <sys/statfs.h>

#include "base/number.h"
#include "base/read_all.h"
#include "common/abi/syscalls.h"
#include "runtime/engine/direct_syscall.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/guest/files.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/syscalls/arguments.h"
#include "runtime/guest/syscalls/handlers.h"
#include "runtime/guest/syscalls/proc_files.h"

namespace skidless::guest {
namespace {

bool names_own_fd(const Thread& thread, std::string_view name) {
  const auto number = parse_number<int>(name);
  return number && thread.own_fds->contains(*number);
}

bool lists_own_fds(Thread& thread, int directory) {
  struct statfs system {};
  if (thread.syscall(SYS_fstatfs, directory, &system) < 0 || system.f_type != PROC_SUPER_MAGIC) return false;
  const auto name = own_proc_entry(thread, directory);
  return name == "fd" || name == "fdinfo";
}

// Returns the new size.
size_t remove_own_fds(const Thread& thread, const Syscall& call, size_t size) {
  const GuestAddr buffer{call.args[1]};
  std::vector<char> records(size);
  std::vector<char> kept;
  const auto keep_guests = [&](const DirectoryEntry& entry) {
    if (!names_own_fd(thread, entry.name)) kept.insert(kept.end(), entry.record.begin(), entry.record.end());
  };
  const bool is_edited = engine::read_guest(buffer, records.data(), size) &&
                         for_each_directory_record(records, call.number == SYS_getdents, keep_guests) &&
                         engine::write_guest(buffer, kept.data(), kept.size());
  return is_edited ? kept.size() : size;
}

}  // namespace

void hide_own_fds(const Thread& thread, Syscall& call) {
  uint8_t descriptors = abi::descriptor_arguments(call.number);
  for (size_t i = 0; descriptors != 0; i++, descriptors >>= 1) {
    const auto fd = static_cast<int>(call.args[i]);
    if ((descriptors & 1) != 0 && fd >= 0 && thread.own_fds->contains(fd)) call.args[i] = INT32_MAX;
  }
}

long sys_dup_onto(Thread& thread, const Syscall& call) {
  if (const auto target = static_cast<int>(call.args[1]); thread.own_fds->contains(target)) {
    const Lock lock(thread.machine.mutex);
    if (!thread.own_fds->vacate(thread, target)) return -EMFILE;
  }
  return thread.perform(call);
}

long sys_unshare(Thread& thread, const Syscall& call) {
  const LivenessLockGuard guard(thread);
  const long result = thread.perform(call);
  if (result != 0 || !descriptor_change(call).unshares) return result;
  const Lock lock(thread.machine.mutex);
  thread.own_fds = std::make_shared<OwnFds>(*thread.own_fds);
  return 0;
}

long sys_close_range(Thread& thread, Syscall call) {
  uint64_t first = call.args[0] & UINT32_MAX;
  const uint64_t last = call.args[1] & UINT32_MAX;
  if (first > last) return -EINVAL;
  // Here, since the range may hold none of the guest's descriptors.
  if (descriptor_change(call).unshares) {
    const long error = sys_unshare(
        thread, {SYS_close_range, {UINT32_MAX, UINT32_MAX, call.args[2]}, Syscall::Origin::Runtime});
    if (error < 0) return error;
    call.args[2] &= ~CLOSE_RANGE_UNSHARE;
  }
  OwnFds::Numbers own = thread.own_fds->numbers();
  std::ranges::sort(own);
  const auto close_up_to = [&](uint64_t end) {
    return first < end ? thread.syscall(SYS_close_range, first, end - 1, call.args[2]) : 0;
  };
  for (const uint64_t fd : own) {
    if (fd < first || fd > last) continue;
    if (const long error = close_up_to(fd); error < 0) return error;
    first = fd + 1;
  }
  return close_up_to(last + 1);
}

bool give_way_to_guest(Thread& thread) {
  OwnFds& own = *thread.own_fds;
  const Lock lock(thread.machine.mutex);
  const size_t before = own.count_within_limit();
  if (before == 0) return false;
  own.move_beyond_limit(thread);
  if (own.count_within_limit() < before) return true;
  thread.machine.refuse("the last few descriptors",
                        "skidless holds them, since the hard limit on open files leaves no others");
  return false;
}

long sys_ioctl(Thread& thread, const Syscall& call) {
  const long result = thread.perform(call);
  if (result == -ENOTTY && static_cast<uint32_t>(call.args[1]) == DIRECT_DECLINED_IOCTL &&
      path_of(thread, static_cast<int>(call.args[0])).starts_with("/memfd:maps")) {
    thread.machine.refuse("PROCMAP_QUERY",
                          "the program's own /proc/PID/maps is a copy without skidless's mappings");
  }
  return result;
}

long sys_getdents(Thread& thread, const Syscall& call) {
  long size = thread.perform(call);
  if (size <= 0 || !lists_own_fds(thread, static_cast<int>(call.args[0]))) return size;
  // An empty answer would mean the end of the directory.
  while (size > 0) {
    if (const size_t kept = remove_own_fds(thread, call, size); kept != 0) return static_cast<long>(kept);
    size = thread.syscall(call.number, call.args[0], call.args[1], call.args[2]);
  }
  return size;
}

}  // namespace skidless::guest
