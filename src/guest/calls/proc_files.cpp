#include "guest/calls/proc_files.h"

#include <fmt/core.h>

#include "base/number.h"
#include "guest/files.h"
#include "guest/machine.h"
#include "guest/memory/maps_text.h"
#include "guest/overlay/cpu_info.h"
#include "guest/overlay/resolver.h"
#include "x86/guest_memory.h"

namespace skidless::guest {
namespace {

overlay::Text text_at(GuestRange range) {
  return {[range](int /*fd*/) {
    std::string text(range.size(), '\0');
    text.resize(x86::read_guest_prefix(range.start, text.data(), text.size()));
    return text;
  }};
}

overlay::Text own_maps(Thread& thread) {
  return {[&thread](int fd) {
    Machine& machine = thread.machine;
    return guest_maps(read_to_end(thread, fd), machine.space.areas(), machine.image.stack,
                      machine.image.vdso);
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
  struct stat target {};
  const bool is_translated =
      path.is_own || (sys::call(SYS_stat, fmt::format("/proc/{}/exe", path.pid).c_str(), &target) == 0 &&
                      is_same_file(thread, thread.own_fds->get(OwnFd::Runtime), target));
  if (!is_translated) return {};
  return overlay::Moved{fmt::format("fd/{}", thread.own_fds->get(OwnFd::Program))};
}

bool names_own_fd(const Thread& thread, std::string_view entry) {
  const auto fd = entry.starts_with("fd/") || entry.starts_with("fdinfo/")
                      ? parse_number<int>(base_name(entry))
                      : std::nullopt;
  return fd && *fd >= 0 && thread.own_fds->contains(*fd);
}

}  // namespace

VirtualFile look_up_proc_file(Thread& thread, const SystemPath& path) {
  if (path.name == "/proc/cpuinfo") return cpu_info(thread);
  const std::string_view entry = path.task_entry();
  if (entry == "exe") return exe_link(thread, path);
  if (!path.is_own) return {};
  if (names_own_fd(thread, entry)) return overlay::Hidden{};
  if (entry == "maps" || entry == "smaps") return own_maps(thread);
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

bool is_proc_file_name(std::string_view name) {
  constexpr std::string_view kNames[] = {"cpuinfo", "exe",     "maps",    "smaps",
                                         "mem",     "cmdline", "environ", "auxv"};
  return std::ranges::find(kNames, name) != std::end(kNames) || parse_number<int>(name);
}

std::optional<std::string> program_behind_exe_link(Thread& thread, int folder, const std::string& path) {
  if (path.empty() || !may_meet_overlay(folder, path, true)) return std::nullopt;
  Resolution found = resolve(thread, folder, path, true);
  return found.is_rewritten ? std::optional(std::move(found.path)) : std::nullopt;
}

std::optional<std::string> own_proc_entry(Thread& thread, int fd) {
  const SystemPath place = resolve(thread, fd, "", false).place;
  return place.is_own ? std::optional(std::string(place.task_entry())) : std::nullopt;
}

}  // namespace skidless::guest
