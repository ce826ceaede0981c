#pragma once

#include <optional>
#include <vector>

#include "common/trace/layout.h"

namespace skidless::trace {

// Reads one stream's records in order, a block at a time. It trusts nothing in the files. A forked
// copy goes on by itself.
class StreamReader {
 public:
  // Gives no reader if the stream was never begun.
  static Result<std::optional<StreamReader>> open(int directory, StreamId id);

  // Null at the end. The record lasts until the next call.
  Result<const Record*> next();

  StreamId id() const { return id_; }
  // For a record that is well formed and makes no sense.
  Error nonsense(std::string cause) const { return damaged(events_name(id_), std::move(cause)); }

 private:
  StreamReader(int directory, StreamId id, Fd events)
      : directory_(directory), id_(id), events_(std::move(events)) {}

  // Each leaves `unread_` empty at the end.
  Result<> read_block();
  Result<> read_tail(bool block_is_cut);

  int directory_;
  StreamId id_;
  Fd events_;
  uint64_t offset_ = sizeof(StreamHeader);
  bool has_ended_ = false;
  uint64_t sequence_ = 0;
  std::vector<std::byte> block_;
  Bytes unread_;
  Record record_;
};

}  // namespace skidless::trace
