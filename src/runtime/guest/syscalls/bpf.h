// Classic BPF, in the subset that seccomp allows.
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>

#include <cstdint>
#include <span>

namespace skidless::guest {

bool is_valid_filter(std::span<const sock_filter> program);
// The program is valid.
uint32_t run_filter(std::span<const sock_filter> program, const seccomp_data& data);

}  // namespace skidless::guest
