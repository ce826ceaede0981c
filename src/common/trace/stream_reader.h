#pragma once

#include <optional>
#include <vector>

#include "common/trace/window.h"

namespace skidless::trace {

// Reads one stream's records in order, a block at a time: its first snapshot if it needs one, and then its
// segments. It trusts nothing in the files. A forked
// copy goes on by itself.
class StreamReader {
 public:
  // Gives no reader if the stream was never begun, or if the trace no longer holds it.
  static Result<std::optional<StreamReader>> open(int directory, StreamId id);

  // Reads only that file, whose epoch is not 0.
  static Result<StreamReader> open_snapshot(int directory, StreamFile file);

  // Null at the end. The record lasts until the next call.
  Result<const Record*> next();

  StreamId id() const { return file_.id; }
  // For a record that is well formed and makes no sense.
  Error nonsense(std::string cause) const { return damaged(file_.name(), std::move(cause)); }

 private:
  StreamReader(int directory, Epoch last_epoch) : directory_(directory), last_epoch_(last_epoch) {}

  // Each returns false if there is none.
  Result<bool> open_file(StreamFile file);
  Result<bool> open_segment_from(StreamId id, Epoch epoch);
  Result<> read_more();
  // Each leaves `unread_` empty at the end.
  Result<> read_block();
  Result<> read_tail(bool block_is_cut);

  int directory_;
  Epoch last_epoch_;
  StreamFile file_;
  Fd events_;
  uint64_t offset_ = sizeof(StreamHeader);
  bool has_file_ended_ = false;
  bool has_ended_ = false;
  uint64_t sequence_ = 0;
  std::vector<std::byte> block_;
  Bytes unread_;
  Record record_;
};

}  // namespace skidless::trace
