#pragma once

#include "base/mapping.h"
#include "common/trace/layout.h"

struct ZSTD_CCtx_s;

namespace skidless::trace {

// Appends records to one stream. Each is safe from SIGKILL as soon as `append` returns. It runs in
// the program's process, so it makes raw system calls and keeps no descriptor of its own.
class StreamWriter {
 public:
  // The program can move them, so every call is told where they are.
  struct Files {
    int directory;
    int events;
  };

  static Result<Fd, long> create(int directory, StreamFile name);
  explicit StreamWriter(StreamFile file) : file_(file) {}

  // However long that takes.
  void compress_all() { compresses_all_ = true; }
  // Without the tail.
  uint64_t size() const { return offset_; }

  // These return 0 or an errno.
  long append(Files files, const Record& record);
  // Moves the tail into N.events, and removes it. More records may follow all the same.
  long seal(Files files);

 private:
  Tail& tail() const { return *reinterpret_cast<Tail*>(tail_.data()); }
  long open_tail(int directory);
  long flush(int events);

  size_t compress(std::byte* to);

  StreamFile file_;
  bool compresses_all_ = false;
  uint64_t offset_ = sizeof(StreamHeader);
  uint64_t sequence_ = 0;
  Mapping tail_;
  size_t used_ = 0;
  uint32_t tail_hash_ = 0;
  Mapping work_;
  ZSTD_CCtx_s* compressor_ = nullptr;
  int blocks_to_spare_ = 0;
  uint64_t time_compressing_ = 0;
};

}  // namespace skidless::trace
