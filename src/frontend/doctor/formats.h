// The two forms of a diagnosis. docs/guide/doctor.md promises the layout of the JSON.
#pragma once

#include <string>

#include "frontend/doctor/diagnosis.h"

namespace skidless::doctor {

// Raised when a JSON key goes or changes its meaning. A new key does not raise it.
inline constexpr int kFormatVersion = 1;

std::string as_text(const Diagnosis& diagnosis);
std::string as_json(const Diagnosis& diagnosis);

}  // namespace skidless::doctor
