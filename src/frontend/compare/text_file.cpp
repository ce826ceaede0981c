#include <fcntl.h>
#include <fmt/core.h>
#include <iconv.h>

#include "base/read_all.h"
#include "base/units.h"
#include "frontend/compare/saved_report.h"

namespace skidless::compare {
namespace {

// A report with half a million functions is smaller.
constexpr size_t kLargestFile = 128 * kMiB;

Result<std::string> read_bytes(const std::string& path) {
  std::string bytes;
  const long error = append_file(bytes, path.c_str(), kLargestFile);
  if (error == -EFBIG) {
    return Error{.cause = fmt::format("it is larger than {} MiB, which is too large for a report",
                                      kLargestFile / kMiB),
                 .remedy = "check the path"};
  }
  if (error < 0)
    return Error{.cause = describe_errno(error), .remedy = "check the path, and its permissions"};
  return bytes;
}

// What cannot be converted is cut off, and so shows as a truncated file.
std::string from_utf16(std::string bytes) {
  std::string text(2 * bytes.size(), '\0');
  char* from = bytes.data();
  char* to = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) return bytes;
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  text.resize(text.size() - room);
  return text;
}

}  // namespace

Result<std::string> read_text_file(const std::string& path) {
  auto bytes = read_bytes(path);
  if (bytes && (bytes->starts_with("\xff\xfe") || bytes->starts_with("\xfe\xff")))
    return from_utf16(std::move(*bytes));
  return bytes;
}

}  // namespace skidless::compare
