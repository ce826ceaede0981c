#include "frontend/debug/core/target.h"

namespace skidless::debug {

template <typename Request>
Result<typename Request::Reply> Target::ask(const Request& request) {
  if (copy_) return copy_->ask(request);
  const auto replay_process = timeline_.present();
  if (!replay_process) return replay_process.error();
  return (*replay_process)->ask(request);
}

Result<std::vector<replay_rpc::Thread>> Target::threads() {
  if (const Glimpse* seen = glimpse()) return seen->threads;
  return ask(replay_rpc::ListThreads{timeline_.history().pid});
}

Result<replay_rpc::Layout> Target::layout() { return ask(replay_rpc::GetLayout{}); }

Result<replay_rpc::Registers> Target::registers(uint32_t tid) {
  if (const Glimpse* seen = glimpse(); seen != nullptr && seen->tid == tid) return seen->registers;
  return ask(replay_rpc::GetRegisters{tid});
}

std::string Target::read(GuestAddr address, uint64_t size) {
  timeline_.note_read(address, size);
  if (auto seen = glimpse() != nullptr ? glimpse()->read(address, size) : std::nullopt)
    return std::move(*seen);
  auto bytes = ask(replay_rpc::ReadMemory{address, size});
  return bytes ? std::move(*bytes) : std::string();
}

Result<> Target::make_copy() {
  if (copy_) return {};
  const auto replay_process = timeline_.present();
  if (!replay_process) return replay_process.error();
  auto copy = (*replay_process)->copy();
  if (!copy) return copy.error();
  copy_ = std::move(*copy);
  if (allocated_.empty()) return {};
  const auto added = ask(replay_rpc::AddMemory{allocated_});
  return added ? write(allocated_.start, allocated_bytes_) : added.error();
}

Result<GuestAddr> Target::allocate(uint64_t size) {
  // Neither the kernel nor the runtime puts anything there unasked.
  constexpr GuestRange kRoom = GuestRange::sized({0x5800'0000'0000}, 64 * kMiB);
  const GuestAddr start = std::max(allocated_.end, kRoom.start);
  if (size == 0 || size > kRoom.end - start) return Error{.what = "the debugger wants too much memory"};
  if (auto made = make_copy(); !made) return made.error();
  const GuestRange range{start, (start + size).page_up()};
  if (const auto added = ask(replay_rpc::AddMemory{range}); !added) return added.error();
  allocated_ = {kRoom.start, range.end};
  return start;
}

// Otherwise what a called function prints would stay in the buffer, behind the program's own output.
void Target::unbuffer_standard_output() {
  struct File {
    uint32_t flags;
    std::array<uint64_t, 3> reading;
    uint64_t write_base;
    uint64_t write_pointer;
    uint64_t write_end;
  };
  constexpr uint32_t kMagic = 0xfbad;
  constexpr uint32_t kUnbuffered = 2;
  auto file = read<File>(standard_output_);
  if (!file || file->flags >> 16 != kMagic) return;
  file->flags |= kUnbuffered;
  file->write_pointer = file->write_end = file->write_base;
  std::ignore = write(standard_output_, {reinterpret_cast<const char*>(&*file), sizeof(File)});
}

Result<> Target::set_registers(uint32_t tid, const replay_rpc::Registers& registers) {
  if (auto made = make_copy(); !made) return made;
  if (const auto set = ask(replay_rpc::SetRegisters{tid, registers}); !set) return set.error();
  if (tid != changed_tid_ && !is_diverted()) changed_tid_ = tid;
  return {};
}

Result<> Target::write(GuestAddr address, std::string bytes) {
  if (auto made = make_copy(); !made) return made;
  if (const auto written = ask(replay_rpc::WriteMemory{address, std::move(bytes)}); !written)
    return written.error();
  return {};
}

bool Target::is_diverted() {
  if (changed_tid_ == 0) return false;
  const auto replay_process = timeline_.present();
  if (!replay_process) return false;
  const auto recorded = (*replay_process)->ask(replay_rpc::GetRegisters{changed_tid_});
  const auto changed = registers(changed_tid_);
  const auto differs = [&](size_t number) { return recorded->general[number] != changed->general[number]; };
  return recorded && changed && (differs(replay_rpc::Rip) || differs(replay_rpc::Rsp));
}

Result<Arrival> Target::run_diversion(bool steps, const std::vector<replay_rpc::Breakpoint>& breakpoints,
                                      ReplayObserver& observer) {
  if (!std::exchange(copy_has_run_, true)) unbuffer_standard_output();
  while (true) {
    const auto ran = ask(replay_rpc::RunDiversion{changed_tid_, steps, breakpoints});
    if (!ran) return ran.error();
    if (!ran->output.empty()) observer.print(ran->output);
    if (ran->hit) return Arrival{Arrival::Cause::Hit, ran->hit};
    if (!observer.lets_go_on(timeline_.here().position, -1))
      return Arrival{Arrival::Cause::Interrupt, {.tid = changed_tid_}};
  }
}

void Target::drop_copy() {
  if (copy_ && !allocated_.empty()) allocated_bytes_ = read(allocated_.start, allocated_.size());
  copy_.reset();
  changed_tid_ = 0;
  copy_has_run_ = false;
}

}  // namespace skidless::debug
