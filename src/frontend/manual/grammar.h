// What an option's declaration says about the words that it takes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "frontend/cli/subcommand.h"

namespace skidless::manual {

enum class Value { None, Anything, File, Directory, Program, Events, Choice };

bool is_operand(const cli::Option& option);
std::vector<std::string> names_of(const cli::Option& option);
Value value_of(const cli::Option& option);
// The literal words of a placeholder such as "start|end|POSITION".
std::vector<std::string> choices_of(const cli::Option& option);

// With perf's spellings.
std::vector<std::string> event_names();

std::string replaced(std::string text, std::string_view old_part, std::string_view new_part);
// As one word of bash or zsh.
std::string shell_word(const std::string& text);

}  // namespace skidless::manual
