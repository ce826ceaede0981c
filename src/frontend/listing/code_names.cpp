#include "frontend/listing/code_names.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "common/trace/file_store.h"
#include "frontend/symbols/binary.h"

namespace skidless::listing {

void CodeNames::follow(const Entry& entry) {
  std::vector<MappedFile>& code = code_[entry.position.stream];
  std::ranges::copy_if(entry.files, std::back_inserter(code), &MappedFile::is_code);
  if (entry.forked) code_[*entry.forked] = code;
}

std::string CodeNames::place_of(const Entry& entry) {
  const std::vector<MappedFile>& code = code_[entry.position.stream];
  const GuestAddr pc = entry.event.pc;
  const auto mapped = std::find_if(code.rbegin(), code.rend(),
                                   [&](const MappedFile& each) { return each.range.contains(pc); });
  if (mapped == code.rend()) return "";
  const auto [known, is_new] = binaries_.try_emplace(mapped->hash);
  if (const auto file = is_new ? trace::open_stored_file(directory_, mapped->hash) : Error{}) {
    symbols::stay_offline();
    known->second = symbols::Binary::open(*file, mapped->path, {});
  }
  symbols::Binary* binary = known->second.get();
  const auto address =
      binary != nullptr ? binary->address_of(pc - mapped->range.start + mapped->offset) : std::nullopt;
  std::string name = address ? binary->functions().name_of(binary->functions().start_of(*address)) : "";
  if (name.empty()) return printable(base_name(mapped->path));
  // Lines take long to read, and only a signal's is worth that.
  if (entry.event.cause != trace::Cause::Fault && entry.event.cause != trace::Cause::Signal)
    return printable(name);
  std::vector<symbols::SourceFrame> frames;
  binary->sources().frames_at(address.value_or(0), frames);
  if (const auto [file, line] = frames.front().at; !file.empty())
    name += fmt::format(" ({}:{})", base_name(file), line);
  return printable(name);
}

}  // namespace skidless::listing
