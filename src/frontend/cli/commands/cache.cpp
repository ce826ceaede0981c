#include <fmt/core.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/units.h"
#include "common/saved_code/directory.h"
#include "frontend/cli/output.h"
#include "frontend/cli/subcommand.h"
#include "frontend/launch/cache_settings.h"

namespace skidless::cli {
namespace {

constexpr int kJsonFormat = 1;

struct Contents {
  uint64_t entries = 0;
  uint64_t bytes = 0;
};

Contents contents_of(const saved_code::Directory& directory) {
  Contents contents;
  for (const saved_code::Listed& entry : directory.list())
    contents = {contents.entries + 1, contents.bytes + entry.bytes};
  return contents;
}

std::string in_mebibytes(uint64_t bytes) {
  return fmt::format("{:.1f} MiB", static_cast<double>(bytes) / kMiB);
}

bool is_missing(const std::string& path) { return access(path.c_str(), F_OK) != 0 && errno == ENOENT; }

class Cache : public Subcommand {
 public:
  Syntax syntax() override {
    return {.name = "cache",
            .summary = "Show or remove the saved translations",
            .options = {{"ACTION", "info|clear", "Show their place and size, or remove them", &action_},
                        {"--json", "", "Report as JSON", &json_}},
            .examples = {{"See how much room they take", "skidless cache info"},
                         {"Remove them all", "skidless cache clear"}}};
  }

  Result<Ending> run() override {
    if (action_ != "info" && action_ != "clear") {
      return Error{.what = "cannot read the command line",
                   .cause = action_ ? fmt::format("there is no action '{}'", *action_) : "it names no action",
                   .remedy = "use `skidless cache info` or `skidless cache clear`"};
    }
    const auto place = launch::CacheSettings::from_environment();
    if (!place) return place.error();
    return action_ == "info" ? info(*place) : clear(*place);
  }

 private:
  Result<Ending> info(const launch::CacheSettings& place) const {
    const auto directory = saved_code::Directory::open(place.path.c_str(), place.max_bytes);
    const Contents contents = directory ? contents_of(*directory) : Contents{};
    std::string why_off;
    if (!directory && !is_missing(place.path)) why_off = directory.error();
    if (place.path.empty()) why_off = "neither XDG_CACHE_HOME nor HOME names a directory";
    if (!place.is_on) why_off = "SKIDLESS_CACHE is off";
    if (json_) {
      return print_json({{"format", kJsonFormat},
                         {"path", place.path},
                         {"enabled", why_off.empty()},
                         {"reason", why_off},
                         {"entries", contents.entries},
                         {"bytes", contents.bytes},
                         {"limit", place.max_bytes}});
    }
    return print_and_end(fmt::format("directory   {}\nin use   {}\nentries  {}\nsize     {} of at most {}\n",
                                     place.path.empty() ? "none" : printable(place.path),
                                     why_off.empty() ? "yes" : "no: " + why_off, contents.entries,
                                     in_mebibytes(contents.bytes), in_mebibytes(place.max_bytes)));
  }

  Result<Ending> clear(const launch::CacheSettings& place) const {
    Contents removed;
    if (!is_missing(place.path)) {
      const auto directory = saved_code::Directory::open(place.path.c_str(), place.max_bytes);
      if (directory) removed = contents_of(*directory);
      if (const long error = directory ? directory->clear() : 0; !directory || error != 0) {
        return Error{.what = fmt::format("cannot clear {}", place.path),
                     .cause = directory ? describe_errno(error) : directory.error(),
                     .remedy = "remove the directory yourself, or point XDG_CACHE_HOME elsewhere"};
      }
    }
    if (json_)
      return print_json({{"format", kJsonFormat}, {"entries", removed.entries}, {"bytes", removed.bytes}});
    return print_and_end(fmt::format("removed {} {}, {}\n", removed.entries,
                                     removed.entries == 1 ? "entry" : "entries",
                                     in_mebibytes(removed.bytes)));
  }

  static Result<Ending> print_json(const nlohmann::ordered_json& json) {
    return print_and_end(json.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
  }

  std::optional<std::string> action_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Subcommand> make_cache() { return std::make_unique<Cache>(); }

}  // namespace skidless::cli
