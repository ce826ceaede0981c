#include "frontend/launch/runtime_program.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "base/fatal.h"
#include "common/run_shm/run_shm.h"
#include "frontend/launch/cache_settings.h"

namespace skidless::launch {
namespace {

constexpr const char* kRuntimeFromPrefix = "libexec/skidless/skidless-runtime";
constexpr const char* kReinstall = "build or install skidless again, and keep its bin and libexec together";

std::vector<const char*> pointers_to(std::span<const std::string> strings) {
  std::vector<const char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(), &std::string::c_str);
  return pointers;
}

}  // namespace

Result<Fd> open_runtime() {
  std::error_code error;
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) {
    return Error{.what = "cannot find the runtime",
                 .cause = fmt::format("/proc/self/exe: {}", error.message()),
                 .remedy = "mount /proc"};
  }
  const std::string path = self.parent_path().parent_path() / kRuntimeFromPrefix;
  Fd runtime(sys::call(SYS_open, path.c_str(), O_RDONLY | O_CLOEXEC));
  if (runtime) return runtime;
  return Error{.what = fmt::format("cannot open the runtime {}", path),
               .cause = describe_errno(runtime.get()),
               .remedy = kReinstall};
}

void find_saved_translations(int shm_fd) {
  const auto shm = run_shm::RunShm::attach(shm_fd);
  // A replay has no effect outside, so it only reads.
  if (const auto place = CacheSettings::from_environment();
      shm && place && shm->settings().code_cache.is_saved)
    shm->saved_translations() =
        place->prepare(shm->settings().tracing.mode == run_shm::Tracing::Mode::Replay);
}

void exec_runtime(int runtime_fd, int shm_fd, std::vector<std::string> words) {
  find_saved_translations(shm_fd);
  words.insert(words.begin(), "skidless-runtime");
  exec_runtime(runtime_fd, shm_fd, words, {});
}

void exec_runtime(int runtime_fd, int shm_fd, std::span<const std::string> arguments,
                  std::span<const std::string> environment) {
  const auto shm = run_shm::RunShm::attach(shm_fd);
  if (!shm) exit_with(shm.error());
  const run_shm::Tracing& tracing = shm->settings().tracing;
  for (const int fd : {runtime_fd, shm_fd, tracing.directory_fd, tracing.state_fd}) fcntl(fd, F_SETFD, 0);
  const long error = sys::call(SYS_execveat, runtime_fd, "", pointers_to(arguments).data(),
                               pointers_to(environment).data(), AT_EMPTY_PATH);
  exit_with({.what = "cannot start the runtime",
             .cause = describe_errno(error),
             .remedy = error == -E2BIG ? "shorten the arguments or the environment" : kReinstall});
}

}  // namespace skidless::launch
