#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "base/non_copyable.h"
#include "base/result.h"

namespace skidless {

// The one owner of a mapping of the runtime's own.
class Mapping {
 public:
  Mapping() = default;
  Mapping(Mapping&& other) noexcept { swap(other); }
  Mapping& operator=(Mapping other) noexcept {
    swap(other);
    return *this;
  }
  ~Mapping();

  static Result<Mapping> anonymous(size_t size);
  static Result<Mapping> shared(int fd, uint64_t offset, size_t size);
  // The first bytes of a file, for reading. With `read_now`, a bad disk is a failure here, not a fault later.
  static std::optional<Mapping> of_file(int fd, size_t size, bool read_now);

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }
  // Gives up ownership.
  void release() { size_ = 0; }

 private:
  static Result<Mapping> map(size_t size, int flags, int fd, uint64_t offset);
  void swap(Mapping& other) {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(is_shared_, other.is_shared_);
  }

  std::byte* data_ = nullptr;
  size_t size_ = 0;
  bool is_shared_ = false;
};

// A bump allocator at an agreed address. It maps memory only as it fills, so it costs an address
// space limit little, and it never moves, so other threads can read it without a lock.
class Arena : NonCopyable {
 public:
  Arena(uint64_t address, size_t capacity, int protection)
      : address_(address), capacity_(capacity), protection_(protection) {}
  ~Arena();

  std::byte* data() const { return reinterpret_cast<std::byte*>(address_); }
  size_t used() const { return used_; }
  // Whether `size` more bytes fit and could be mapped.
  bool make_room(size_t size) { return used_ + size <= mapped_ || grow(used_ + size); }
  // Needs a successful make_room first.
  std::byte* take(size_t size) { return data() + std::exchange(used_, used_ + size); }
  void rewind(size_t used = 0) { used_ = used; }
  // Fills a new arena with a part of a file. Its pages stay the file's until they are written.
  bool start_from(int fd, uint64_t offset, size_t size, bool read_now);

 private:
  bool grow(size_t size);

  uint64_t address_;
  size_t capacity_;
  int protection_;
  size_t used_ = 0;
  size_t mapped_ = 0;
  size_t from_file_ = 0;
};

}  // namespace skidless
