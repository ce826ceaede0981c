#include "frontend/listing/extraction.h"

#include <fmt/core.h>

#include <filesystem>
#include <set>

#include "common/trace/file_store.h"
#include "frontend/listing/entries.h"

namespace skidless::listing {

Result<std::string> extract_files(const trace::Directory& directory, const std::string& into) {
  namespace fs = std::filesystem;
  std::error_code error;
  const auto failure = [&](std::string cause) {
    return Error{.what = fmt::format("cannot extract the files to '{}'", into),
                 .cause = std::move(cause),
                 .remedy = "name a new or empty directory with -o"};
  };
  if (fs::create_directories(into, error); error) return failure(error.message());
  if (!fs::is_empty(into, error)) return failure("it is not empty");
  fs::permissions(into, fs::perms::owner_all, error);

  std::set<std::pair<std::string, trace::FileHash>> done;
  std::string text;
  const auto copy_files = [&](const Entry& entry) -> Result<> {
    for (const MappedFile& mapped : entry.files) {
      // From the root, no ".." leads outside.
      const fs::path path = fs::path("/" + mapped.path.substr(0, mapped.path.find('\0'))).lexically_normal();
      if (!path.has_filename() || !done.emplace(path, mapped.hash).second) continue;
      fs::path copy = into / path.relative_path();
      // The run has changed it.
      if (fs::exists(copy, error)) copy += "." + mapped.hash.hex();
      const auto stored = trace::open_stored_file(directory.data(), mapped.hash);
      if (!stored) return stored.error();
      fs::create_directories(copy.parent_path(), error);
      if (!error) fs::copy_file(fmt::format("/proc/self/fd/{}", stored->get()), copy, error);
      if (!error) fs::permissions(copy, fs::perms::owner_all, error);
      if (error) return failure(fmt::format("{}: {}", printable(copy.string()), error.message()));
      text += printable(copy.string()) + "\n";
    }
    return {};
  };
  if (const auto copied = for_each_entry(directory.data(), copy_files); !copied) return copied.error();
  return text;
}

}  // namespace skidless::listing
