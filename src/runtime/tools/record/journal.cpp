#include "runtime/tools/record/journal.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/text.h"
#include "common/trace/file_store.h"
#include "runtime/tools/record/mapped_files.h"
#include "runtime/tools/snapshot/snapshot.h"

namespace skidless::record {

using guest::OwnFd;

void Journal::open(guest::Thread& thread, trace::StreamFile name) {
  writer_.reset();
  last_speaker_ = nullptr;
  counted_size_ = 0;
  file_ = name;
  if (has_failed()) return;
  guest::OwnFds& own_fds = *thread.own_fds;
  const int inherited = own_fds.get(OwnFd::TraceStream);
  auto file = trace::StreamWriter::create(own_fds.get(OwnFd::TraceDirectory), name);
  if (!file && file.error() == -EMFILE && sys::call(SYS_close, inherited) == 0)
    file = trace::StreamWriter::create(own_fds.get(OwnFd::TraceDirectory), name);
  if (!file) return fail(file.error());
  if (file->get() == inherited) {
    sys::call(SYS_fcntl, file->release(), F_SETFD, 0);
  } else if (inherited < 0 || sys::call(SYS_dup3, file->get(), inherited, 0) < 0) {
    if (!own_fds.adopt(thread, OwnFd::TraceStream, file->get())) return fail(-EMFILE);
    file->release();
  }
  writer_.emplace(name);
}

void Journal::begin_snapshot(trace::Epoch epoch) {
  seal();
  open(*runner_->thread, {file_.id, epoch, trace::StreamFile::Kind::Snapshot});
  // Whatever is added now is part of the snapshot's first event.
  last_speaker_ = runner_;
}

void Journal::end_snapshot() {
  seal();
  open(*runner_->thread, {file_.id, file_.epoch});
}

void Journal::count_size() {
  if (!writer_ || file_.kind != trace::StreamFile::Kind::Events || writer_->size() <= counted_size_) return;
  const uint64_t size = align_up(writer_->size(), kPageSize);
  run_.epoch_bytes += size - std::exchange(counted_size_, size);
}

void Journal::renew_stream() {
  const auto [directory, stream] = files();
  const LiftedLimit spare(RLIMIT_NOFILE);
  const Fd renewed(sys::call(SYS_openat, directory, file_.name().c_str(), O_RDWR | O_NOFOLLOW));
  const long error = renewed ? sys::call(SYS_dup3, renewed.get(), stream, 0) : renewed.get();
  // If the file has left the window, so has the older one.
  if (error < 0 && error != -ENOENT) fail(error);
}

trace::StreamWriter::Files Journal::files() const {
  const guest::OwnFds& own_fds = *runner_->thread->own_fds;
  return {own_fds.get(OwnFd::TraceDirectory), own_fds.get(OwnFd::TraceStream)};
}

void Journal::fail(long error) {
  int none = 0;
  run_.session.failure.compare_exchange_strong(none, static_cast<int>(-error));
}

void Journal::seal() {
  if (!writer_ || has_failed()) return;
  if (const long error = writer_->seal(files()); error < 0) fail(error);
  count_size();
}

long Journal::with_spare_descriptor(const auto& attempt) {
  long error = attempt();
  if (error != -EMFILE) return error;
  const auto [directory, stream] = files();
  sys::call(SYS_close, stream);
  error = attempt();
  Fd reopened(sys::call(SYS_openat, directory, file_.name().c_str(), O_RDWR | O_NOFOLLOW));
  if (reopened.get() != stream) reopened = Fd(sys::call(SYS_fcntl, reopened.get(), F_DUPFD, stream));
  if (reopened.get() == stream) {
    reopened.release();
    return error;
  }
  // A thread that was in a call has taken the number.
  runner_->thread->own_fds->forget(OwnFd::TraceStream);
  return -EMFILE;
}

Result<trace::FileHash, long> Journal::store_file(int fd, uint64_t offset, uint64_t size) {
  trace::FileHash hash;
  const long error = with_spare_descriptor([&] {
    const auto stored = trace::store_file(directory(), fd, offset, size, ++run_.last_unique);
    if (stored) hash = *stored;
    return stored ? 0 : stored.error();
  });
  if (error < 0) return error;
  return hash;
}

Result<trace::FileHash, long> Journal::store_whole_file(int fd, const struct stat& status) {
  // There, a store through a mapping leaves the file's times as they are.
  if (is_in_memory(fd)) return store_file(fd, 0, status.st_size);
  const trace::SharedFiles& shared = run_.session.shared_files;
  if (const auto hash = shared.take(directory(), status)) return *hash;
  const auto stored = store_file(fd, 0, status.st_size);
  if (stored) shared.offer(directory(), status, *stored, ++run_.last_unique);
  return stored;
}

long Journal::write_window(const trace::Window& window) {
  return with_spare_descriptor([&] { return trace::write_window(directory(), window); });
}

void Journal::append(const trace::Record& record) {
  if (!writer_ || has_failed()) return;
  if (const long error = with_spare_descriptor([&] { return writer_->append(files(), record); }); error < 0)
    fail(error);
  if (!memory_map || file_.kind != trace::StreamFile::Kind::Events) return;
  memory_map->follow(record);
  count_size();
}

void Journal::set_runner(Context* runner) {
  runner_ = runner;
  observe_writes(runner != nullptr);
  if (runner != nullptr && std::exchange(runner->has_stale_stream, false)) renew_stream();
}

void Journal::start_thread(uint32_t serial) {
  Context& context = *runner_;
  const guest::Thread& thread = *context.thread;
  context.name = thread.cpu.slot().name;
  context.at_last_event = context.after_last_event = thread.cpu.retired();
  context.event = Context::OpenEvent{};
  context.is_alive = true;
  last_speaker_ = runner_;
  append(trace::Start{run_.session.sequence++, static_cast<uint32_t>(thread.tid),
                      static_cast<uint32_t>(thread.process->pid), serial, text_of(context.name)});
  next_time_ = 0;
  append_time();
}

void Journal::append_time() {
  const uint64_t now = (monotonic_time() - run_.session.start_time) / 1000;
  if (now < next_time_) return;
  next_time_ = now + trace::kTimeStep;
  append(trace::Time{now});
}

void Journal::append_event(Context& context, trace::Event event) {
  const engine::Cpu& cpu = context.thread->cpu;
  event.sequence = run_.session.sequence++;
  event.tid = context.thread->tid;
  if (event.cause != trace::Cause::Resume) {
    context.after_last_event = cpu.retired();
    event.instructions = cpu.retired() - std::exchange(context.at_last_event, cpu.retired());
    event.pc = cpu.registers.pc;
    event.register_hash = trace::register_hash(cpu.registers.general, cpu.registers.fs_base);
  }
  last_speaker_ = &context;
  append(event);
  append_time();
}

void Journal::begin(trace::Event event, std::optional<uint8_t> instruction_length) {
  const engine::Cpu& cpu = runner_->thread->cpu;
  append_event(*runner_, event);
  runner_->event = {cpu.registers, cpu.vectors.generation(), instruction_length, event};
}

void Journal::finish() {
  Context& context = *runner_;
  if (!context.event) return;
  const engine::Cpu& cpu = context.thread->cpu;
  Context::OpenEvent& before = *context.event;
  const bool undone = before.instruction_length && cpu.retired() == context.at_last_event;
  // A replay moves past the instruction by itself.
  if (before.registers && !undone) before.registers->pc.raw += before.instruction_length.value_or(0);
  const trace::Registers registers{undone, snapshot::changed_registers(before.registers, cpu.registers)};
  // For a call, that also says that it has returned.
  if (before.instruction_length || registers.changed.mask != 0) add(registers);
  if (!before.registers || before.vector_generation != cpu.vectors.generation()) {
    x86::VectorState::Image image;
    add(trace::Vectors{cpu.vectors.pack(image)});
  }
  if (std::exchange(context.name, cpu.slot().name) != cpu.slot().name)
    add(trace::Rename{text_of(context.name)});
  context.event.reset();
  context.after_last_event = cpu.retired();
}

void Journal::pause() {
  if (!runner_->event && runner_->thread->cpu.retired() != runner_->after_last_event)
    append_event(*runner_, {.cause = trace::Cause::Pause});
}

void Journal::catch_up_with(Context& context) {
  if (!context.event && context.thread->cpu.retired() != context.at_last_event)
    append_event(context, {.cause = trace::Cause::Pause});
}

void Journal::add(const trace::Record& effect) {
  pause();
  if (last_speaker_ != runner_) append_event(*runner_, {.cause = trace::Cause::Resume});
  append(effect);
}

void Journal::add_bytes(GuestAddr address, trace::Bytes bytes) {
  for (size_t done = 0; done < bytes.size(); done += trace::kMaxBytes)
    add(trace::Write{address + done, bytes.subspan(done, std::min(trace::kMaxBytes, bytes.size() - done))});
}

bool Journal::is_guests(GuestAddr address) const {
  return guest::layout::can_grow_to(address) || runner_->thread->machine.space.areas().find(address);
}

void Journal::add_memory(GuestRange range) {
  if (range.empty() || has_failed() || !is_guests(range.start)) return;
  for (GuestAddr at = range.start; at < range.end; at = at + buffer_.size()) {
    const size_t wanted = std::min(buffer_.size(), range.end - at);
    const size_t size = engine::read_guest(at, buffer_.data(), wanted)
                            ? wanted
                            : engine::read_guest_prefix(at, buffer_.data(), wanted);
    add_bytes(at, buffer().first(size));
    sharer_->wrote(at, buffer().first(size));
    if (size != wanted) return;
  }
}

void Journal::wrote(GuestAddr to, trace::Bytes bytes) {
  if (!is_guests(to)) return;
  add_bytes(to, bytes);
  sharer_->wrote(to, bytes);
}

}  // namespace skidless::record
