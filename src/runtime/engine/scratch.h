// The words that translated code and switch.S keep for a thread. GS points at the thread's
// counts::Slot, and these lie a page before it. Only the last outlives a stay in the code cache.
#pragma once

// clang-format off
#define SCRATCH_BASE       (-4096)
#define SLOT_COUNTER       0
#define SLOT_STATE         16
#define SLOT_SYSCALLS      48
#define SLOT_SETTLED       1
#define SLOT_RUNNING       2
#define SCRATCH_SELF       (SCRATCH_BASE + 0)
#define SCRATCH_REGISTERS  (SCRATCH_BASE + 8)
#define SCRATCH_GUEST_R11  (SCRATCH_BASE + 16)
#define SCRATCH_SPILLS     (SCRATCH_BASE + 24)
#define SCRATCH_EXIT       (SCRATCH_BASE + 56)
#define SCRATCH_LOOKUP     (SCRATCH_BASE + 64)
#define SCRATCH_JUMP       (SCRATCH_BASE + 96)
#define SCRATCH_HOST_SP    (SCRATCH_BASE + 104)
#define SCRATCH_HOST_FS    (SCRATCH_BASE + 112)
#define SCRATCH_INDEX      (SCRATCH_BASE + 120)
#define SCRATCH_LEAVE      (SCRATCH_BASE + 128)
#define SCRATCH_GUEST_GS   (SCRATCH_BASE + 136)
#define SCRATCH_MODULES    (SCRATCH_BASE + 144)
#define SCRATCH_SYSCALL    (SCRATCH_BASE + 152)
#define SCRATCH_GATE_OWNER (SCRATCH_BASE + 160)
#define SCRATCH_DIRECT     (SCRATCH_BASE + 216)

#define REGISTERS_FLAGS    128
#define REGISTERS_FS_BASE  136

// What the lookup routine shares with entry_index.h, layout.h and translator.cpp.
#define INDEX_KIND_BITS     4
#define INDEX_MULTIPLIER    0x61c88647
#define INDEX_HASH_SHIFT    24
#define INDEX_CELLS         16
#define KIND_INDIRECT       3
#define KIND_RETURN         4
#define RETURN_PROLOGUE     7
#define JUMP_TABLE_SIZE     0x80000
#define INDIRECT_TABLE      0x551070000000
#define TABLES_BEFORE_CODE  0x200000

// And with saved_index.h and modules.cpp.
#define SAVED_BUCKET_SHIFT  8
#define SAVED_PROLOGUE_BITS 7
#define MODULE_START        8
#define MODULE_SIZE         16
#define MODULE_BUCKETS      24
#define MODULE_CELLS        32
#define MODULE_HOT_OFFSET   40
// clang-format on

#ifndef __ASSEMBLER__

#include <array>
#include <cstddef>
#include <cstdint>

#include "common/counts/slot.h"
#include "runtime/engine/direct_syscall.h"
#include "runtime/engine/engine.h"

namespace skidless::engine {

inline constexpr size_t kMaxInstrumentations = 12;

// See runtime/engine/modelling.
struct ModelWords {
  void* gate_owner;  // the ThreadModels
  const void* gate_routine;
  void* run_cursor;
  void* access_cursor;
  uint64_t credit;  // the gate that takes this to zero calls the routine
  // Of the instruction at that gate.
  uint64_t branch_outcome;
  uint32_t gate;
};

struct Scratch {
  const void* self;  // the GS base
  Registers* registers;
  uint64_t guest_r11;
  std::array<uint64_t, 4> spills;
  uint32_t exit;
  std::array<uint64_t, 4> lookup;  // what the lookup routine saves
  uint64_t jump;
  uint64_t host_sp;
  uint64_t host_fs;
  const void* index;
  const void* leave;
  uint64_t guest_gs;
  const void* modules;
  const void* syscall;  // skidless_direct_syscall, or skidless_leave
  ModelWords models;
  DirectSyscalls direct;
  std::array<uint64_t*, kMaxInstrumentations> trace_cursors;
  const void* owner;  // see Cpu::show_owner
};

static_assert(sizeof(Scratch) <= sizeof(counts::Slot));

static_assert(offsetof(Scratch, guest_r11) == SCRATCH_GUEST_R11 - SCRATCH_BASE);
static_assert(offsetof(Scratch, exit) == SCRATCH_EXIT - SCRATCH_BASE);
static_assert(offsetof(Scratch, jump) == SCRATCH_JUMP - SCRATCH_BASE);
static_assert(offsetof(Scratch, modules) == SCRATCH_MODULES - SCRATCH_BASE);
static_assert(offsetof(Scratch, models) == SCRATCH_GATE_OWNER - SCRATCH_BASE);
static_assert(offsetof(Scratch, direct) == SCRATCH_DIRECT - SCRATCH_BASE);
static_assert(offsetof(counts::Slot, state) == SLOT_STATE &&
              offsetof(counts::Slot, syscalls) == SLOT_SYSCALLS);
static_assert(counts::Slot::State{SLOT_SETTLED} == counts::Slot::State::Settled);
static_assert(counts::Slot::State{SLOT_RUNNING} == counts::Slot::State::Running);
static_assert(offsetof(Registers, flags) == REGISTERS_FLAGS);
static_assert(offsetof(Registers, fs_base) == REGISTERS_FS_BASE);

extern "C" {
// Runs translated code at scratch.jump until it leaves. `gs` is the thread's slot.
void skidless_enter(const void* gs, void* vector_state, uint64_t vector_mask);
void skidless_leave();

// Routines that are copied to the start of the code cache.
extern const std::byte skidless_routines[];
extern const std::byte skidless_routine_leave[];
extern const std::byte skidless_routine_empty_return[];
extern const std::byte skidless_routine_find_return[];
extern const std::byte skidless_routine_find_indirect[];
extern const std::byte skidless_routines_end[];

// Returns the number of bytes that it could not copy.
size_t skidless_guarded_copy(void* to, const void* from, size_t size);
extern const std::byte skidless_guarded_copy_access[];
extern const std::byte skidless_guarded_copy_resume[];
}

}  // namespace skidless::engine

#endif
