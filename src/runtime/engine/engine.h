// The engine is written for x86-64 alone, so it uses that library's names unqualified.
#pragma once

#include "runtime/x86/registers.h"

namespace skidless::engine {
using namespace x86;  // NOLINT(google-build-using-namespace)
}
