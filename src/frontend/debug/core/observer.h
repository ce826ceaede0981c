#pragma once

#include <fmt/core.h>

#include <string_view>

#include "common/trace/position.h"

namespace skidless::debug {

// Whoever waits for a move.
class ReplayObserver {
 public:
  // Asked every few milliseconds. `fraction` is how far through the program's recording `position` lies,
  // or negative off the timeline.
  virtual bool lets_go_on(trace::Position position, double fraction) = 0;
  virtual void print(std::string_view bytes) = 0;

 protected:
  ~ReplayObserver() = default;
};

class SilentObserver final : public ReplayObserver {
 public:
  bool lets_go_on(trace::Position /*position*/, double /*fraction*/) override { return true; }
  void print(std::string_view /*bytes*/) override {}
};

inline std::string progress_text(trace::Position position, double fraction) {
  return fmt::format("skidless: at {}, {:.0f}% through the recording", position.text(), 100 * fraction);
}

}  // namespace skidless::debug
