#include "runtime/tools/profile/code_map.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <climits>
#include <utility>

#include "base/sys.h"

namespace skidless::profile {
namespace {

using Kind = guest::MappingChange::Kind;

// Files in name only, which JITs map twice.
bool is_just_memory(std::string_view path) {
  return !path.starts_with('/') || path.starts_with("/memfd:") || path.starts_with("/dev/zero");
}

}  // namespace

CodeMap::Source CodeMap::source_of(const guest::MappingChange& change) {
  const auto version = samples::FileVersion::of(change.fd);
  if (!version) return {};
  std::array<char, PATH_MAX> text;
  const long size = sys::call(SYS_readlink, fmt::format("/proc/thread-self/fd/{}", change.fd).c_str(),
                              text.data(), text.size());
  std::string path(text.data(), static_cast<size_t>(std::max(size, 0L)));
  if (is_just_memory(path)) return {};
  std::string copy = change.recorded_path.empty() ? "" : std::exchange(path, change.recorded_path);
  if (is_just_memory(path)) return {};
  struct stat status {};
  sys::call(SYS_fstat, change.fd, &status);
  return {std::move(path), std::move(copy), change.range.start.raw - change.offset, status.st_dev, *version};
}

samples::Mapped CodeMap::describe(GuestRange range, const Source& source) {
  return {{.range = range,
           .offset = range.start.raw - source.bias,
           .major = major(source.device),
           .minor = minor(source.device),
           .inode = source.version.inode,
           .protection = static_cast<uint32_t>(source.is_data ? PROT_READ : PROT_READ | PROT_EXEC),
           .flags = MAP_PRIVATE,
           .name = source.path},
          source.version,
          source.copy};
}

bool CodeMap::would_replace_code(const guest::MappingChange& change) const {
  return change.kind != Kind::Protected && !code_.within(change.range).empty();
}

void CodeMap::announce(GuestRange range, const Source& source, std::vector<samples::Mapped>& news) {
  if (range.empty()) return;
  if (const auto* known = code_.find(range.start);
      known != nullptr && known->range.end >= range.end && known->value == source)
    return;
  code_.set(range, source);
  news.push_back(describe(range, source));
}

std::vector<samples::Mapped> CodeMap::apply(const guest::MappingChange& change) {
  if (change.kind != Kind::Protected) {
    files_.erase(change.range);
    code_.erase(change.range);
  }
  std::vector<samples::Mapped> news;
  const bool is_code = (change.protection & PROT_EXEC) != 0;
  if (change.fd >= 0) {
    Source source = source_of(change);
    files_.set(change.range, source);
    source.is_data = true;
    if (with_file_data_ && !is_code && source.path != samples::kAnonymous)
      announce(change.range, source, news);
  }
  if (!is_code) return news;
  GuestAddr from = change.range.start;
  for (const auto& [range, source] : files_.within(change.range)) {
    announce({from, range.start}, {}, news);
    announce(range, source, news);
    from = range.end;
  }
  announce({from, change.range.end}, {}, news);
  return news;
}

std::vector<samples::Mapped> CodeMap::name_vdso(GuestRange vdso) {
  std::vector<samples::Mapped> news;
  announce(vdso, {.path = std::string(samples::kVdso), .bias = vdso.start.raw}, news);
  return news;
}

std::vector<samples::Mapped> CodeMap::all_code() const {
  std::vector<samples::Mapped> all;
  for (const auto& [range, source] : code_.within({{}, {UINT64_MAX}})) all.push_back(describe(range, source));
  return all;
}

}  // namespace skidless::profile
