#include "frontend/cli/options/code_cache_option.h"

#include <fmt/core.h>

#include "base/number.h"
#include "base/units.h"
#include "frontend/launch/cache_settings.h"

namespace skidless::cli {
namespace {

constexpr uint64_t kSmallest = 128 * kKiB;
constexpr uint64_t kLargest = 192 * kMiB;

std::string allowed_range() { return fmt::format("{}K to {}M", kSmallest / kKiB, kLargest / kMiB); }

}  // namespace

Option CodeCacheOption::size_option() {
  return {"--code-cache", "SIZE", fmt::format("Room for each process's translated code, {}", allowed_range()),
          &size_};
}

Option CodeCacheOption::saving_option() {
  return {"--no-cache", "", "Neither load nor save translations", &unsaved_};
}

Result<run_shm::CodeCacheSettings> CodeCacheOption::settings() const {
  if (const auto place = launch::CacheSettings::from_environment(); !place) return place.error();
  if (!size_) return run_shm::CodeCacheSettings{.is_saved = !unsaved_};
  const auto bytes = parse_size(*size_);
  if (bytes && *bytes >= kSmallest && *bytes <= kLargest)
    return run_shm::CodeCacheSettings{align_up(*bytes, kPageSize), !unsaved_};
  return Error{.what = fmt::format("cannot use a code cache of '{}'", *size_),
               .cause = bytes ? "that is out of range" : kSizeForm,
               .remedy = fmt::format("give a size from {}", allowed_range())};
}

}  // namespace skidless::cli
