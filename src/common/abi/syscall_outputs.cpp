#include "common/abi/syscall_outputs.h"

#include <sys/socket.h>
#include <sys/uio.h>

#include <climits>
#include <cstring>
#include <vector>

#include "common/abi/output_buffer.h"
#include "common/abi/scratch.h"
#include "common/abi/table/words.h"

namespace skidless::abi {
namespace {

constexpr long kNotStarted = -513;
// The kernel moves no more in one call.
constexpr uint64_t kLargestRoom = align_down(INT_MAX, kPageSize);
// Stands in for an address that faults now, since another thread might map it while the call waits.
constexpr uint64_t kFaultingAddress = 1;
// O_DIRECT needs a scratch copy that is as well aligned as the buffer.
constexpr uint64_t kSectorSize = 512;

// With MSG_TRUNC, TCP counts the bytes but does not copy them.
bool may_discard(long number, const sys::Args& args) {
  if (number != SYS_recvfrom && number != SYS_recvmsg && number != SYS_recvmmsg) return false;
  return (args[number == SYS_recvmsg ? 2 : 3] & MSG_TRUNC) != 0;
}

// Lists the buffers of one call. Each step takes an address that the caller gave, and returns the one
// that the kernel gets.
class Survey {
 public:
  Survey(std::vector<OutputBuffer>& buffers, Scratch& scratch, SyscallMemory& memory, bool redirect)
      : buffers_(buffers), scratch_(scratch), memory_(memory), redirect_(redirect) {}

  void call(long number, sys::Args& args);
  bool ran_out_of_memory() const { return ran_out_of_memory_; }
  bool ends_at_fault() const { return ends_at_fault_; }

 private:
  uint64_t argument(uint64_t address, Arg arg, uint64_t count, const sys::Args& args);
  uint64_t buffer(OutputBuffer buffer);
  bool look_before(OutputBuffer& buffer, bool moves);
  uint64_t indirect(uint64_t address, Arg arg);
  uint64_t vectors(uint64_t address, uint64_t count, OutputBuffer each);
  uint64_t messages(uint64_t address, uint64_t count, bool is_array);
  void message(GuestAddr home, msghdr& copy, long min_result, bool is_array);
  void field(GuestAddr home, void* copy, uint16_t size, long min_result);

  std::byte* take(size_t size, size_t alignment = alignof(std::max_align_t)) {
    std::byte* memory = scratch_.take(size, alignment);
    ran_out_of_memory_ |= memory == nullptr;
    return memory;
  }
  std::byte* take_before_fault(size_t size) {
    std::byte* memory = scratch_.take_before_fault(size);
    ran_out_of_memory_ |= memory == nullptr;
    return memory;
  }
  // Null if it faults.
  template <typename T>
  T* copy_of(uint64_t address, size_t count) {
    std::byte* copy = take(count * sizeof(T));
    return copy != nullptr && memory_.read({address}, copy, count * sizeof(T)) ? reinterpret_cast<T*>(copy)
                                                                               : nullptr;
  }
  uint64_t word_at(uint64_t address) {
    uint32_t word = 0;
    return memory_.read({address}, &word, sizeof word) ? word : 0;
  }
  uint64_t faulting(uint64_t address) const { return redirect_ ? kFaultingAddress : address; }

  std::vector<OutputBuffer>& buffers_;
  Scratch& scratch_;
  SyscallMemory& memory_;
  bool redirect_;
  bool may_discard_ = false;
  bool ran_out_of_memory_ = false;
  bool ends_at_fault_ = false;
};

void Survey::call(long number, sys::Args& args) {
  const Description description(number, args);
  may_discard_ = may_discard(number, args);
  // Backwards, so that a length word has its scratch copy before the buffer that it measures.
  for (size_t i = args.size(); i-- != 0;) {
    const Arg arg = description.arg(i);
    if (arg.shape == Shape::None || args[i] == 0) continue;
    uint64_t count = 0;
    if (arg.shape != Shape::SelfSized && arg.shape != Shape::Indirect)
      count = description.arg(arg.by).type == Type::Int ? static_cast<uint32_t>(args[arg.by]) : args[arg.by];
    args[i] = argument(args[i], arg, count, args);
  }
}

uint64_t Survey::argument(uint64_t address, Arg arg, uint64_t count, const sys::Args& args) {
  OutputBuffer plain{.home = {address}, .arg = arg, .min_result = arg.has(Arg::OnlyIfPositive) ? 1 : 0};
  const uint64_t units = std::min(count, kLargestRoom);
  switch (arg.shape) {
    case Shape::None:
    case Shape::Fixed: plain.room = arg.head; break;
    case Shape::Array: plain.room = arg.head + units * arg.unit; break;
    case Shape::Bits: plain.room = align_up(units, 64) / 8; break;
    case Shape::Pages: plain.room = align_up(count, kPageSize) / kPageSize; break;
    case Shape::SelfSized: plain.room = arg.head + word_at(address + arg.by) * arg.unit; break;
    case Shape::LengthWord:
      plain.length_word = {args[arg.by]};
      plain.room = word_at(args[arg.by]);
      break;
    case Shape::Indirect: return indirect(address, arg);
    case Shape::Vectors: return vectors(address, count, {.arg = filled(counted_by(0))});
    case Shape::Message: return messages(address, 1, false);
    case Shape::MessageArray: return messages(address, std::min<uint64_t>(count, IOV_MAX), true);
  }
  if (may_discard_) plain.arg = arg | Arg::HasHoles;
  return buffer(plain);
}

uint64_t Survey::buffer(OutputBuffer buffer) {
  const uint64_t address = buffer.home.raw;
  if (address == 0 || buffer.room == 0) return address;
  const uint64_t room = buffer.room = std::min(buffer.room, kLargestRoom);
  const bool moves = redirect_ && !buffer.arg.has(Arg::InPlace);
  const bool is_data = buffer.arg.extent == Extent::Result || buffer.arg.extent == Extent::Word;
  if (is_data) {
    buffer.room = memory_.writable_size(GuestRange::sized(buffer.home, std::min(room, UINT64_MAX - address)));
    ends_at_fault_ |= buffer.room < room;
    if (buffer.room == 0) return moves ? kFaultingAddress : address;
  }
  if (!look_before(buffer, moves)) return kFaultingAddress;
  if (moves) {
    // The kernel must fault where it would have, and keep the rest of its data.
    const bool may_be_direct = address % kSectorSize == 0 && room >= kSectorSize;
    buffer.redirected = buffer.room < room && is_data ? take_before_fault(buffer.room)
                        : may_be_direct               ? take(room, kPageSize)
                                                      : take(room);
    if (buffer.redirected == nullptr) return kFaultingAddress;
    if (buffer.before != nullptr) std::memcpy(buffer.redirected, buffer.before, buffer.room);
  }
  buffers_.push_back(buffer);
  return moves ? sys::word(buffer.redirected) : address;
}

// Keeps the buffer's old bytes where they are needed, and cuts its room to those. Returns false if the call
// is to fault: the kernel then keeps its data, as it does natively.
bool Survey::look_before(OutputBuffer& buffer, bool moves) {
  const Arg arg = buffer.arg;
  // Data is written without gaps, and its buffers are too big to copy in.
  const bool is_data = arg.shape == Shape::Array && arg.extent != Extent::Changes && !arg.has(Arg::HasHoles);
  const bool is_compared = arg.extent == Extent::Changes || arg.has(Arg::AlsoOnFailure);
  if (!is_compared && (!moves || is_data)) {
    std::byte probe{};
    return !moves || memory_.read(buffer.home, &probe, 1);
  }
  std::byte* before = take(buffer.room);
  if (before == nullptr) return false;
  const bool needs_all =
      !arg.has(Arg::Lenient) && (arg.extent == Extent::Changes || arg.extent == Extent::Whole);
  const uint64_t needed = needs_all ? buffer.room : 1;
  buffer.room = read_prefix(memory_, buffer.home, before, buffer.room);
  buffer.before = before;
  return !moves || buffer.room >= needed;
}

uint64_t Survey::indirect(uint64_t address, Arg arg) {
  auto* halves = copy_of<uint64_t>(address, 2);
  if (halves == nullptr) return faulting(address);
  uint64_t& size = halves[arg.by / 8];
  uint64_t& pointer = halves[1 - arg.by / 8];
  const bool moves = redirect_ && !arg.has(Arg::InPlace);
  const uint64_t given = moves ? sys::word(halves) : address;
  if (arg.extent == Extent::Word) field({address + arg.by}, &size, sizeof(uint32_t), 0);
  arg.head = 0;
  pointer = buffer(
      {.home = {pointer}, .room = static_cast<uint32_t>(size), .arg = arg, .length_word = {given + arg.by}});
  return given;
}

uint64_t Survey::vectors(uint64_t address, uint64_t count, OutputBuffer each) {
  if (count == 0 || count > IOV_MAX) return address;
  auto* copy = copy_of<iovec>(address, count);
  if (copy == nullptr) return faulting(address);
  if (may_discard_) each.arg = each.arg | Arg::HasHoles;
  for (iovec& vector : std::span(copy, count)) {
    each.home = {sys::word(vector.iov_base)};
    each.room = std::min(vector.iov_len, kLargestRoom - each.preceding);
    vector.iov_base = reinterpret_cast<void*>(buffer(each));
    each.preceding += each.room;
  }
  return redirect_ ? sys::word(copy) : address;
}

uint64_t Survey::messages(uint64_t address, uint64_t count, bool is_array) {
  if (count == 0) return address;
  auto* first =
      is_array ? reinterpret_cast<msghdr*>(copy_of<mmsghdr>(address, count)) : copy_of<msghdr>(address, 1);
  if (first == nullptr && is_array) {
    // The kernel fills the messages before the first that faults.
    const size_t size = memory_.writable_size(GuestRange::sized({address}, count * sizeof(mmsghdr)));
    count = size / sizeof(mmsghdr);
    std::byte* copy = count != 0 ? take_before_fault(count * sizeof(mmsghdr)) : nullptr;
    if (copy != nullptr && memory_.read({address}, copy, count * sizeof(mmsghdr)))
      first = reinterpret_cast<msghdr*>(copy);
    ends_at_fault_ = true;
  }
  if (first == nullptr) return faulting(address);
  for (size_t i = 0; i < count; i++) {
    msghdr& copy = is_array ? reinterpret_cast<mmsghdr*>(first)[i].msg_hdr : *first;
    message({address + i * sizeof(mmsghdr)}, copy, is_array ? i + 1 : 0, is_array);
  }
  return redirect_ ? sys::word(first) : address;
}

void Survey::message(GuestAddr home, msghdr& copy, long min_result, bool is_array) {
  const GuestAddr given = redirect_ ? GuestAddr{sys::word(&copy)} : home;
  const auto part = [&](void*& pointer, uint64_t room, size_t length_offset, Arg arg) {
    pointer =
        reinterpret_cast<void*>(buffer({{sys::word(pointer)}, room, arg, min_result, given + length_offset}));
  };
  const auto own = [&](size_t offset, uint16_t size) {
    field(home + offset, reinterpret_cast<std::byte*>(&copy) + offset, size, min_result);
  };
  if (copy.msg_name != nullptr) own(offsetof(msghdr, msg_namelen), sizeof copy.msg_namelen);
  own(offsetof(msghdr, msg_controllen), sizeof copy.msg_controllen + sizeof copy.msg_flags);
  if (is_array) own(offsetof(mmsghdr, msg_len), sizeof(uint32_t));
  part(copy.msg_name, copy.msg_namelen, offsetof(msghdr, msg_namelen), sized_by_word(0));
  part(copy.msg_control, copy.msg_controllen, offsetof(msghdr, msg_controllen), sized_by_word(0));
  OutputBuffer data{.arg = filled(counted_by(0)),
                    .min_result = min_result,
                    .length_word = given + offsetof(mmsghdr, msg_len)};
  if (is_array) data.arg.extent = Extent::Word;
  copy.msg_iov = reinterpret_cast<iovec*>(vectors(sys::word(copy.msg_iov), copy.msg_iovlen, data));
}

// An output inside a structure that has been copied already.
void Survey::field(GuestAddr home, void* copy, uint16_t size, long min_result) {
  buffers_.push_back({.home = home,
                      .room = size,
                      .arg = out(size),
                      .min_result = min_result,
                      .redirected = redirect_ ? static_cast<std::byte*>(copy) : nullptr});
}

}  // namespace

struct SyscallOutputs::State {
  std::vector<OutputBuffer> buffers;
  Scratch scratch;
  bool ran_out_of_memory = false;
  bool may_exceed_result = false;
  bool is_lent = false;
};

SyscallOutputs::SyscallOutputs() : state_(std::make_unique<State>()) {}
SyscallOutputs::~SyscallOutputs() = default;

void SyscallOutputs::prepare(long number, sys::Args& args, SyscallMemory& memory, bool redirect) {
  state_->buffers.clear();
  state_->scratch.give_back_all();
  state_->is_lent = false;
  Survey survey(state_->buffers, state_->scratch, memory, redirect);
  survey.call(number, args);
  state_->ran_out_of_memory = survey.ran_out_of_memory();
  // A pipe or socket does not count the piece in which it faulted.
  state_->may_exceed_result = survey.ends_at_fault();
}

std::vector<GuestRange> SyscallOutputs::rooms() const {
  std::vector<GuestRange> ranges;
  for (const OutputBuffer& buffer : state_->buffers)
    ranges.push_back(GuestRange::sized(buffer.home, buffer.room));
  return ranges;
}

std::byte* SyscallOutputs::lend(GuestRange range) {
  for (const OutputBuffer& buffer : state_->buffers) {
    if (buffer.redirected == nullptr ||
        range.clipped_to(GuestRange::sized(buffer.home, buffer.room)) != range)
      continue;
    state_->is_lent = true;
    return buffer.redirected + (range.start - buffer.home);
  }
  return nullptr;
}

bool SyscallOutputs::may_be_direct(long result) const {
  const auto is_aligned = [](const OutputBuffer& buffer) { return buffer.room % kSectorSize == 0; };
  return result % kPageSize != 0 && std::ranges::all_of(state_->buffers, is_aligned);
}

void SyscallOutputs::distrust_result() { state_->may_exceed_result = true; }

long SyscallOutputs::finish(long result, SyscallMemory& memory) {
  bool copied = true;
  if (result != kNotStarted) {
    for (const OutputBuffer& buffer : state_->buffers)
      copied &= buffer.finish(result, state_->may_exceed_result, memory);
  }
  state_->buffers.clear();
  if (!state_->is_lent) state_->scratch.give_back_all();
  if (result == -EFAULT && state_->ran_out_of_memory) return -ENOMEM;
  return copied ? result : -EFAULT;
}

}  // namespace skidless::abi
