#include "frontend/valgrind/file_name.h"

#include <fmt/core.h>

#include <cstdlib>

#include "base/text.h"

namespace skidless::valgrind {

Result<std::string> file_name(std::string_view pattern, uint32_t pid) {
  const std::string what = fmt::format("cannot make a file name of '{}'", pattern);
  std::string name;
  for (std::string_view rest = pattern; true; rest.remove_prefix(1)) {
    const bool has_escape = rest.find('%') != std::string_view::npos;
    name += take_until(rest, '%');
    if (!has_escape) return name;
    if (const size_t end = rest.find('}'); rest.starts_with("q{") && end != std::string_view::npos) {
      const std::string variable(rest.substr(2, end - 2));
      const char* value = getenv(variable.c_str());
      if (value == nullptr) return Error{what, fmt::format("{} is not set", variable), "set it"};
      name += value;
      rest.remove_prefix(end);
    } else if (rest.starts_with('p') || rest.starts_with('%')) {
      name += rest.front() == 'p' ? std::to_string(pid) : "%";
    } else {
      return Error{what, "it has a % that stands for nothing", "use %p, %q{VARIABLE} or %%"};
    }
  }
}

}  // namespace skidless::valgrind
