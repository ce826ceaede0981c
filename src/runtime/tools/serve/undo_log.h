// Makes each change under the shared lock all or nothing, since its holder can be killed at any instruction.
// The holder saves bytes here before it changes them. Whoever then finds the log not empty puts them back.
#pragma once

#include <cstddef>
#include <cstdint>

namespace skidless::serve::undo_log {

// For bytes in the shared memory. Those of a block that this transaction has allocated need no saving.
void save(const void* at, size_t size);
template <typename T>
T& edit(T& object) {
  save(&object, sizeof object);
  return object;
}

// Numbers the transactions, so that something large is saved only once in each. Never 0.
uint64_t transaction();

// After taking the lock, and before giving it up.
void begin();
void commit();

}  // namespace skidless::serve::undo_log
