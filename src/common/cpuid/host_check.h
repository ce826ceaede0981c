// Whether skidless can run on this machine.
#pragma once

#include <string>

#include "base/result.h"

namespace skidless::x86 {

struct HostFacts {
  bool cpu_has_fsgsbase = false;
  bool kernel_allows_fsgsbase = false;
  bool cpu_has_xsave = false;
  bool kernel_allows_xsave = false;
  // As uname has them.
  std::string release;
  std::string version;

  static HostFacts of_this_machine();
};

Result<> check_host(const HostFacts& facts);

}  // namespace skidless::x86
