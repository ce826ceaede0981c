#include "base/fatal.h"

#include <unistd.h>

#include "base/sys.h"

namespace skidless {
namespace {

void print(std::string_view text) { sys::call(SYS_write, STDERR_FILENO, text.data(), text.size()); }

[[noreturn]] void end_process(int status) {
  sys::call(SYS_exit_group, status);
  __builtin_unreachable();
}

}  // namespace

void exit_with(const Error& error) {
  print(error.message());
  end_process(error.exit_status);
}

// Allocates nothing, since the heap may be what failed.
void internal_error(std::string_view what) {
  print("skidless: internal error: ");
  print(what);
  print("\n");
  end_process(kOwnErrorStatus);
}

}  // namespace skidless
