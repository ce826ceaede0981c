// What `skidless trace` prints.
#pragma once

#include "frontend/listing/entries.h"
#include "frontend/listing/survey.h"

namespace skidless::listing {

inline constexpr int kJsonFormat = 1;

std::string info_text(const trace::Directory& directory, const Survey& survey);
std::string info_json(const trace::Directory& directory, const Survey& survey);

// Each is one line, without its end.
std::string entry_heading();
// `place` names the code at its pc, or is empty.
std::string entry_text(const Entry& entry, const std::string& place);
std::string entry_json(const Entry& entry, const std::string& place);

// A row for each of these traces.
std::string traces_text(const std::vector<std::string>& paths);
std::string traces_json(const std::vector<std::string>& paths);

std::string verified_text(const trace::Directory& directory, const Survey& survey);
std::string verified_json(const trace::Directory& directory, const Survey& survey);
std::string damage_json(const Error& error);

}  // namespace skidless::listing
