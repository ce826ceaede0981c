// The Python programs of scripts/, which run inside gdb.
#pragma once

#include <string_view>

namespace skidless::debug {

std::string_view queries_script();
std::string_view dap_script();

}  // namespace skidless::debug
