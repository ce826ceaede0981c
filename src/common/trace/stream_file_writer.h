#pragma once

#include "common/trace/stream_writer.h"

namespace skidless::trace {

// Writes one whole file of a stream, for a trace that is made from another. No program waits for it.
class StreamFileWriter {
 public:
  StreamFileWriter(int directory, StreamFile name) : directory_(directory), name_(name), writer_(name) {
    auto file = StreamWriter::create(directory, name);
    error_ = file ? 0 : file.error();
    if (file) file_ = std::move(*file);
    writer_.compress_all();
  }

  void append(const Record& record) {
    if (error_ == 0) error_ = writer_.append({directory_, file_.get()}, record);
  }
  // Reports the first error of all.
  Result<> finish() {
    if (error_ == 0) error_ = writer_.seal({directory_, file_.get()});
    return error_ == 0 ? Result<>() : cannot_write(name_.name(), error_);
  }

 private:
  int directory_;
  StreamFile name_;
  StreamWriter writer_;
  Fd file_;
  long error_ = 0;
};

}  // namespace skidless::trace
