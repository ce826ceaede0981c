#pragma once

#include "common/trace/directory.h"

namespace skidless::listing {

// Copies each file that the run has mapped to its old path below `into`, which must be new or empty. Returns
// a line for each.
Result<std::string> extract_files(const trace::Directory& directory, const std::string& into);

}  // namespace skidless::listing
