#pragma once

#include <cerrno>
#include <string>
#include <system_error>

namespace skidless::engine::test {

// For what a test needs of the system. GoogleTest and RapidCheck both report an exception as a failure.
inline void require(bool succeeded, const char* what) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), what);
}

}  // namespace skidless::engine::test
