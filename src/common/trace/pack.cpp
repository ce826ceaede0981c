#include "common/trace/pack.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zstd.h>

#include <memory>
#include <numeric>

#include "base/number.h"
#include "base/text.h"
#include "common/trace/directory.h"
#include "common/trace/window.h"

namespace skidless::trace {
namespace {

constexpr size_t kTarBlock = 512;
constexpr size_t kPieceSize = 256 * kKiB;

// POSIX's ustar. Numbers are octal.
struct TarHeader {
  std::array<char, 100> name{};
  std::array<char, 8> mode{"0000600"};
  std::array<char, 8> user{"0000000"};
  std::array<char, 8> group{"0000000"};
  std::array<char, 12> size{};
  std::array<char, 12> time{};
  std::array<char, 8> checksum{' ', ' ', ' ', ' ', ' ', ' ', ' ', ' '};
  char type = '0';
  std::array<char, 100> link{};
  std::array<char, 8> magic{'u', 's', 't', 'a', 'r', '\0', '0', '0'};
  std::array<char, 247> rest{};

  // From 8 GiB on, a size is big-endian, behind this byte.
  static constexpr char kBinary = '\x80';

  static TarHeader of(std::string_view path, const struct stat& status);
  uint64_t file_size() const;
};
static_assert(sizeof(TarHeader) == kTarBlock);

TarHeader TarHeader::of(std::string_view path, const struct stat& status) {
  TarHeader header;
  path.copy(header.name.data(), header.name.size() - 1);
  auto left = static_cast<uint64_t>(status.st_size);
  if (left < 8 * kGiB) {
    fmt::format_to(header.size.begin(), "{:011o}", left);
  } else {
    header.size[0] = kBinary;
    for (size_t i = header.size.size(); left != 0; left >>= 8) header.size[--i] = static_cast<char>(left);
  }
  fmt::format_to(header.time.begin(), "{:011o}", static_cast<uint32_t>(status.st_mtim.tv_sec));
  const auto* bytes = reinterpret_cast<const uint8_t*>(&header);
  *fmt::format_to(header.checksum.begin(), "{:06o}", std::accumulate(bytes, bytes + kTarBlock, 0)) = '\0';
  return header;
}

uint64_t TarHeader::file_size() const {
  if (size[0] != kBinary) return leading_number<uint64_t>(text_of(size), 8);
  return std::accumulate(size.begin() + 1, size.end(), uint64_t{0},
                         [](uint64_t high, char byte) { return high << 8 | static_cast<uint8_t>(byte); });
}

// Each step returns 0 or an errno.
class Packer {
 public:
  explicit Packer(int file) : file_(file) { ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_checksumFlag, 1); }

  long add_file(int directory, const std::string& name, std::string_view path);
  long finish() { return add(std::array<std::byte, 2 * kTarBlock>{}, ZSTD_e_end); }

 private:
  long add(Bytes bytes, ZSTD_EndDirective directive = ZSTD_e_continue);

  int file_;
  uint64_t written_ = 0;
  std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context_{ZSTD_createCCtx(), ZSTD_freeCCtx};
  std::vector<std::byte> plain_{kPieceSize};
  std::vector<std::byte> packed_{kPieceSize};
};

long Packer::add(Bytes bytes, ZSTD_EndDirective directive) {
  ZSTD_inBuffer in{bytes.data(), bytes.size()};
  for (size_t left = 1; directive == ZSTD_e_end ? left != 0 : in.pos < in.size;) {
    ZSTD_outBuffer out{packed_.data(), packed_.size()};
    left = ZSTD_compressStream2(context_.get(), &out, &in, directive);
    if (ZSTD_isError(left) != 0) return -ENOMEM;
    if (const long error = write_fully(file_, std::span(packed_).first(out.pos), written_); error < 0)
      return error;
    written_ += out.pos;
  }
  return 0;
}

long Packer::add_file(int directory, const std::string& name, std::string_view path) {
  const auto file = open_data_file(directory, name);
  if (!file) return file.error();
  struct stat status {};
  fstat(file->get(), &status);
  const TarHeader header = TarHeader::of(path, status);
  long error = add(std::as_bytes(std::span(&header, 1)));
  const auto size = static_cast<uint64_t>(status.st_size);
  for (uint64_t done = 0; done < size && error == 0;) {
    const long got = sys::call(SYS_read, file->get(), plain_.data(), std::min(plain_.size(), size - done));
    if (got <= 0) return got < 0 ? got : -EIO;
    error = add(std::span(plain_).first(got));
    done += got;
  }
  constexpr std::array<std::byte, kTarBlock> kPadding{};
  return error < 0 ? error : add(Bytes(kPadding).first(align_up(size, kTarBlock) - size));
}

class Unpacker {
 public:
  Unpacker(const std::string& path, int file, int top) : path_(path), file_(file), top_(top) {}

  Result<> unpack_all();

 private:
  // Returns how much it has read, which is less only at the end.
  Result<size_t> read_some(std::span<std::byte> to);
  Result<> read(std::span<std::byte> to);
  Result<> unpack_file(const TarHeader& header);
  Error bad(std::string cause) const {
    return {.what = fmt::format("cannot unpack the trace '{}'", path_),
            .cause = std::move(cause),
            .remedy = "name a trace's directory, or a whole copy of what `skidless trace pack` wrote"};
  }

  const std::string& path_;
  int file_;
  int top_;
  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  std::vector<std::byte> plain_{kPieceSize};
  std::vector<std::byte> packed_{kPieceSize};
  ZSTD_inBuffer in_{packed_.data()};
  bool has_ended_ = false;
};

Result<size_t> Unpacker::read_some(std::span<std::byte> to) {
  ZSTD_outBuffer out{to.data(), to.size()};
  while (out.pos < out.size && !has_ended_) {
    const size_t hint = ZSTD_decompressStream(context_.get(), &out, &in_);
    if (ZSTD_isError(hint) != 0)
      return bad(fmt::format("it is damaged, or no packed trace: {}", ZSTD_getErrorName(hint)));
    has_ended_ = hint == 0;
    if (has_ended_ || in_.pos < in_.size || out.pos == out.size) continue;
    const long got = sys::call(SYS_read, file_, packed_.data(), packed_.size());
    if (got <= 0) return bad(got < 0 ? describe_errno(got) : "it is truncated");
    in_ = {packed_.data(), static_cast<size_t>(got)};
  }
  return out.pos;
}

Result<> Unpacker::read(std::span<std::byte> to) {
  const auto size = read_some(to);
  if (!size) return size.error();
  return *size == to.size() ? Result<>() : bad("it is truncated, or no packed trace");
}

Result<> Unpacker::unpack_file(const TarHeader& header) {
  const std::string name(text_of(header.name));
  const std::string inside = fmt::format("{}/", kDataDirectory);
  const bool is_data = name.starts_with(inside) && name.find('/', inside.size()) == std::string::npos;
  if (header.type != '0' || (!is_data && name != kManifestName && name != kSummaryName))
    return bad(fmt::format("it holds '{}', which is no file of a trace", printable(name)));
  const Fd file(create_data_file(top_, name));
  long error = file ? 0 : file.get();
  for (uint64_t size = header.file_size(), done = 0; done < size && error == 0; done += plain_.size()) {
    const auto piece = std::span(plain_).first(std::min(plain_.size(), size - done));
    if (auto got = read(std::span(plain_).first(align_up(piece.size(), kTarBlock))); !got) return got;
    error = write_fully(file.get(), piece, done);
  }
  if (error == 0) return {};
  return Error{.what = fmt::format("cannot unpack '{}' of the trace '{}'", printable(name), path_),
               .cause = describe_errno(error),
               .remedy = "set TMPDIR to a place with room for the whole trace"};
}

Result<> Unpacker::unpack_all() {
  for (TarHeader header;;) {
    if (auto got = read(std::as_writable_bytes(std::span(&header, 1))); !got) return got;
    if (header.name[0] == '\0') break;
    if (auto unpacked = unpack_file(header); !unpacked) return unpacked;
  }
  // The checksum comes last.
  while (!has_ended_) {
    if (const auto size = read_some(plain_); !size) return size.error();
  }
  return {};
}

// Starts a process that is nobody's child, and that removes the directory once the result is closed.
Fd lease_on(int top, const std::string& path) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return Fd(-errno);
  const Fd waited_on(ends[0]);
  Fd lease(ends[1]);
  const pid_t child = fork();
  if (child < 0) return Fd(-errno);
  if (child != 0) {
    waitpid(child, nullptr, 0);
    return lease;
  }
  setsid();
  if (fork() != 0) _exit(0);
  for (const std::string& name : names_in(Fd(open("/proc/self/fd", O_RDONLY | O_CLOEXEC)).get())) {
    if (const int fd = leading_number<int>(name); fd != top && fd != waited_on.get()) close(fd);
  }
  close(lease.release());
  for (char byte = 0; ::read(waited_on.get(), &byte, 1) != 0;) continue;
  remove_trace(top, path);
  _exit(0);
}

}  // namespace

Result<> pack(int top, int data, const std::string& path) {
  const Fd file(create_data_file(AT_FDCWD, path));
  long error = file ? 0 : file.get();
  Packer packer(file.get());
  for (const char* name : {kManifestName, kSummaryName}) {
    if (error == 0 && open_data_file(top, name)) error = packer.add_file(top, name, name);
  }
  std::vector<std::string> names = names_in(data);
  std::ranges::sort(names);
  for (const std::string& name : names) {
    if (error == 0 && (StreamFile::parse(name) || stored_hash(name) || name == kWindowName))
      error = packer.add_file(data, name, fmt::format("{}/{}", kDataDirectory, name));
  }
  if (error == 0) error = packer.finish();
  if (error == 0) return {};
  if (file) unlink(path.c_str());
  return Error{
      .what = fmt::format("cannot pack the trace into '{}'", path),
      .cause = error == -EEXIST ? "it exists, and skidless overwrites nothing" : describe_errno(error),
      .remedy = "name a new file in a place that has room, once the recording has ended"};
}

Result<Unpacked> unpack(const std::string& path) {
  const Fd file(sys::call(SYS_open, path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) {
    return Error{.what = fmt::format("cannot open the trace '{}'", path),
                 .cause = describe_errno(file.get()),
                 .remedy = "ask its owner for a copy that you may read"};
  }
  const char* chosen = getenv("TMPDIR");
  std::string place =
      fmt::format("{}/skidless-XXXXXX", chosen != nullptr && chosen[0] != '\0' ? chosen : "/tmp");
  Unpacked unpacked;
  unpacked.top = Fd(
      mkdtemp(place.data()) != nullptr ? sys::call(SYS_open, place.c_str(), O_RDONLY | O_CLOEXEC) : -errno);
  unpacked.lease = unpacked.top ? lease_on(unpacked.top.get(), place) : Fd(unpacked.top.get());
  if (!unpacked.lease) {
    rmdir(place.c_str());
    return Error{.what = fmt::format("cannot make a directory in which to unpack '{}'", path),
                 .cause = describe_errno(unpacked.lease.get()),
                 .remedy = "set TMPDIR to a place that you may write to"};
  }
  mkdirat(unpacked.top.get(), kDataDirectory, kPrivateDirectory);
  if (auto done = Unpacker(path, file.get(), unpacked.top.get()).unpack_all(); !done) return done.error();
  return unpacked;
}

}  // namespace skidless::trace
