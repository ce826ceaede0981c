#pragma once

#include <string>

#include "base/result.h"

namespace skidless::compare {

// As UTF-8, if a byte-order mark says that it is UTF-16. The error has only a cause and a remedy.
Result<std::string> read_text_file(const std::string& path);

}  // namespace skidless::compare
