#pragma once

#include <string>
#include <vector>

#include "base/text.h"
#include "common/trace/records.h"

namespace skidless::trace {

// A program's arguments are in no record of their own, but in the first contents of its stack.
class CommandLineFinder {
 public:
  // Give it every record.
  void see(const Record& record) {
    const auto* map = std::get_if<Map>(&record);
    if (map != nullptr || begins_event(record)) {
      is_in_stack_ = map != nullptr && map->grows_down;
      bytes_.clear();
    }
    const auto* write = std::get_if<Write>(&record);
    if (write == nullptr || !is_in_stack_) return;
    if (bytes_.empty()) start_ = write->address;
    if (write->address == start_ + bytes_.size())
      bytes_.append(reinterpret_cast<const char*>(write->bytes.data()), write->bytes.size());
  }

  std::vector<std::string> arguments_of(const Image& image) const {
    std::vector<std::string> words;
    if (image.arguments.start - start_ > bytes_.size()) return words;
    std::string_view rest =
        std::string_view(bytes_).substr(image.arguments.start - start_, image.arguments.size());
    while (!rest.empty()) words.emplace_back(take_until(rest, '\0'));
    return words;
  }

 private:
  bool is_in_stack_ = false;
  GuestAddr start_;
  std::string bytes_;
};

}  // namespace skidless::trace
