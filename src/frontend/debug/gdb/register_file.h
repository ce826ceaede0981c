// The registers in the order and under the names that a debugger knows.
#pragma once

#include "common/replay_rpc/messages.h"

namespace skidless::debug {

class RegisterFile {
 public:
  // `components` is as in XCR0.
  explicit RegisterFile(uint64_t components);

  // target.xml
  std::string description() const;
  size_t count() const { return registers_.size(); }
  size_t size_of(size_t number) const { return registers_[number].size; }

  // The registers from `first` up to `end`, one after the other.
  std::string read(const replay_rpc::Registers& from, size_t first, size_t end) const;
  // `bytes` are whole registers, from `first` on.
  void write(replay_rpc::Registers& to, size_t first, std::string_view bytes) const;

 private:
  struct Register {
    std::string_view feature;
    std::string name;
    size_t size;
    std::string_view type;
    std::string_view group;
    // Where its bytes lie in the flat state, and how many of them. The rest are zero.
    size_t offset;
    size_t stored;
  };

  void add(std::string name, size_t size, std::string_view type, size_t offset, size_t stored = 0);
  void add_core();
  void add_vectors(uint64_t components);

  std::vector<Register> registers_;
  std::string_view feature_;
  std::string_view group_;
};

}  // namespace skidless::debug
