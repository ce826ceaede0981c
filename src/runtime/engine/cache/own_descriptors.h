#pragma once

#include <functional>

namespace skidless::engine {

// Runs `action` on a thread of its own, whose table of descriptors starts out empty, and waits until that
// thread is gone. So no thread of the guest's can meet the descriptors that it opens. It may not run at all.
void with_own_descriptors(const std::function<void()>& action);

}  // namespace skidless::engine
