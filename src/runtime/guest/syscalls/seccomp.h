// The runtime applies a guest's seccomp filters itself, so that they judge the guest's calls alone.
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "runtime/guest/thread.h"

namespace skidless::guest {

// Never freed: any thread may be running it.
struct SeccompFilter {
  std::vector<sock_filter> program;  // empty in strict mode
  const SeccompFilter* earlier = nullptr;
};

struct SeccompVerdict {
  bool allowed = true;
  std::optional<long> result;          // of a call that is not, unless a signal handler has been entered
  std::optional<uint32_t> for_tracer;  // the data of SECCOMP_RET_TRACE
};

SeccompVerdict apply_seccomp(Thread& thread, const Syscall& call, bool is_i386);
long sys_seccomp(Thread& thread, const Syscall& call);

void add_filter(Thread& thread, std::vector<sock_filter> program);
// False if one was too long for the kernel, with the few instructions that exempt the runtime.
bool kernel_has_all_filters(const Thread& thread);
// Oldest first.
std::vector<const SeccompFilter*> filters_of(const Thread& thread);

bool is_valid_filter(std::span<const sock_filter> program);
// The program is valid.
uint32_t run_filter(std::span<const sock_filter> program, const seccomp_data& data);

}  // namespace skidless::guest
