#include "frontend/debug/gdb/scripts.h"

namespace skidless::debug {

std::string_view queries_script() {
  return
#include "queries_script.inc"
      ;
}

std::string_view dap_script() {
  return
#include "dap_script.inc"
      ;
}

}  // namespace skidless::debug
