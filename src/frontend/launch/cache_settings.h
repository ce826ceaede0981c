// What the environment says about saved translations.
#pragma once

#include <cstdint>
#include <string>

#include "base/result.h"
#include "common/saved_code/location.h"

namespace skidless::cli {

struct CachePlace {
  std::string path;  // empty if there is no home
  uint64_t most_bytes = 0;
  bool is_on = true;

  static Result<CachePlace> from_environment();

  // Makes the folder if need be, unless it is only to be read. Whatever goes wrong, a run goes on without.
  saved::Location prepare(bool read_only) const;
};

}  // namespace skidless::cli
