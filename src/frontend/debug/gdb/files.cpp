#include "frontend/debug/gdb/files.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/trace/file_store.h"
#include "frontend/debug/core/libraries.h"
#include "frontend/debug/gdb/framing.h"

namespace skidless::debug {
namespace {

// The protocol has Linux's numbers for the errors that we give.
std::string failure(int error) { return fmt::format("F-1,{:x}", error); }

std::string with_bytes(std::string_view bytes) {
  return fmt::format("F{:x};{}", bytes.size(), escaped(bytes));
}

std::string maps_text(const replay_rpc::Layout& layout) {
  std::string text;
  for (const replay_rpc::Area& area : layout.areas) {
    const auto letter = [&](int bit, char set) { return (area.protection & bit) != 0 ? set : '-'; };
    text += fmt::format("{:08x}-{:08x} {}{}{}p {:08x} 00:00 0 {}\n", area.range.start.raw, area.range.end.raw,
                        letter(PROT_READ, 'r'), letter(PROT_WRITE, 'w'), letter(PROT_EXEC, 'x'), area.offset,
                        printable(area.path));
  }
  return text;
}

}  // namespace

Fd Files::open_named(const std::string& path) {
  const auto layout = target_.layout();
  if (!layout) return {};
  if (const auto hash = find_mapped_file(target_, *layout, path)) {
    auto file = trace::open_stored_file(directory_, *hash);
    return file ? std::move(*file) : Fd();
  }
  if (!path.starts_with("/proc/") || !path.ends_with("/maps")) return {};
  const std::string text = maps_text(*layout);
  Fd file(memfd_create("maps", MFD_CLOEXEC));
  return trace::write_fully(file.get(), std::as_bytes(std::span(text)), 0) == 0 ? std::move(file) : Fd();
}

std::string Files::open(Arguments arguments) {
  const auto path = from_hex(arguments.until(','));
  const uint64_t flags = arguments.number();
  if (!path || !arguments.valid()) return failure(EINVAL);
  if (flags != 0) return failure(EROFS);
  Fd file = open_named(*path);
  if (!file) return failure(ENOENT);
  const int number = file.get();
  open_[number] = std::move(file);
  return fmt::format("F{:x}", number);
}

std::string Files::read(int fd, Arguments arguments) {
  arguments.expect(",");
  std::string bytes(std::min(arguments.number(), kPacketSize / 2 - 16), '\0');
  arguments.expect(",");
  const auto offset = static_cast<off_t>(arguments.number());
  const ssize_t size = arguments.complete() ? pread(fd, bytes.data(), bytes.size(), offset) : -1;
  return size < 0 ? failure(EINVAL) : with_bytes(std::string_view(bytes).substr(0, size));
}

std::string Files::describe(int fd) {
  struct stat status {};
  fstat(fd, &status);
  std::string bytes;
  const auto add = [&](int size, std::initializer_list<uint64_t> values) {
    for (const uint64_t value : values) {
      for (int i = size - 1; i >= 0; i--) bytes += static_cast<char>(value >> 8 * i);
    }
  };
  const auto size = static_cast<uint64_t>(status.st_size);
  const auto time = static_cast<uint64_t>(status.st_mtime);
  add(4, {0, status.st_ino, S_IFREG | S_IRUSR, 1, 0, 0, 0});
  add(8, {size, kPageSize, static_cast<uint64_t>(status.st_blocks)});
  add(4, {time, time, time});
  return with_bytes(bytes);
}

std::string Files::answer(Arguments arguments) {
  const std::string_view operation = arguments.until(':');
  if (operation == "setfs") return "F0";
  if (operation == "open") return open(arguments);
  if (operation != "pread" && operation != "fstat" && operation != "close") return "";
  const auto file = open_.find(arguments.number());
  if (file == open_.end()) return failure(EBADF);
  if (operation == "pread") return read(file->second.get(), arguments);
  if (operation == "fstat") return describe(file->second.get());
  open_.erase(file);
  return "F0";
}

}  // namespace skidless::debug
