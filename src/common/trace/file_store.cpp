#include "common/trace/file_store.h"

#include <fmt/core.h>
#include <unistd.h>

#include <vector>

namespace skidless::trace {
namespace {

long copy_by_hand(int from, uint64_t offset, int to, uint64_t to_offset, uint64_t size) {
  std::vector<std::byte> piece(std::min(size, 256 * kKiB));
  const long read = sys::call(SYS_pread64, from, piece.data(), piece.size(), offset);
  if (read <= 0) return read;
  const long error = write_fully(to, std::span(piece).first(read), to_offset);
  return error < 0 ? error : read;
}

// copy_file_range makes a reflink if it can. Neither it nor pread moves the program's file position.
long copy(int from, uint64_t offset, int to, uint64_t size) {
  const FileSizeAllowance allowance(size);
  if (!allowance.granted()) return -EFBIG;
  bool in_kernel = true;
  for (uint64_t done = 0; done < size;) {
    uint64_t from_offset = offset + done;
    uint64_t to_offset = done;
    long copied =
        in_kernel ? sys::call(SYS_copy_file_range, from, &from_offset, to, &to_offset, size - done, 0) : 0;
    if (copied <= 0) {
      in_kernel = false;
      copied = copy_by_hand(from, offset + done, to, done, size - done);
    }
    if (copied <= 0) return copied;
    done += copied;
  }
  return 0;
}

}  // namespace

Result<FileHash, long> store_file(int directory, int fd, uint64_t offset, uint64_t size, uint64_t unique) {
  const std::string partial = fmt::format("{}{}", unique, kPartialSuffix);
  const Fd file(create_data_file(directory, partial));
  if (!file) return long{file.get()};
  long error = copy(fd, offset, file.get(), size);
  // Of the copy, which nobody else can change.
  const auto hash = error < 0 ? Result<FileHash, long>(error) : hash_of_file(file.get());
  error = hash ? sys::call(SYS_renameat, directory, partial.c_str(), directory, stored_name(*hash).c_str())
               : hash.error();
  if (error == 0) return hash;
  sys::call(SYS_unlinkat, directory, partial.c_str(), 0);
  return error;
}

Result<Fd> open_stored_file(int directory, const FileHash& hash) {
  auto file = open_data_file(directory, stored_name(hash));
  if (file) return std::move(*file);
  return damaged(stored_name(hash), fmt::format("it cannot be opened: {}", describe_errno(file.error())));
}

Result<> copy_stored_file(int from, int to, const FileHash& hash) {
  const auto file = open_stored_file(from, hash);
  if (!file) return file.error();
  const std::string name = stored_name(hash);
  if (sys::call(SYS_linkat, from, name.c_str(), to, name.c_str(), 0) == 0) return {};
  const auto stored = store_file(to, file->get(), 0, sys::call(SYS_lseek, file->get(), 0, SEEK_END), 0);
  return stored ? Result<>() : cannot_write(name, stored.error());
}

Result<> verify_stored_file(int directory, const FileHash& hash) {
  const auto file = open_stored_file(directory, hash);
  if (!file) return file.error();
  const auto actual = hash_of_file(file->get());
  if (!actual)
    return damaged(stored_name(hash), fmt::format("it cannot be read: {}", describe_errno(actual.error())));
  if (*actual != hash)
    return damaged(stored_name(hash), "it was changed or truncated: its hash is not its name");
  return {};
}

}  // namespace skidless::trace
