#include "frontend/debug/core/target.h"

namespace skidless::debug {

template <typename Request>
Result<typename Request::Reply> Target::ask(const Request& request) {
  if (copy_) return copy_->ask(request);
  const auto replica = timeline_.present();
  if (!replica) return replica.error();
  return (*replica)->ask(request);
}

Result<std::vector<tether::Thread>> Target::threads() {
  return ask(tether::ListThreads{timeline_.life().pid});
}

Result<tether::Layout> Target::layout() { return ask(tether::GetLayout{}); }

Result<tether::Registers> Target::registers(uint32_t tid) { return ask(tether::GetRegisters{tid}); }

std::string Target::read(GuestAddr address, uint64_t size) {
  auto bytes = ask(tether::ReadMemory{address, size});
  return bytes ? std::move(*bytes) : std::string();
}

Result<> Target::make_copy() {
  if (copy_) return {};
  const auto replica = timeline_.present();
  if (!replica) return replica.error();
  auto copy = (*replica)->copy();
  if (!copy) return copy.error();
  copy_ = std::move(*copy);
  return {};
}

Result<> Target::set_registers(uint32_t tid, const tether::Registers& registers) {
  if (auto made = make_copy(); !made) return made;
  if (const auto set = ask(tether::SetRegisters{tid, registers}); !set) return set.error();
  if (tid != changed_tid_ && !is_astray()) changed_tid_ = tid;
  return {};
}

Result<> Target::write(GuestAddr address, std::string bytes) {
  if (auto made = make_copy(); !made) return made;
  if (const auto written = ask(tether::WriteMemory{address, std::move(bytes)}); !written)
    return written.error();
  return {};
}

bool Target::is_astray() {
  if (changed_tid_ == 0) return false;
  const auto replica = timeline_.present();
  if (!replica) return false;
  const auto recorded = (*replica)->ask(tether::GetRegisters{changed_tid_});
  const auto changed = registers(changed_tid_);
  const auto differs = [&](size_t number) { return recorded->general[number] != changed->general[number]; };
  return recorded && changed && (differs(tether::Rip) || differs(tether::Rsp));
}

Result<Arrival> Target::stray(bool steps, const std::vector<tether::Breakpoint>& breakpoints,
                              Spectator& spectator) {
  copy_has_run_ = true;
  while (true) {
    const auto ran = ask(tether::Stray{changed_tid_, steps, breakpoints});
    if (!ran) return ran.error();
    if (!ran->output.empty()) spectator.program_printed(ran->output);
    if (ran->hit) return Arrival{Arrival::Cause::Hit, ran->hit};
    if (!spectator.lets_go_on(timeline_.here().position, -1))
      return Arrival{Arrival::Cause::Interrupt, {.tid = changed_tid_}};
  }
}

void Target::drop_copy() {
  copy_.reset();
  changed_tid_ = 0;
  copy_has_run_ = false;
}

}  // namespace skidless::debug
