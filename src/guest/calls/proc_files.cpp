#include "guest/calls/proc_files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <climits>

#include "guest/files.h"
#include "guest/machine.h"
#include "guest/memory/maps_text.h"
#include "x86/guest_memory.h"

namespace skidless::guest {
namespace {

int folder_of(const Call& call, PathArgument argument) {
  return argument.has_folder ? static_cast<int>(call.args[argument.path - 1]) : AT_FDCWD;
}

long perform_with_path(Thread& thread, Call call, PathArgument argument, const std::string& path) {
  const auto program = program_behind_exe_link(thread, folder_of(call, argument), path);
  if (program) call.args[argument.path] = sys::word(program->c_str());
  return thread.perform(call);
}

std::string text_at(GuestRange range) {
  std::string text(range.size(), '\0');
  text.resize(x86::read_guest_prefix(range.start, text.data(), text.size()));
  return text;
}

bool needs_a_look(const Image& image, std::string_view name) {
  if (name == "maps" || name == "smaps" || name == "mem") return true;
  return !image.known_to_kernel && (name == "cmdline" || name == "environ" || name == "auxv");
}

std::string guest_version_of(Thread& thread, std::string_view name, int fd) {
  Machine& machine = thread.machine;
  const Image& image = machine.image;
  if (name == "cmdline") return text_at(image.arguments);
  if (name == "environ") return text_at(image.environment);
  if (name == "auxv")
    return {reinterpret_cast<const char*>(image.auxv.data()), image.auxv.size() * sizeof(uint64_t)};
  return guest_maps(read_to_end(thread, fd), machine.space.areas(), image.stack, image.vdso);
}

void replace_contents(Thread& thread, int fd, std::string_view name) {
  const ThreadFd copy = memory_file(thread, std::string(name).c_str(), guest_version_of(thread, name, fd));
  if (!copy) {
    thread.call(SYS_lseek, fd, 0, SEEK_SET);
    thread.machine.refuse(fmt::format("the program's own /proc/self/{}", name), describe_errno(copy.get()));
    return;
  }
  thread.call(SYS_dup3, copy.get(), fd,
              (thread.call(SYS_fcntl, fd, F_GETFD) & FD_CLOEXEC) != 0 ? O_CLOEXEC : 0);
}

}  // namespace

std::optional<std::string> program_behind_exe_link(Thread& thread, int folder, const std::string& path) {
  if (base_name(path) != "exe") return std::nullopt;
  struct stat target {};
  if (thread.call(SYS_newfstatat, folder, path.c_str(), &target, 0) < 0 ||
      !is_same_file(thread, thread.own_fds->get(OwnFd::Runtime), target)) {
    return std::nullopt;
  }
  return fmt::format("{}fd/{}", path.substr(0, path.size() - 3), thread.own_fds->get(OwnFd::Program));
}

std::optional<std::string> own_proc_entry(Thread& thread, int fd) {
  const std::string path = path_of(thread, fd);
  constexpr std::string_view kProc = "/proc/";
  if (!path.starts_with(kProc)) return std::nullopt;
  const std::string id = path.substr(kProc.size(), path.find('/', kProc.size()) - kProc.size());
  if (thread.call(SYS_access, fmt::format("/proc/self/task/{}", id).c_str(), F_OK) < 0) return std::nullopt;
  return std::string(base_name(path));
}

long path_call(Thread& thread, const Call& call, PathArgument argument) {
  const auto path = x86::read_guest_string({call.args[argument.path]}, PATH_MAX);
  return path ? perform_with_path(thread, call, argument, *path) : thread.perform(call);
}

long open_call(Thread& thread, const Call& call, PathArgument argument) {
  const auto path = x86::read_guest_string({call.args[argument.path]}, PATH_MAX);
  if (!path) return thread.perform(call);
  const long result = perform_with_path(thread, call, argument, *path);
  const std::string_view name = base_name(*path);
  const auto fd = static_cast<int>(result);
  if (result < 0 || !needs_a_look(thread.machine.image, name) || own_proc_entry(thread, fd) != name)
    return result;

  const long flags = thread.call(SYS_fcntl, fd, F_GETFL);
  if (name == "mem") {
    if ((flags & O_ACCMODE) != O_RDONLY) thread.machine.space.distrust_all_code();
  } else if ((flags & O_PATH) == 0) {
    replace_contents(thread, fd, name);
  }
  return result;
}

}  // namespace skidless::guest
