#pragma once

namespace skidless {

// A base for guards, and for whatever else must stay at its address.
struct NonCopyable {
  NonCopyable() = default;
  NonCopyable(const NonCopyable&) = delete;
  NonCopyable& operator=(const NonCopyable&) = delete;
};

}  // namespace skidless
