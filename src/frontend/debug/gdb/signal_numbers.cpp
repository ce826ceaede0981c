#include <array>

#include "frontend/debug/gdb/text.h"

namespace skidless::debug {

int protocol_signal(int linux_signal) {
  constexpr int kUnknown = 143;
  constexpr std::array kUpTo32{0,  1,  2,  3,  4,  5,  6,  10, 8,  9,  30, 11, 31, 13, 14, 15, kUnknown,
                               20, 19, 17, 18, 21, 22, 16, 24, 25, 26, 27, 28, 23, 32, 12, 77};
  constexpr int kSignal33 = 45;
  constexpr int kSignal64 = 78;
  if (linux_signal < 0 || linux_signal > 64) return kUnknown;
  if (linux_signal <= 32) return kUpTo32[linux_signal];
  return linux_signal == 64 ? kSignal64 : kSignal33 + linux_signal - 33;
}

}  // namespace skidless::debug
