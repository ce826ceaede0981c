// What each descriptor of a table is, as far as the recorder has had to ask.
#pragma once

#include "common/trace/records.h"
#include "common/trace/session.h"
#include "runtime/guest/syscalls/fd_table.h"

namespace skidless::record {

struct Descriptor {
  enum class Kind : uint8_t { Unknown, File, Directory, ProcessMemory, TaskStat, Other };

  Kind kind = Kind::Unknown;
  trace::Channel channel = trace::Channel::None;
  trace::FileId id;

  explicit operator bool() const { return kind != Kind::Unknown; }
  bool can_block() const { return kind != Kind::File && kind != Kind::Directory && kind != Kind::TaskStat; }
};

class Descriptors : public guest::FdTable<Descriptor> {
 public:
  explicit Descriptors(const trace::RecordSession& session, FdTable known = {})
      : FdTable(std::move(known)), session_(&session) {}

  Descriptor at(uint64_t fd);

  // When stdout and stderr are one file, only its history says which of them a descriptor is. These
  // take that across an exec, as words that are never 0.
  void save_channels(std::span<uint32_t> words) const;
  void restore_channels(std::span<const uint32_t> words);
  void assume_standard_channels();

 private:
  Descriptor look_up(int fd) const;
  void assume_channel(int fd, trace::Channel channel);

  const trace::RecordSession* session_;
};

}  // namespace skidless::record
