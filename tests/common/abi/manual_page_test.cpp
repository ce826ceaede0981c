// Generates docs/internals/system-calls.md from the table.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <map>

#include "common/abi/table/row.h"
#include "support/files.h"

namespace skidless::test {
namespace {

using abi::Arg;
using abi::Extent;
using abi::Row;
using abi::Shape;

constexpr std::string_view kOpening = R"(# System calls in a recording

A recording stores what each system call returns and every byte that it writes. One table, in `src/common/abi/table/`,
describes the calls of Linux 6.18 and their commands. A call or command that is not on this page fails with the
error that a kernel without it would give, and a `refused:` line names it. Nothing passes unrecorded.

*Writes* counts arguments from 1. A call that *waits* gives other threads their turn meanwhile, and the kernel
writes to a buffer of the recorder's, which is copied in afterwards.

This page is generated. After a change to the table, run
`SKIDLESS_UPDATE_DOCS=1 ctest --preset release -R SystemCallPage`.
)";

std::string output_text(const Arg& arg) {
  switch (arg.shape) {
    case Shape::Fixed:
      return fmt::format("{}{} bytes", arg.extent == Extent::Changes ? "up to " : "", arg.head);
    case Shape::Array:
      if (arg.extent == Extent::Result) return "sized by the result";
      [[fallthrough]];
    case Shape::Bits:
    case Shape::Pages: return fmt::format("sized by argument {}", arg.by + 1);
    case Shape::LengthWord: return fmt::format("sized by the word at argument {}", arg.by + 1);
    case Shape::SelfSized: return "sized by its own header";
    case Shape::Indirect: return "the buffer that it points to";
    case Shape::Vectors: return "its vectors";
    case Shape::Message:
    case Shape::MessageArray: return "name, data, control data and lengths";
    case Shape::None: break;
  }
  return {};
}

std::string name_of(const Row& row) {
  return row.name[0] == '\0' ? "any other" : fmt::format("`{}`", row.name);
}

std::string facts_of(const Row* row, const abi::Family* family) {
  const abi::Description description(family != nullptr ? *abi::call_row(family->number) : *row, family,
                                     family != nullptr ? row : nullptr);
  std::vector<std::string> outputs;
  for (size_t i = 0; i < row->args.size(); i++) {
    if (description.arg(i).shape != Shape::None)
      outputs.push_back(fmt::format("{}: {}", i + 1, output_text(description.arg(i))));
  }
  constexpr std::string_view kWaits[] = {"no", "not on files", "yes"};
  std::string facts =
      fmt::format("{} | {}", outputs.empty() ? "nothing" : fmt::to_string(fmt::join(outputs, "; ")),
                  kWaits[static_cast<size_t>(row->waiting.blocking)]);
  if (family == nullptr && abi::family_of(row->key) != nullptr) facts = "by command, below | by command";
  if (row->refusal.reason == abi::RefusalReason::LeftToRecorder)
    return "[Performed by the recorder](../guide/record.md#calls-that-the-recorder-performs) |";
  if (row->refusal.reason != abi::RefusalReason::None) {
    facts = fmt::format("**Refused** with {}: {} |", strerrorname_np(row->refusal.error),
                        abi::reason_for(row->refusal.reason));
  }
  return facts;
}

// Rows that say the same share a line.
std::string section(std::span<const Row> rows, const abi::Family* family) {
  std::vector<std::pair<std::string, std::vector<std::string>>> lines;
  std::vector<const Row*> ordered;
  for (const Row& row : rows) ordered.push_back(&row);
  std::ranges::stable_sort(ordered, {}, [](const Row* row) { return std::string_view(row->name); });
  for (const Row* row : ordered) {
    const std::string facts = facts_of(row, family);
    auto line = std::ranges::find_if(lines, [&](const auto& entry) { return entry.first == facts; });
    if (line == lines.end()) line = lines.insert(line, {facts, {}});
    if (line->second.empty() || line->second.back() != name_of(*row)) line->second.push_back(name_of(*row));
  }
  std::stable_partition(lines.begin(), lines.end(),
                        [](const auto& line) { return line.first.starts_with("**"); });
  std::string text = "| Name | Writes | Waits |\n|---|---|---|\n";
  for (const auto& [facts, names] : lines)
    text += fmt::format("| {} | {} |\n", fmt::join(names, ", "), facts);
  return text;
}

std::string page() {
  std::string text = fmt::format("{}\n## Calls\n\n{}", kOpening, section(abi::call_rows(), nullptr));
  std::map<std::string_view, const abi::Family*> families;
  for (const Row& row : abi::call_rows()) {
    if (const abi::Family* family = abi::family_of(row.key)) families[row.name] = family;
  }
  for (const auto& [name, family] : families)
    text += fmt::format("\n## `{}`\n\n{}", name, section(family->rows(), family));
  return text;
}

TEST(SystemCallPage, IsUpToDate) {
  const std::string path = source_path("docs/internals/system-calls.md");
  if (std::getenv("SKIDLESS_UPDATE_DOCS") != nullptr) std::ofstream(path) << page();
  EXPECT_TRUE(read_file(path) == page()) << path << " is stale: run this test with SKIDLESS_UPDATE_DOCS=1";
}

}  // namespace
}  // namespace skidless::test
