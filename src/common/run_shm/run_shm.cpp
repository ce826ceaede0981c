#include "common/run_shm/run_shm.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstring>

#include "base/lifted_limit.h"
#include "base/text.h"
#include "common/run_shm/region_table.h"

namespace skidless::run_shm {
namespace {

// Changes with the layout, so that a front end and a runtime of different builds refuse each other.
constexpr uint64_t kMagic = 0x04'72'65'67'64'65'6c'73;
constexpr SlotIndex kMaxSlots = 16 << 20;
constexpr SlotIndex kReusableSlots = 32 << 10;
constexpr NoteIndex kMaxNotes = 256;

}  // namespace

struct NoteCell {
  std::atomic<uint32_t> times;  // 0 until the rest is written
  NoteKind kind;
  std::array<char, 376> subject;
  std::array<char, 128> reason;
};

struct RunShm::Header {
  uint64_t magic;
  Settings settings;
  saved_code::Location saved_translations;
  SlotIndex slot_capacity;
  std::atomic<SlotIndex> slots_taken;
  // A stack of free slots. The low half is the top's index plus one; the high half defeats ABA.
  std::atomic<uint64_t> free_top;
  std::atomic<uint32_t> last_serial;
  std::atomic<CodeWrites> code_writes;
  std::atomic<NoteIndex> notes_taken;
  // By kind: notes that found no cell.
  std::array<std::atomic<uint32_t>, 5> notes_dropped;
  std::array<std::atomic<uint32_t>, kReusableSlots> next_free;
  std::array<NoteCell, kMaxNotes> notes;
  RegionTable regions;
  FileSet programs;
};

uint64_t RunShm::offset_of(SlotIndex index) {
  return align_up(sizeof(Header), kPageSize) + uint64_t{index} * sizeof(counts::Slot);
}

RunShm::Header& RunShm::header() const { return *reinterpret_cast<Header*>(mapping_.data()); }

uint64_t RunShm::tool_memory_offset() { return offset_of(kMaxSlots); }

bool RunShm::choose(CodeWrites wanted) {
  CodeWrites chosen = CodeWrites::Undecided;
  return header().code_writes.compare_exchange_strong(chosen, wanted) || chosen == wanted;
}

RegionTable& RunShm::regions() const { return header().regions; }

FileSet& RunShm::programs() const { return header().programs; }

const Settings& RunShm::settings() const { return header().settings; }

saved_code::Location& RunShm::saved_translations() const { return header().saved_translations; }

Result<Fd> RunShm::create(const Settings& settings) {
  const auto failure = [](long error) {
    return Error{.what = "cannot make the shared memory for the counts",
                 .cause = describe_errno(error),
                 .remedy = "allow memfd_create, and files of at least 1 MiB (ulimit -f)"};
  };
  const LiftedLimit lifted(RLIMIT_FSIZE);
  rlimit file_size{};
  sys::call(SYS_getrlimit, RLIMIT_FSIZE, &file_size);
  const uint64_t size = align_down(std::min<uint64_t>(offset_of(kMaxSlots), file_size.rlim_cur), kPageSize);
  if (size <= offset_of(0)) return failure(EFBIG);
  const uint64_t for_tools =
      settings.tool_memory_size + settings.profile_memory_size + settings.hermetic.memory_size();
  const uint64_t whole = for_tools == 0 ? size : tool_memory_offset() + for_tools;
  if (whole > file_size.rlim_cur) {
    return Error{.what = "cannot make the shared memory for the events",
                 .cause = "it is a sparse file, larger than the limit on file sizes",
                 .remedy = "lift the limit (ulimit -f unlimited)"};
  }

  Fd fd(sys::call(SYS_memfd_create, "skidless-counts", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!fd) return failure(fd.get());
  if (const long error = sys::call(SYS_ftruncate, fd.get(), whole); error < 0) return failure(error);
  sys::call(SYS_fcntl, fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL);
  auto mapping = Mapping::shared(fd.get(), 0, offset_of(0));
  if (!mapping) return mapping.error();

  const RunShm shm(std::move(*mapping));
  shm.header().magic = kMagic;
  shm.header().settings = settings;
  shm.header().slot_capacity = static_cast<SlotIndex>((size - offset_of(0)) / sizeof(counts::Slot));
  return fd;
}

Result<RunShm> RunShm::attach(int fd) {
  auto mapping = Mapping::shared(fd, 0, offset_of(0));
  if (!mapping) return mapping.error();
  RunShm shm(std::move(*mapping));
  if (shm.header().magic != kMagic) {
    return Error{.what = "the runtime cannot read the run's counts",
                 .cause = "skidless and skidless-runtime come from different builds",
                 .remedy = "build or install both again"};
  }
  return shm;
}

std::optional<SlotIndex> RunShm::take_slot() {
  Header& shared = header();
  uint64_t top = shared.free_top.load();
  while (static_cast<uint32_t>(top) != 0) {
    const SlotIndex index = (static_cast<uint32_t>(top) - 1) % kReusableSlots;
    const uint64_t below = (top >> 32) + 1;
    if (shared.free_top.compare_exchange_weak(top, below << 32 | shared.next_free[index])) return index;
  }
  SlotIndex index = shared.slots_taken.load();
  while (index < shared.slot_capacity) {
    if (shared.slots_taken.compare_exchange_weak(index, index + 1)) return index;
  }
  return std::nullopt;
}

uint32_t RunShm::take_serial() { return ++header().last_serial; }

void RunShm::give_back(SlotIndex index) {
  Header& shared = header();
  if (shared.settings.slot_per_thread || index >= kReusableSlots) return;
  uint64_t top = shared.free_top.load();
  do {
    shared.next_free[index] = static_cast<uint32_t>(top);
  } while (!shared.free_top.compare_exchange_weak(top, ((top >> 32) + 1) << 32 | (index + 1)));
}

Result<MappedSlot> RunShm::map_slot(int fd, SlotIndex index, uint64_t private_size) {
  auto mapping = Mapping::anonymous(private_size + kPageSize);
  if (!mapping) return mapping.error();
  std::byte* page = mapping->data() + private_size;
  const uint64_t offset = offset_of(index);
  const long result = sys::call(SYS_mmap, page, kPageSize, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd,
                                align_down(offset, kPageSize));
  if (sys::failed(result))
    return Error{.what = "cannot map a thread's counts", .cause = describe_errno(result)};
  return MappedSlot{std::move(*mapping), reinterpret_cast<counts::Slot*>(page + offset % kPageSize), index};
}

std::optional<counts::Counts> RunShm::read_counts(int fd, SlotIndex index) {
  counts::Slot slot{};
  counts::Slot again{};
  // A copy is not atomic. The owner changes `base` whenever it moves counts out of `counter`.
  do {
    if (sys::call(SYS_pread64, fd, &again, sizeof again, offset_of(index)) != sizeof again)
      return std::nullopt;
    sys::call(SYS_pread64, fd, &slot, sizeof slot, offset_of(index));
  } while (slot.base != again.base);
  return slot.counts();
}

NoteIndex RunShm::add_note(NoteKind kind, std::string_view subject, std::string_view reason) {
  Header& shared = header();
  subject = subject.substr(0, sizeof NoteCell::subject);
  reason = reason.substr(0, sizeof NoteCell::reason);
  NoteIndex index = 0;
  for (; index < std::min(shared.notes_taken.load(), kMaxNotes); index++) {
    NoteCell& cell = shared.notes[index];
    if (cell.kind == kind && text_of(cell.subject) == subject && text_of(cell.reason) == reason) {
      cell.times++;
      return index;
    }
  }
  if (index < kMaxNotes) index = shared.notes_taken++;
  if (index >= kMaxNotes) {
    shared.notes_dropped[static_cast<size_t>(kind)]++;
    return kMaxNotes + static_cast<NoteIndex>(kind);
  }
  NoteCell& cell = shared.notes[index];
  cell.kind = kind;
  subject.copy(cell.subject.data(), subject.size());
  reason.copy(cell.reason.data(), reason.size());
  cell.times++;
  return index;
}

void RunShm::retract_note(NoteIndex index) {
  (index < kMaxNotes ? header().notes[index].times : header().notes_dropped[index - kMaxNotes])--;
}

Result<std::vector<ThreadCounts>> RunShm::read_threads(int fd) const {
  std::vector<ThreadCounts> threads;
  const SlotIndex taken = std::min(header().slots_taken.load(), header().slot_capacity);
  if (taken == 0) return threads;
  const auto mapping = Mapping::shared(fd, offset_of(0), taken * sizeof(counts::Slot));
  if (!mapping) return mapping.error();
  for (SlotIndex index = 0; index < taken; index++) {
    const counts::Slot& slot = reinterpret_cast<const counts::Slot*>(mapping->data())[index];
    if (slot.state == counts::Slot::State::Unused) continue;
    threads.push_back({slot.pid, slot.tid, slot.process, std::string(text_of(slot.name)), slot.state,
                       slot.collected(), index});
  }
  return threads;
}

std::vector<Note> RunShm::read_notes() const {
  const Header& shared = header();
  std::vector<Note> notes;
  for (const NoteCell& cell : std::span(shared.notes).first(std::min(shared.notes_taken.load(), kMaxNotes))) {
    if (cell.times == 0) continue;
    notes.push_back(
        {cell.kind, std::string(text_of(cell.subject)), std::string(text_of(cell.reason)), cell.times});
  }
  for (const NoteKind kind : {NoteKind::Uncounted, NoteKind::Refused, NoteKind::Failed, NoteKind::Warning}) {
    if (const uint32_t times = shared.notes_dropped[static_cast<size_t>(kind)]; times != 0) {
      notes.push_back({kind, "others", "the list of names is full", times});
    }
  }
  return notes;
}

}  // namespace skidless::run_shm
