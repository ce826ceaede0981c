// What the environment says about saved translations.
#pragma once

#include <cstdint>
#include <string>

#include "base/result.h"
#include "common/saved_code/location.h"

namespace skidless::launch {

struct CacheSettings {
  std::string path;  // empty if there is no home
  uint64_t max_bytes = 0;
  bool is_on = true;

  static Result<CacheSettings> from_environment();

  // Makes the directory if need be, unless it is only to be read. Whatever goes wrong, a run goes on without.
  saved_code::Location prepare(bool read_only) const;
};

}  // namespace skidless::launch
