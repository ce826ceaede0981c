// The runtime's command line. The guest's environment travels in it, so that LD_PRELOAD and the like
// never reach the runtime.
//
//     skidless-runtime start LEDGER_FD RUNTIME_FD PATH ARGC ARGV... ENV...     from the front end
//     skidless-runtime exec  STATE     FILTERS    PATH ARGC ARGV... ENV...     from the image before
#pragma once

#include <linux/filter.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "guest/calls/own_fds.h"
#include "x86/cpuid.h"

namespace skidless::guest {

// What the recorder hands from one image to the next.
using Heirloom = std::array<uint32_t, 16>;

// What an exec keeps, beyond what the kernel does.
struct Inheritance {
  OwnFds::Numbers own_fds{};
  int program_fd = -1;
  uint32_t slot = 0;
  x86::HostCpu host_cpu;
  std::array<char, 16> name{};
  Heirloom heirloom{};
};

struct Handoff {
  bool is_first = false;  // then only the ledger's and the runtime's descriptors are inherited
  Inheritance inheritance;
  std::vector<std::vector<sock_filter>> filters;
  std::string_view path;
  std::vector<std::string_view> arguments;
  std::vector<std::string_view> environment;

  static std::optional<Handoff> parse(std::span<char*> command_line);
};

// The words of an exec's command line that come before ARGV.
std::vector<std::string> handoff_words(const Inheritance& inheritance,
                                       std::span<const std::span<const sock_filter>> filters,
                                       std::string_view path, size_t argument_count);

}  // namespace skidless::guest
