// The kinds of file that compare reads. Each reader throws Malformed.
#pragma once

#include <nlohmann/json.hpp>

#include "frontend/compare/saved_report.h"

namespace skidless::compare {

struct Malformed {
  std::string cause;
};

// Null if it is missing.
const nlohmann::json& member(const nlohmann::json& object, const char* key);
// The same, if it is a list or null.
const nlohmann::json& list_in(const nlohmann::json& object, const char* key);
// Empty if it is no string.
std::string text_in(const nlohmann::json& object, const char* key);
uint64_t count_in(const nlohmann::json& value, std::string_view what);

SavedReport read_stat_report(const nlohmann::json& root);
SavedReport read_google_benchmark(const nlohmann::json& root);
SavedReport read_pytest_benchmark(const nlohmann::json& root);

}  // namespace skidless::compare
