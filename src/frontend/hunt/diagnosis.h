// What a run's trace can tell, beyond how it ended.
#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "base/result.h"

namespace skidless::hunt {

// The process in which two threads have changed a variable in no order, one of them by an unlocked
// read-modify-write. Threads take turns, so no schedule makes that fail. 0 if there is none.
Result<uint32_t> find_lost_update(const std::string& trace, const std::function<bool()>& may_go_on);

// Paragraphs for the user. `pid` may be 0. Each replay gets `patience`.
std::string diagnosis_of(const std::string& trace, uint32_t pid, std::chrono::milliseconds patience);

}  // namespace skidless::hunt
