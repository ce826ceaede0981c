#include "runtime/guest/syscalls/proc_files.h"

#include <fmt/format.h>
#include <sys/uio.h>

#include "base/number.h"
#include "base/text.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/guest/files.h"
#include "runtime/guest/image/loader.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/memory/maps_text.h"
#include "runtime/guest/memory/outside_writes.h"
#include "runtime/guest/overlay/cpu_info.h"
#include "runtime/guest/overlay/resolver.h"
#include "runtime/guest/ptrace/stopped_thread.h"
#include "runtime/guest/syscalls/handlers.h"

namespace skidless::guest {
namespace {

overlay::Text text_at(GuestRange range) {
  return {[range](int /*fd*/) {
    std::string text(range.size(), '\0');
    text.resize(engine::read_guest_prefix(range.start, text.data(), text.size()));
    return text;
  }};
}

overlay::Text own_maps(Thread& thread) {
  return {[&thread](int fd) {
    Machine& machine = thread.machine;
    const std::string text = machine.space.with_own_protections([&] { return read_to_end(thread, fd); });
    return guest_maps(text, machine.image.vdso.start, [&](GuestRange range) {
      // The kernel may have merged one of the runtime's with it.
      const std::vector<Areas::Entry> own = machine.space.areas().within(range);
      return own.empty() ? GuestRange{} : GuestRange{own.front().range.start, own.back().range.end};
    });
  }};
}

overlay::Text maps_of(Thread& thread, int pid) {
  return {[&thread, pid](int fd) {
    GuestAddr vdso;
    const iovec here{&vdso, sizeof vdso};
    const iovec there{&guests_vdso, sizeof vdso};
    sys::call(SYS_process_vm_readv, pid, &here, 1, &there, 1, 0);
    return guest_maps(read_to_end(thread, fd), vdso, [](GuestRange range) {
      return layout::is_runtimes(range.start) || range.start >= layout::kUserEnd ? GuestRange{} : range;
    });
  }};
}

// A tracer reads the signal masks of a stopped tracee there.
overlay::Text status_of(Thread& thread, int tid) {
  return {[&thread, tid](int fd) -> std::optional<std::string> {
    const auto tracee = StoppedThread::reported(tid);
    if (!tracee) return {};
    std::string text = read_to_end(thread, fd);
    const auto edit = [&](std::string_view key, abi::SigSet removed, abi::SigSet added) {
      constexpr size_t kDigits = 16;
      const size_t at = text.find(key);
      if (at == std::string::npos || text.size() < at + key.size() + kDigits) return;
      char* digits = &text[at + key.size()];
      abi::SigSet set;
      std::from_chars(digits, digits + kDigits, set.bits, 16);
      fmt::format_to_n(digits, kDigits, "{:016x}", (set.without(removed) | added).bits);
    };
    edit("\nSigBlk:\t", abi::SigSet::all(), tracee->stop.blocked);
    edit("\nSigIgn:\t", {}, tracee->stop.ignored);
    edit("\nSigCgt:\t", tracee->stop.caught_for_runtime, {});
    return text;
  }};
}

VirtualFile look_up_other_process(Thread& thread, std::string_view entry, int id) {
  if (!thread.machine.is_scheduled_by_kernel) {
    if (entry != "mem") return {};
    return overlay::Watched{[&thread] { note_write_to_other_process(thread); }};
  }
  if (entry == "status" && StoppedThread::reported(id)) return status_of(thread, id);
  if ((entry != "mem" && entry != "maps" && entry != "smaps") || !runs_runtime(thread, id)) return {};
  if (entry == "mem") return overlay::Watched{[id] { announce_writes_to(id, true); }};
  return maps_of(thread, id);
}

overlay::Text own_limits(Thread& thread) {
  return {[&thread](int fd) {
    return edit_limits(read_to_end(thread, fd), [&](int resource, rlimit real) {
      const bool is_kept = Limits::index_of(resource) < Limits::kResources.size();
      return is_kept ? thread.process->limits[resource].value_or(real) : real;
    });
  }};
}

overlay::Text cpu_info(Thread& thread) {
  return {[&thread](int fd) -> std::optional<std::string> {
    const std::string host = fd >= 0 ? read_to_end(thread, fd) : "";
    std::string shown = cpu_info_as_shown(thread, host);
    return shown != host ? std::optional(std::move(shown)) : std::nullopt;
  }};
}

// Every process of the run keeps its program under the same descriptor, unless it has asked for that number.
VirtualFile exe_link(Thread& thread, const SystemPath& path) {
  if (!path.is_own && !runs_runtime(thread, path.pid)) return {};
  return overlay::Moved{fmt::format("fd/{}", thread.own_fds->get(OwnFd::Program))};
}

bool is_entry_of_own_fd(const Thread& thread, std::string_view entry) {
  const auto fd = entry.starts_with("fd/") || entry.starts_with("fdinfo/")
                      ? parse_number<int>(base_name(entry))
                      : std::nullopt;
  return fd && *fd >= 0 && thread.own_fds->contains(*fd);
}

}  // namespace

// After Landlock, a process may be running a copy in memory.
bool runs_runtime(Thread& thread, int pid) {
  const std::string link = fmt::format("/proc/{}/exe", pid);
  std::array<char, 64> name{};
  sys::call(SYS_readlink, link.c_str(), name.data(), name.size() - 1);
  struct stat target {};
  return std::string_view(name.data()).starts_with("/memfd:skidless-runtime ") ||
         (sys::call(SYS_stat, link.c_str(), &target) == 0 &&
          is_same_file(thread, thread.own_fds->get(OwnFd::Runtime), target));
}

VirtualFile look_up_proc_file(Thread& thread, const SystemPath& path) {
  if (path.name == "/proc/cpuinfo") return cpu_info(thread);
  const std::string_view entry = path.task_entry();
  if (entry == "exe") return exe_link(thread, path);
  if (!path.is_own) return look_up_other_process(thread, entry, path.tid != 0 ? path.tid : path.pid);
  if (is_entry_of_own_fd(thread, entry)) return overlay::Hidden{};
  if (entry == "maps" || entry == "smaps") return own_maps(thread);
  if (entry == "limits") return own_limits(thread);
  if (entry == "mem") return overlay::Watched{[&thread] { thread.machine.space.distrust_all_code(); }};
  const Image& image = thread.machine.image;
  if (image.known_to_kernel) return {};
  if (entry == "cmdline") return text_at(image.arguments);
  if (entry == "environ") return text_at(image.environment);
  if (entry != "auxv") return {};
  return overlay::Text{[&image](int /*fd*/) {
    return std::string(reinterpret_cast<const char*>(image.auxv.data()),
                       image.auxv.size() * sizeof(uint64_t));
  }};
}

std::string edit_limits(std::string_view text, const std::function<rlimit(int resource, rlimit)>& edit) {
  constexpr size_t kSoftColumn = 26;
  constexpr size_t kWidth = 21;
  const auto column = [&](rlim_t value) {
    return value == RLIM_INFINITY ? fmt::format("{:{}}", "unlimited", kWidth)
                                  : fmt::format("{:<{}}", value, kWidth);
  };
  std::string result;
  // A heading, and then the resources in order.
  for (int resource = -1; !text.empty(); resource++) {
    std::string line(take_until(text, '\n'));
    if (resource >= 0 && line.size() >= kSoftColumn + 2 * kWidth) {
      const auto value = [&](size_t at) {
        return parse_number<rlim_t>(trimmed(std::string_view(line).substr(at, kWidth)))
            .value_or(RLIM_INFINITY);
      };
      const rlimit limit = edit(resource, {value(kSoftColumn), value(kSoftColumn + kWidth)});
      line.replace(kSoftColumn, 2 * kWidth, column(limit.rlim_cur) + column(limit.rlim_max));
    }
    result.append(line) += '\n';
  }
  return result;
}

bool is_proc_file_name(std::string_view name) {
  constexpr std::string_view kNames[] = {"cpuinfo", "exe",     "maps",    "smaps", "mem",
                                         "limits",  "cmdline", "environ", "auxv",  "status"};
  return std::ranges::find(kNames, name) != std::end(kNames) || parse_number<int>(name);
}

std::optional<std::string> program_behind_exe_link(Thread& thread, int directory, const std::string& path) {
  if (path.empty() || !may_meet_overlay(directory, path, true)) return std::nullopt;
  Resolution found = resolve(thread, directory, path, true);
  return found.is_rewritten ? std::optional(std::move(found.path)) : std::nullopt;
}

std::optional<std::string> own_proc_entry(Thread& thread, int fd) {
  const SystemPath place = resolve(thread, fd, "", false).place;
  return place.is_own ? std::optional(std::string(place.task_entry())) : std::nullopt;
}

}  // namespace skidless::guest
