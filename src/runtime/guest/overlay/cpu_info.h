// /proc/cpuinfo, in agreement with what cpuid tells the guest.
#pragma once

#include <string>
#include <string_view>

namespace skidless::guest {

struct Thread;

// Rewrites the vendor, model and flags in `text`, which has the form of that file.
std::string cpu_info_as_shown(Thread& thread, std::string_view text);

}  // namespace skidless::guest
