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
  return ask(replay_rpc::ListThreads{timeline_.history().pid});
}

Result<replay_rpc::Layout> Target::layout() { return ask(replay_rpc::GetLayout{}); }

Result<replay_rpc::Registers> Target::registers(uint32_t tid) { return ask(replay_rpc::GetRegisters{tid}); }

std::string Target::read(GuestAddr address, uint64_t size) {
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
  return {};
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
  copy_has_run_ = true;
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
  copy_.reset();
  changed_tid_ = 0;
  copy_has_run_ = false;
}

}  // namespace skidless::debug
