#include "runtime/tools/snapshot/snapshot.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>

#include <cstring>

#include "base/fd.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/tools/snapshot/holes.h"

namespace skidless::snapshot {
namespace {

using trace::Backing;
using Piece = MemoryMap::Piece;

// How far down from the end of `room` all is mapped.
GuestAddr bottom_of_stack(GuestRange room) {
  GuestAddr bottom = room.end;
  for (uint64_t step = std::bit_floor(room.size()); step >= kPageSize; step /= 2) {
    if (step <= bottom - room.start && sys::call(SYS_msync, bottom - step, step, MS_ASYNC) == 0)
      bottom = bottom - step;
  }
  return bottom;
}

class Writer {
 public:
  Writer(guest::Machine& machine, Source source, const Sink& sink)
      : machine_(machine), source_(std::move(source)), sink_(sink) {}

  void write();

 private:
  void write_start(const ThreadState& state, uint32_t serial);
  void write_image();
  void write_call(const ThreadState& state);
  void write_memory();
  std::vector<GuestRange> pages_to_read(GuestRange range, const Piece& piece) const;
  void write_pages(GuestRange range, const Piece& piece);
  uint32_t unused_serial();

  guest::Machine& machine_;
  Source source_;
  const Sink& sink_;
  // A process that has given up its user cannot open it.
  Fd pagemap_{sys::call(SYS_open, "/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC)};
  std::vector<std::byte> buffer_{trace::kMaxBytes};
  uint32_t last_serial_ = 0;
};

std::vector<GuestRange> Writer::pages_to_read(GuestRange range, const Piece& piece) const {
  if (piece.backing != Backing::Shared) {
    if (auto pages = private_pages(pagemap_.get(), range)) return std::move(*pages);
  }
  if (piece.backing == Backing::File)
    return piece.was_writable ? std::vector{range} : std::vector<GuestRange>();
  return without(range, holes_in_memory(range));
}

void Writer::write_pages(GuestRange range, const Piece& piece) {
  if (piece.protection == PROT_NONE) sys::call(SYS_mprotect, range.start, range.size(), PROT_READ);
  size_t used = 0;
  const auto flush = [&](GuestAddr end) {
    if (used != 0) sink_(trace::Write{end - used, std::span(buffer_).first(used)});
    used = 0;
  };
  for (GuestAddr at = range.start; at < range.end; at = at + kPageSize) {
    if (used == buffer_.size()) flush(at);
    std::byte* page = &buffer_[used];
    // A guard page, or one past the end of a file, cannot be read.
    const bool is_needed = engine::read_guest(at, page, kPageSize) &&
                           (piece.backing == Backing::File || page[0] != std::byte{} ||
                            std::memcmp(page, page + 1, kPageSize - 1) != 0);
    is_needed ? void(used += kPageSize) : flush(at);
  }
  flush(range.end);
  if (piece.protection == PROT_NONE) sys::call(SYS_mprotect, range.start, range.size(), PROT_NONE);
}

void Writer::write_memory() {
  GuestAddr done;
  for (auto [range, piece] : source_.map.within(guest::layout::kEverywhere)) {
    const GuestAddr bottom = piece.grows_down ? bottom_of_stack({done, range.end}) : range.start;
    done = range.end;
    sink_(piece.record({std::min(bottom, range.start), range.end}));
    for (const GuestRange part : without({bottom, range.end}, source_.left_out)) {
      for (const GuestRange pages : pages_to_read(part, piece)) write_pages(pages, piece);
    }
  }
  if (source_.write_the_rest) source_.write_the_rest();
}

void Writer::write_image() {
  const guest::Image& image = machine_.image;
  sink_(trace::Image{source_.map.program(), image.stack, image.arguments, image.environment, image.vdso,
                     std::as_bytes(std::span(image.auxv))});
}

void Writer::write_start(const ThreadState& state, uint32_t serial) {
  const guest::Thread& thread = *state.thread;
  sink_(trace::Start{source_.sequence, static_cast<uint32_t>(thread.tid),
                     static_cast<uint32_t>(thread.process->pid), serial, state.name});
  sink_(trace::Registers{false, changed_registers(std::nullopt, state.registers)});
  x86::VectorState::Image image;
  sink_(trace::Vectors{thread.cpu.vectors.pack(image)});
  for (const trace::Clone& clone : state.unborn) sink_(clone);
}

void Writer::write_call(const ThreadState& state) {
  if (!state.call) return;
  trace::Event event = *state.call;
  event.sequence = source_.sequence;
  event.tid = state.thread->tid;
  event.instructions = 0;
  event.pc = state.registers.pc;
  event.register_hash = trace::register_hash(state.registers.general, state.registers.fs_base);
  sink_(event);
}

// Each is used up within the snapshot.
uint32_t Writer::unused_serial() {
  const auto is_taken = [&](const ThreadState& state) {
    return std::ranges::count(state.unborn, last_serial_, &trace::Clone::child) != 0;
  };
  last_serial_++;
  while (std::ranges::any_of(source_.threads, is_taken)) last_serial_++;
  return last_serial_;
}

void Writer::write() {
  std::vector<ThreadState>& threads = source_.threads;
  std::ranges::sort(threads, {}, [](const ThreadState& state) {
    const int pid = state.thread->process->pid;
    return std::tuple(pid, state.thread->tid != pid, state.thread->tid);
  });
  // Each thread makes the next.
  uint32_t serial = 0;
  for (size_t i = 0; i < threads.size(); i++) {
    write_start(threads[i], serial);
    if (i == 0) {
      write_memory();
      write_image();
    }
    if (i + 1 == threads.size()) break;
    const bool is_sibling = threads[i + 1].thread->process == threads[i].thread->process;
    serial = unused_serial();
    sink_(trace::Clone{uint64_t{CLONE_VM} | (is_sibling ? CLONE_THREAD | CLONE_SIGHAND : 0), 0, serial});
  }
  for (const ThreadState& state : threads) write_call(state);
}

}  // namespace

void write(guest::Machine& machine, Source source, const Sink& sink) {
  Writer(machine, std::move(source), sink).write();
}

trace::ChangedRegisters changed_registers(const std::optional<x86::Registers>& before,
                                          const x86::Registers& after) {
  trace::ChangedRegisters changed;
  const x86::Registers& old = before ? *before : after;
  const auto compare = [&](size_t index, uint64_t was, uint64_t now) {
    if (!before || was != now) changed.set(index, now);
  };
  for (size_t i = 0; i < after.general.size(); i++) compare(i, old.general[i], after.general[i]);
  compare(trace::kFlagsIndex, old.flags, after.flags);
  compare(trace::kFsIndex, old.fs_base, after.fs_base);
  compare(trace::kGsIndex, old.gs_base, after.gs_base);
  compare(trace::kPcIndex, old.pc.raw, after.pc.raw);
  return changed;
}

}  // namespace skidless::snapshot
