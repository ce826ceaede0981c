#include "runtime/tools/record/uring.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include "runtime/tools/record/syscalls.h"

namespace skidless::record {
namespace {

using guest::Syscall;

// Newer than Debian 12's headers.
constexpr uint32_t kSetupNoSqArray = 1 << 16;

constexpr uint32_t kRecordableSetup =
    IORING_SETUP_IOPOLL | IORING_SETUP_CQSIZE | IORING_SETUP_CLAMP | IORING_SETUP_ATTACH_WQ |
    IORING_SETUP_R_DISABLED | IORING_SETUP_SUBMIT_ALL | IORING_SETUP_COOP_TASKRUN |
    IORING_SETUP_TASKRUN_FLAG | IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN | kSetupNoSqArray;
// The guest always finds the polling thread asleep, and so enters the ring with each batch.
constexpr uint32_t kPolling = IORING_SETUP_SQPOLL | IORING_SETUP_SQ_AFF;
constexpr uint32_t kRecordableFeatures = (IORING_FEAT_RSRC_TAGS - 1) | IORING_FEAT_LINKED_FILE;

}  // namespace

// The kernel insists on choosing the address, so this is no Mapping.
class KernelMemory : NonCopyable {
 public:
  ~KernelMemory() {
    if (size_ != 0) sys::call(SYS_munmap, address_, size_);
  }

  // Does nothing the second time. Returns 0 or an errno.
  long map(int fd, uint64_t offset, size_t size) {
    if (size_ != 0) return 0;
    address_ = sys::call(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, offset);
    if (sys::failed(address_)) return address_;
    size_ = size;
    return 0;
  }
  template <typename T>
  T& at(size_t offset) const {
    return *reinterpret_cast<T*>(address_ + offset);
  }

 private:
  long address_ = 0;
  size_t size_ = 0;
};

class Urings::Ring {
 public:
  Ring(Recording& recording, const io_uring_params& params)
      : requests(std::make_unique<UringRequests>(recording)), params_(params) {}

  // Null for an offset that names no part.
  GuestRange* part_at(uint64_t offset) {
    return offset == IORING_OFF_SQ_RING   ? &sq_
           : offset == IORING_OFF_CQ_RING ? &cq_
           : offset == IORING_OFF_SQES    ? &sqes_
                                          : nullptr;
  }
  bool overlaps(GuestRange range) const {
    return sq_.overlaps(range) || cq_.overlaps(range) || sqes_.overlaps(range);
  }
  bool is_mapped() const { return !sq_.empty() || !cq_.empty(); }
  long mapped(int fd, uint64_t offset, GuestRange range);
  bool is_polled() const { return (params_.flags & IORING_SETUP_SQPOLL) != 0; }
  // Until the kernel's ring holds that many, or all. Returns how many that is.
  uint32_t copy_requests(uint32_t count);
  void synchronize();

  std::unique_ptr<UringRequests> requests;

 private:
  // One mapping can serve for both rings.
  GuestAddr sq() const { return (sq_.empty() ? cq_ : sq_).start; }
  GuestAddr cq() const { return (cq_.empty() ? sq_ : cq_).start; }
  std::atomic<uint32_t>& word(uint32_t offset) const { return rings_.at<std::atomic<uint32_t>>(offset); }
  static uint32_t guests_word(GuestAddr address) { return engine::read_guest<uint32_t>(address).value_or(0); }
  static void show(GuestAddr address, uint32_t value) {
    if (guests_word(address) != value) std::ignore = engine::write_guest(address, value);
  }

  io_uring_params params_;
  KernelMemory rings_;
  KernelMemory entries_;
  GuestRange sq_;
  GuestRange cq_;
  GuestRange sqes_;
  bool needs_header_ = false;
  uint32_t shown_tail_ = 0;
};

long Urings::Ring::mapped(int fd, uint64_t offset, GuestRange range) {
  const size_t size = std::max(params_.sq_off.array + params_.sq_entries * sizeof(uint32_t),
                               params_.cq_off.cqes + params_.cq_entries * sizeof(io_uring_cqe));
  long error = rings_.map(fd, IORING_OFF_SQ_RING, size);
  if (error == 0) error = entries_.map(fd, IORING_OFF_SQES, params_.sq_entries * sizeof(io_uring_sqe));
  if (error < 0) return error;
  *part_at(offset) = range;
  needs_header_ |= offset != IORING_OFF_SQES;
  return 0;
}

uint32_t Urings::Ring::copy_requests(uint32_t count) {
  if (!is_mapped() || sqes_.empty()) return 0;
  const io_sqring_offsets& offsets = params_.sq_off;
  const bool has_array = (params_.flags & kSetupNoSqArray) == 0;
  const uint32_t head = word(offsets.head);
  count = std::min({count, guests_word(sq() + offsets.tail) - head, params_.sq_entries});
  requests->begin_batch();
  for (uint32_t tail = word(offsets.tail); tail - head < count; word(offsets.tail) = ++tail) {
    const uint32_t slot = tail & (params_.sq_entries - 1);
    const uint32_t place = offsets.array + slot * sizeof(uint32_t);
    const uint32_t index = has_array ? guests_word(sq() + place) : slot;
    // The kernel drops an entry with a bad index.
    if (has_array) word(place) = index < params_.sq_entries ? slot : index;
    if (index >= params_.sq_entries) continue;
    const auto entry = engine::read_guest<io_uring_sqe>(sqes_.start + index * sizeof(io_uring_sqe));
    entries_.at<io_uring_sqe>(slot * sizeof(io_uring_sqe)) = requests->start(entry.value_or(io_uring_sqe{}));
  }
  return count;
}

// A completion keeps its place in the kernel's ring until the guest has consumed its copy. So the kernel
// knows when the ring is readable or full.
void Urings::Ring::synchronize() {
  if (!is_mapped()) return;
  const io_cqring_offsets& offsets = params_.cq_off;
  // For the masks and sizes. The new mapping is the guest's only once mmap has returned.
  if (std::exchange(needs_header_, false)) {
    for (const GuestAddr start : {sq(), cq()})
      std::ignore = engine::write_guest(start, &rings_.at<std::byte>(0), offsets.cqes);
  }
  for (const uint32_t tail = word(offsets.tail); shown_tail_ != tail; shown_tail_++) {
    const size_t place = offsets.cqes + (shown_tail_ & (params_.cq_entries - 1)) * sizeof(io_uring_cqe);
    std::ignore = engine::write_guest(cq() + place, requests->complete(rings_.at<UringCompletion>(place)));
  }
  show(cq() + offsets.tail, shown_tail_);
  show(cq() + offsets.overflow, word(offsets.overflow));
  for (const uint32_t offset : {params_.sq_off.head, params_.sq_off.dropped})
    show(sq() + offset, word(offset));
  show(sq() + params_.sq_off.flags, word(params_.sq_off.flags) | (is_polled() ? IORING_SQ_NEED_WAKEUP : 0));
  word(offsets.flags) = guests_word(cq() + offsets.flags);
  if (const uint32_t head = guests_word(cq() + offsets.head); shown_tail_ - head <= params_.cq_entries)
    word(offsets.head) = head;
}

Urings::Urings(Recording& recording) : recording_(recording) {}
Urings::~Urings() = default;

long Urings::set_up(Context& context, const Syscall& call) {
  guest::Machine& machine = context.thread->machine;
  auto params = engine::read_guest<io_uring_params>({call.args[1]});
  if (!params) return -EFAULT;
  if (const uint32_t flags = params->flags & ~(kRecordableSetup | kPolling); flags != 0) {
    machine.refuse(fmt::format("io_uring setup flags {:#x}", flags),
                   "the recorder copies only rings of the usual form");
    return -EINVAL;
  }
  const uint32_t asked = params->flags;
  if ((asked & IORING_SETUP_SQPOLL) != 0) params->flags = (asked & ~kPolling) | IORING_SETUP_SUBMIT_ALL;
  Fd ring(sys::call(SYS_io_uring_setup, call.args[0], &*params));
  params->flags = asked;
  if (!ring) return ring.get();
  params->features &= kRecordableFeatures;
  if (!engine::write_guest({call.args[1]}, *params)) return -EFAULT;
  std::unique_ptr<Ring>& known = rings_[context.descriptors->at(ring.get()).id];
  if (known && known->is_mapped()) {
    machine.refuse("a second io_uring", "this kernel gives all rings the same inode");
    return -ENOSYS;
  }
  known = std::make_unique<Ring>(recording_, *params);
  return ring.release();
}

long Urings::perform(Context& context, const Syscall& call) {
  if (call.number == SYS_io_uring_setup) return set_up(context, call);
  const Descriptor file = context.descriptors->at(call.args[0]);
  if (!file || context.thread->own_fds->contains(static_cast<int>(call.args[0]))) return -EBADF;
  const auto found = rings_.find(file.id);
  if (found == rings_.end()) {
    context.thread->machine.refuse("an io_uring that the process has not made itself",
                                   "its rings are private to their maker's recorder");
    return -EOPNOTSUPP;
  }
  if (call.number == SYS_io_uring_register) return found->second->requests->perform_register(call);
  const bool is_polled = found->second->is_polled();
  const uint32_t count = found->second->copy_requests(is_polled ? UINT32_MAX : call.args[1]);
  Syscall entered = call;
  if (is_polled) entered.args[1] = count;
  const bool waits = (call.args[3] & IORING_ENTER_GETEVENTS) != 0 && static_cast<uint32_t>(call.args[2]) != 0;
  perform_described(recording_, context, entered, waits);
  return is_polled && entered.result >= 0 ? static_cast<uint32_t>(call.args[1]) : entered.result;
}

bool Urings::stands_in_for(FileId file, uint64_t offset) const {
  const auto found = rings_.find(file);
  const GuestRange* part = found != rings_.end() ? found->second->part_at(offset) : nullptr;
  return part != nullptr && part->empty();
}

long Urings::mapped(FileId file, int fd, uint64_t offset, GuestRange range) {
  const auto found = rings_.find(file);
  return found != rings_.end() ? found->second->mapped(fd, offset, range) : -EINVAL;
}

void Urings::forget(GuestRange range) {
  std::erase_if(rings_, [&](const auto& entry) {
    Ring& ring = *entry.second;
    if (!ring.overlaps(range)) return false;
    if (ring.requests->is_busy()) abandoned_.push_back(std::move(ring.requests));
    return true;
  });
}

void Urings::start_afresh() {
  rings_.clear();
  abandoned_.clear();
}

void Urings::synchronize_all() {
  for (const auto& [file, ring] : rings_) ring->synchronize();
}

}  // namespace skidless::record
