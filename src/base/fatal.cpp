#include "base/fatal.h"

#include <unistd.h>

#include "base/sys.h"

namespace skidless {
namespace {

void print(std::string_view text) { sys::call(SYS_write, STDERR_FILENO, text.data(), text.size()); }

void (*fatal_handler)(std::string_view) = nullptr;

[[noreturn]] void end_process(std::string_view what, int status) {
  if (fatal_handler != nullptr) fatal_handler(what);
  sys::call(SYS_exit_group, status);
  __builtin_unreachable();
}

[[noreturn]] void print_and_end(std::string_view prefix, std::string_view what) {
  print(prefix);
  print(what);
  print("\n");
  end_process(what, kOwnErrorStatus);
}

}  // namespace

void exit_with(const Error& error) {
  print(error.message());
  end_process(error.what, error.exit_status);
}

void exit_without_allocating(std::string_view what) { print_and_end("skidless: ", what); }

void internal_error(std::string_view what) { print_and_end("skidless: internal error: ", what); }

void on_fatal_error(void (*watchdog)(std::string_view)) { fatal_handler = watchdog; }

}  // namespace skidless
