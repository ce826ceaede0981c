// write-manual man|bash|zsh TEMPLATE OUTPUT, a step of the build.
#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>

#include "frontend/manual/formats.h"
#include "frontend/manual/grammar.h"

namespace cli = skidless::cli;
namespace manual = skidless::manual;

int main(int argc, char** argv) {
  const std::map<std::string, decltype(&manual::bash_parts)> formats{
      {"man", manual::man_page_parts}, {"bash", manual::bash_parts}, {"zsh", manual::zsh_parts}};
  std::ostringstream form;
  if (argc != 4 || !formats.contains(argv[1]) || !(form << std::ifstream(argv[2]).rdbuf())) {
    std::cerr << "usage: write-manual man|bash|zsh TEMPLATE OUTPUT\n";
    return 1;
  }

  std::vector<cli::Syntax> commands;
  const auto subcommands = cli::all_subcommands();
  commands.reserve(subcommands.size());
  for (const auto& subcommand : subcommands) commands.push_back(subcommand->syntax());
  std::string text = manual::replaced(form.str(), "@VERSION@", SKIDLESS_VERSION);
  for (const auto& [mark, part] : formats.at(argv[1])(commands)) text = manual::replaced(text, mark, part);

  std::error_code shows_below;
  std::filesystem::create_directories(std::filesystem::path(argv[3]).parent_path(), shows_below);
  if (std::ofstream(argv[3]) << text << std::flush) return 0;
  std::cerr << "write-manual: cannot write " << argv[3] << '\n';
  return 1;
}
