#include "frontend/manual/grammar.h"

#include <cctype>
#include <sstream>

#include "common/counts/event.h"

namespace skidless::manual {
namespace {

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

}  // namespace

bool is_operand(const cli::Option& option) { return !option.names.starts_with('-'); }

std::vector<std::string> names_of(const cli::Option& option) { return split(option.names, ','); }

Value value_of(const cli::Option& option) {
  if (std::holds_alternative<bool*>(option.target)) return Value::None;
  if (!choices_of(option).empty()) return Value::Choice;
  const std::string& kind = option.placeholder.empty() ? option.names : option.placeholder;
  if (kind == "FILE" || kind.ends_with("PATH")) return Value::File;
  if (kind == "DIR" || kind.starts_with("[DIR]")) return Value::Directory;
  if (kind == "PROGRAM") return Value::Program;
  if (kind == "EVENTS") return Value::Events;
  return Value::Anything;
}

std::vector<std::string> choices_of(const cli::Option& option) {
  std::vector<std::string> words = split(option.placeholder, '|');
  std::erase_if(words, [](const std::string& word) { return std::islower(word[0]) == 0; });
  return words;
}

std::vector<std::string> event_names() {
  std::vector<std::string> names;
  for (const counts::EventInfo& event : counts::all_events()) {
    names.emplace_back(event.name);
    for (const std::string_view alias : event.aliases) {
      if (!alias.empty()) names.emplace_back(alias);
    }
  }
  return names;
}

std::string replaced(std::string text, std::string_view old_part, std::string_view new_part) {
  for (size_t at = text.find(old_part); at != std::string::npos;
       at = text.find(old_part, at + new_part.size()))
    text.replace(at, old_part.size(), new_part);
  return text;
}

std::string shell_word(const std::string& text) { return "'" + replaced(text, "'", "'\\''") + "'"; }

}  // namespace skidless::manual
