// A system call that the runtime need not see is made without it: direct_syscall.S keeps the guest's
// registers, vector state and FS where they are, and goes back to translated code as an indirect jump does.
#pragma once

// clang-format off
#define DIRECT_NUMBERS     512

#define DIRECT_ALLOWED     1
#define DIRECT_FD_FIRST    2
// A stat call goes direct only if its path is empty, or its flags say not to follow a link.
#define DIRECT_FLAGS_R10   4
#define DIRECT_FLAGS_RDX   8
#define DIRECT_NO_FOLLOW   0x100
// PROCMAP_QUERY. No other call is likely to have it as its second argument, and one that does only goes slower.
#define DIRECT_DECLINED_IOCTL 0xc0686611

#define DIRECT_RULES       0
#define DIRECT_OWN_FDS     8
#define DIRECT_OWN_COUNT   16
#define DIRECT_FILTER      24
#define DIRECT_HOLDING     32
#define DIRECT_PRESENT     40
#define DIRECT_INTERRUPTED 48
#define DIRECT_CLOSED      56
#define DIRECT_FLUSHES     64
#define DIRECT_SEEN        72
#define DIRECT_ONE         80

#define DIRECT_RESTART     (-512)
#define DIRECT_NOT_STARTED (-513)

// In the place of an ExitId, since the cache may have been emptied during the call.
#define EXIT_AFTER_DIRECT_SYSCALL 0xffffffff
// clang-format on

#ifndef __ASSEMBLER__

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace skidless::engine {

// Which calls go direct. What these point to may change while the thread runs.
struct DirectPolicy {
  const uint8_t* rules = nullptr;  // the bits above for each number, or null for none
  // A call goes to the runtime if its descriptor is one of these,
  const std::atomic<int>* own_fds = nullptr;
  uint64_t own_fd_count = 0;
  // or if the pointer here is not null.
  const void* filter = nullptr;
  // Nonzero keeps a call from starting, as for the runtime's own.
  const std::atomic<uint32_t>* holding = nullptr;
};

struct DirectSyscalls {
  DirectPolicy policy;
  std::atomic<bool>* present;
  const std::atomic<uint32_t>* interrupted;
  const std::atomic<bool>* closed;
  const std::atomic<uint64_t>* flushes;
  uint64_t flushes_seen;
  uint64_t one_instruction;  // in the counter
};

static_assert(offsetof(DirectPolicy, own_fd_count) == DIRECT_OWN_COUNT);
static_assert(offsetof(DirectPolicy, holding) == DIRECT_HOLDING);
static_assert(offsetof(DirectSyscalls, flushes_seen) == DIRECT_SEEN);
static_assert(offsetof(DirectSyscalls, one_instruction) == DIRECT_ONE);

extern "C" {
void skidless_direct_syscall();
// A signal between these two must cancel the call.
extern const std::byte skidless_direct_syscall_check[];
extern const std::byte skidless_direct_syscall_done[];
// A fault at the first goes on at the second.
extern const std::byte skidless_direct_syscall_access[];
extern const std::byte skidless_direct_syscall_decline[];
}

}  // namespace skidless::engine

#endif
