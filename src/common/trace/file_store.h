// The files that the program mapped. Each is stored once, under the hash of its contents.
#pragma once

#include "common/trace/layout.h"

namespace skidless::trace {

// Stores `size` bytes of `fd` from `offset` on, by reflink where the file system can. `unique` tells
// this call from all others of the run. The error is an errno.
Result<FileHash, long> store_file(int directory, int fd, uint64_t offset, uint64_t size, uint64_t unique);

Result<Fd> open_stored_file(int directory, const FileHash& hash);
// From one trace to another, by a hard link if it can.
Result<> copy_stored_file(int from, int to, const FileHash& hash);
// Whether the file's contents have the hash in its name.
Result<> verify_stored_file(int directory, const FileHash& hash);

}  // namespace skidless::trace
