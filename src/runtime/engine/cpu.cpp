#include "runtime/engine/cpu.h"

#include <fmt/core.h>

#include <bit>

#include "base/fatal.h"
#include "runtime/engine/data_address.h"
#include "runtime/engine/emulation.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/engine/instrumentation/pace.h"
#include "runtime/engine/modelling/model_log.h"
#include "runtime/x86/protection_keys.h"

namespace skidless::engine {
namespace {

// The most that a thread runs before it looks at its interrupt word and at the cache's gate.
constexpr uint64_t kMaxBudget = counts::Slot::kMaxBudget;
// So few instructions hardly ever hold a whole stride.
constexpr uint64_t kMaxWithoutStrides = 2;

constexpr Exit kAfterDirectSyscall{.place = {.spilled = {kAddressReg, Reg::Rcx, Reg::None, Reg::None}},
                                   .kind = ExitKind::Dynamic,
                                   .entry = EntryKind::Indirect};

EntryKind step_of_at_most(uint64_t instructions) {
  const int shift =
      static_cast<int>(std::bit_width(std::min(instructions, step_length(EntryKind::Step16)))) - 1;
  return static_cast<EntryKind>(static_cast<int>(EntryKind::Step1) + shift);
}

// The prologue of an entry may leave these spilled.
Place place_behind_prologue(EntryKind kind) {
  return {.spilled = {kind == EntryKind::Return ? kReturnAddressReg : kAddressReg, Reg::Rcx, Reg::None,
                      Reg::None}};
}

bool is_canonical(GuestAddr address) {
  const int64_t high = static_cast<int64_t>(address.raw) >> 47;
  return high == 0 || high == -1;
}

uint64_t repetitions_of(const Instruction& instruction, uint64_t rcx) {
  if (instruction.repeat == Repeat::No) return 0;
  return instruction.short_address ? static_cast<uint32_t>(rcx) : rcx;
}

bool is_system_call(const Trap& trap) {
  return trap.kind == TrapKind::Syscall ||
         (trap.kind == TrapKind::Interrupt && trap.operand > exception::kOverflow);
}

Stop stop_for(const Fault& fault) { return {.reason = Stop::Reason::Fault, .fault = fault}; }

}  // namespace

constinit std::atomic<uint32_t> skidless_interrupts_all = 0;

Cpu::Cpu(CodeCache& cache, const HostCpu& host, run_shm::MappedSlot slot)
    : vectors(host), cache_(cache), presence_(cache), vector_mask_(host.xsave_mask) {
  replace_slot(std::move(slot));
}

Cpu::~Cpu() {
  cache_.tell_block_counters([&](Instrumentation& each) { each.slot_changed(*this, nullptr); });
}

void Cpu::replace_slot(run_shm::MappedSlot slot) {
  cache_.tell_block_counters([&](Instrumentation& each) { each.slot_changed(*this, &slot); });
  slot_ = std::move(slot);
  set_geometry(geometry_);
}

void Cpu::set_geometry(const counts::Geometry& geometry) {
  geometry_ = geometry;
  models_.reset();
  held_at_ = {};
}

Scratch& Cpu::scratch() const {
  return *reinterpret_cast<Scratch*>(reinterpret_cast<std::byte*>(slot_.slot) + SCRATCH_BASE);
}

bool Cpu::hold_short_of(counts::Event event, uint64_t count, uint64_t distance) {
  if (event == counts::Event::Syscalls) return true;
  if (counts::is_simulated(event)) return hold_short_of_simulated(event, count, distance);
  if (counts::is_floating_point(event)) return false;
  if (distance <= counts::max_per_instruction(event) || !cache_.try_to_pace_by(event)) return false;
  if (!hold_ || count < hold_->count) hold_ = {event, count};
  return true;
}

uint64_t Cpu::weight_allowed() const {
  if (!hold_) return UINT64_MAX;
  const uint64_t distance = hold_->count - std::min(hold_->count, slot().counts()[hold_->event]);
  if (distance <= counts::max_per_instruction(hold_->event)) return 0;
  return std::min(distance - 1, 2 * kMaxBudget) * weight_per_event(hold_->event);
}

bool Cpu::hold_short_of_simulated(counts::Event event, uint64_t count, uint64_t distance) {
  if (held_at_ == std::pair(retired(), registers.pc)) return false;
  if (event == counts::Event::EstimatedCycles && distance <= counts::max_per_instruction(event)) return false;
  if (!gated_.has(event)) add_gates_for(event, cache_);
  gated_.add(event);
  simulated_holds_.push_back({event, count});
  return true;
}

// Every instruction adds to the estimated cycles, so they have no gates.
InsnCount Cpu::within_holds(InsnCount deadline) const {
  for (const auto& [event, count] : simulated_holds_) {
    if (event != counts::Event::EstimatedCycles) continue;
    const uint64_t room = count - std::min(count, slot().counts()[event] + 1);
    deadline = std::min(deadline, retired() + room / counts::max_per_instruction(event));
  }
  return deadline;
}

Stop Cpu::stop_for_hold() {
  held_at_ = {retired(), registers.pc};
  return {.reason = Stop::Reason::Deadline};
}

Stop Cpu::run(InsnCount deadline, bool all_the_way) {
  presence_.enter();
  const Stop stop = run_while_present(deadline, all_the_way);
  presence_.leave();
  hold_.reset();
  simulated_holds_.clear();
  return stop;
}

Stop Cpu::run_while_present(InsnCount deadline, bool all_the_way) {
  // A caller who asks again from so near wants to get there.
  const bool may_stop_short = !all_the_way && deadline - retired() > kMaxBetweenChecks;
  heeds_checks_ = cache_.instrumentation().any(&Instrumentation::Traits::checks) &&
                  (deadline - retired() > 1 || heeds_every_check);
  Arrival arrival;
  while (true) {
    if (std::exchange(trace_trap_due_, false)) {
      return stop_for(
          {.signal = SIGTRAP, .code = TRAP_TRACE, .address = registers.pc, .vector = exception::kDebug});
    }
    if (retired() >= deadline) return {.reason = Stop::Reason::Deadline};
    if (interrupted_ != 0 || skidless_interrupts_all != 0) return {.reason = Stop::Reason::Interrupted};
    const uint64_t max_weight = weight_allowed();
    const InsnCount limit = within_holds(deadline);
    if (max_weight == 0 || limit == retired() ||
        (may_stop_short && deadline - retired() <= kMaxBetweenChecks)) {
      return {.reason = Stop::Reason::Deadline};
    }
    if (let_cache_change()) arrival = {};
    auto stop = std::exchange(must_step_, false) ? step(limit) : run_or_step(limit, max_weight, arrival);
    if (stop && stop->reason == Stop::Reason::Trap && stop->trap.kind == TrapKind::Xrstor)
      stop = perform_xrstor(*stop);
    if (stop) return *stop;
  }
}

// Returns whether the thread has been absent.
bool Cpu::let_cache_change() {
  const bool promotes = cache_.should_promote();
  if (!promotes && !code_to_protect_ && !cache_.closing()) return false;
  presence_.leave();
  if (const auto pc = std::exchange(code_to_protect_, std::nullopt)) cache_.protector()->protect(*pc);
  if (promotes) cache_.promote();
  presence_.enter();
  return true;
}

std::optional<Stop> Cpu::run_or_step(InsnCount deadline, uint64_t max_weight, Arrival& arrival) {
  return (registers.flags & flag::kTrap) != 0 ? step_with_trap_flag(deadline)
                                              : run_once(deadline, max_weight, arrival);
}

std::optional<Stop> Cpu::step(InsnCount deadline) {
  // Code that may change reads its own bytes, which a protection key can forbid. The guest's own load must
  // still fail.
  std::optional<KeysOpenForReading> open;
  if (std::exchange(code_is_hidden_by_key_, false)) {
    const GuestAddr loaded = data_addresses(registers).loaded;
    if (loaded.raw != 0 && !read_guest<std::byte>(loaded) && fault_.code == SEGV_PKUERR)
      return stop_for(fault_);
    open.emplace();
  }
  Arrival arrival;
  return run_or_step(std::min(deadline, retired() + 1), UINT64_MAX, arrival);
}

// Its result depends on the guest's state alone, so no tool needs to hear of it.
std::optional<Stop> Cpu::perform_xrstor(const Stop& trap) {
  if (weight_allowed() == 0) return Stop{.reason = Stop::Reason::Deadline};
  if (const Performed performed = restore_portable_state(*this); !performed)
    return stop_for(performed.error());
  retire(trap);
  return std::nullopt;
}

// The real trap flag would trap inside our own code, so the guest's is played out here.
std::optional<Stop> Cpu::step_with_trap_flag(InsnCount deadline) {
  const auto instruction = cache_.instruction_at(registers.pc);
  const InsnCount before = retired();
  // A rep string instruction traps after each repetition, so it gets a count of one.
  const uint64_t rcx = registers[Reg::Rcx];
  const uint64_t repetitions = instruction ? repetitions_of(*instruction, rcx) : 0;
  if (repetitions > 1) registers[Reg::Rcx] = 1;
  registers.flags &= ~flag::kTrap;
  Arrival arrival;
  const auto stop = run_once(std::min(deadline, before + 1), UINT64_MAX, arrival);
  trace_trap_due_ = retired() != before;
  const bool ran = trace_trap_due_ && instruction;
  if (!ran || !instruction->is_popf) registers.flags |= flag::kTrap;
  if (repetitions > 1) registers[Reg::Rcx] = rcx;
  if (ran && repetitions > 1) after_one_repetition(*instruction, repetitions - 1);
  if (ran && instruction->is_pushf) {
    const GuestAddr pushed{registers[Reg::Rsp]};
    if (const auto low = read_guest<uint16_t>(pushed)) {
      std::ignore = write_guest(pushed, static_cast<uint16_t>(*low | flag::kTrap));
    }
  }
  return stop;
}

// It retires only with its last repetition.
void Cpu::after_one_repetition(const Instruction& string, uint64_t left) {
  registers[Reg::Rcx] = left;
  const bool equal = (registers.flags & flag::kZero) != 0;
  if (string.repeat == (equal ? Repeat::WhileUnequal : Repeat::WhileEqual)) return;
  registers.pc = string.pc;
  slot().add(-string.charge);
  count_at_pc(string.charge, false, -1);
}

// Linked code can run kMaxBetweenChecks instructions past its budget, so that many are held back,
// and run in strides. What is less than a stride runs in steps. Returns the budget, unless a debug check is
// due.
std::optional<uint64_t> Cpu::choose_arrival(uint64_t remaining, uint64_t max_weight, Arrival& arrival) {
  if (remaining > kMaxBetweenChecks && max_weight > kMaxWeightBetweenChecks) {
    if (is_step(arrival.kind)) arrival = {};
    if (sampler_.is_in_burst() && cache_.makes_hot_traces()) arrival = {EntryKind::Step16};
    return std::min({kMaxBudget, remaining - kMaxBetweenChecks, max_weight - kMaxWeightBetweenChecks});
  }
  if (remaining > kMaxWithoutStrides && !arrival.strides_are_over) {
    if (arrival.kind != EntryKind::Stride) arrival = {EntryKind::Stride};
    return std::min(remaining, max_weight) + 1;
  }
  arrival = {step_of_at_most(remaining)};
  return heeds_checks_ && remaining == 1 ? std::nullopt : std::optional(kMaxBudget);
}

std::optional<Stop> Cpu::run_once(InsnCount deadline, uint64_t max_weight, Arrival& arrival) {
  const InsnCount before = retired();
  const auto allowed = choose_arrival(deadline - before, max_weight, arrival);
  if (!allowed) return Stop{.reason = Stop::Reason::DebugCheck};
  const Arrival chosen = std::exchange(arrival, {});
  const EntryKind kind = chosen.kind;
  // Going on behind the check spares a fragment that starts there. What it has charged ahead comes on top.
  const std::optional<ExitId> check = *allowed > kMaxTraceInstructions ? chosen.check : std::nullopt;
  const auto code =
      check ? cache_.site_of(*check) : cache_.resolve(presence_, registers.pc, kind, chosen.from);
  if (!code) return stop_for(code.error());
  const Place place = check ? cache_.exit(*check).place : place_behind_prologue(kind);

  const uint64_t budget = std::min(*allowed, start_traces()) - place.ahead.instructions;
  const GuestAddr start = registers.pc;
  slot().set_counter(-static_cast<int64_t>(budget << (cache_.is_paced() ? counts::Slot::kCounterBits : 0)),
                     cache_.options().packed_tally());
  // From here on, a handler spends this budget.
  if (interrupted_ != 0) return std::nullopt;
  slot().state.store(counts::Slot::State::Running, std::memory_order_relaxed);
  for (const Trace& trace : traces_) {
    if (trace.reader != nullptr) trace.reader->entering(slot());
  }
  if (check) slot().add(place.ahead);
  enter(*code, place);
  const bool faulted = faulted_at_.raw != 0;
  auto stop = faulted ? after_fault() : after_exit(deadline, arrival);
  entered_at_ = before;
  if (models_) run_models(stop);
  sampler_.ran(retired() - before);
  if (!faulted && !stop) sample(start, kind, retired() - before, budget);
  arrival.strides_are_over = is_step(kind) && (kind != EntryKind::Stride || arrival.strides_are_over);
  // During a direct call, another thread may have ended the process.
  if (slot().state.load(std::memory_order_relaxed) == counts::Slot::State::Running)
    slot().state.store(counts::Slot::State::Settled, std::memory_order_release);
  read_traces(stop && stop->reason == Stop::Reason::Fault);
  return stop;
}

void Cpu::sample(GuestAddr start, EntryKind kind, uint64_t ran, uint64_t budget) {
  const ExitId id = scratch().exit;
  if (!cache_.makes_hot_traces() || id == EXIT_AFTER_DIRECT_SYSCALL) return;
  if (!is_step(kind) && ran + kMaxBetweenChecks >= budget) {
    sampler_.budget_spent(id, cache_.exit(id));
    CodeProtector* protector = cache_.protector();
    if (protector != nullptr && protector->note_sample(registers.pc, ran)) code_to_protect_ = registers.pc;
  }
  if (kind != EntryKind::Step16 || !sampler_.is_in_burst()) return;
  const auto burst = sampler_.add({start + cache_.exit(id).place.guest_offset, registers.pc},
                                  [&] { return cache_.has_entry(registers.pc, EntryKind::Direct); });
  if (!burst.empty()) sampler_.pay_for(burst.size(), cache_.add_samples(burst));
}

Cpu::Trace& Cpu::trace_of(const Instrumentation& instrumentation) {
  const auto found = std::ranges::find(traces_, &instrumentation, &Trace::instrumentation);
  return found != traces_.end() ? *found : traces_.emplace_back(Trace{&instrumentation});
}

uint64_t Cpu::start_models() {
  const InstrumentationList& instrumentation = cache_.instrumentation();
  if (!models_ && !instrumentation.any(&Instrumentation::Traits::feeds_models)) return UINT64_MAX;
  if (!models_)
    models_ = std::make_unique<ThreadModels>(geometry_, slot(),
                                             instrumentation.any(&Instrumentation::Traits::counts_blocks));
  models_->start(scratch().models, registers, simulated_holds_);
  return ThreadModels::kInstructions - kMaxBetweenChecks;
}

uint64_t Cpu::start_traces() {
  uint64_t room = start_models();
  const auto all = cache_.instrumentation().all();
  for (size_t i = 0; i < all.size(); i++) {
    const Instrumentation::Traits& traits = all[i]->traits;
    if (traits.trace_instructions == 0) continue;
    Trace& trace = trace_of(*all[i]);
    if (trace.buffer.size() == 0) {
      auto buffer = Mapping::anonymous(sizeof(uint64_t) * traits.trace_words_per_instruction *
                                       (traits.trace_instructions + 1));
      if (!buffer) exit_with(buffer.error());
      trace.buffer = std::move(*buffer);
    }
    trace.cursor = &scratch().trace_cursors[i];
    *trace.cursor = reinterpret_cast<uint64_t*>(trace.buffer.data());
    room = std::min(room, traits.trace_instructions - kMaxBetweenChecks);
  }
  return room;
}

void Cpu::read_traces(bool faulted) {
  for (Trace& trace : traces_) {
    uint64_t* const* cursor = std::exchange(trace.cursor, nullptr);
    if (cursor != nullptr && trace.reader != nullptr)
      trace.reader->read({reinterpret_cast<uint64_t*>(trace.buffer.data()), *cursor}, registers, faulted);
  }
}

void Cpu::run_models_through(uint64_t instructions, GuestAddr pc) {
  if (instructions == retired() - entered_at_) return models_->finish(instructions, registers, vectors);
  models_->simulate_through(instructions, pc);
}

// The readers come first, since they may want to run the models in pieces.
void Cpu::run_models(std::optional<Stop>& stop) {
  read_traces(stop && stop->reason == Stop::Reason::Fault);
  models_->finish(retired() - entered_at_, registers, vectors);
  report_misses();
  const bool is_trap = stop && stop->reason == Stop::Reason::Trap;
  if (models_->has_closed_a_gate() || (is_trap && models_->may_reach_a_hold(stop->trap, registers.pc)))
    stop = stop_for_hold();
}

void Cpu::report_misses() {
  if (models_->misses.empty()) return;
  cache_.tell_block_counters([&](Instrumentation& each) { each.missed(*this, models_->misses); });
  models_->misses.clear();
}

// The CPU remembers where the last x87 instruction was, which is in the cache. Zero is what AMD's CPUs may
// give anyway, and so the portable CPU gives it on any host.
void Cpu::translate_x87_pointer() {
  const HostAddr pointer{vectors.x87_pointer()};
  if (!CodeCache::contains(pointer)) return;
  const bool may_be_gone = scratch().exit == EXIT_AFTER_DIRECT_SYSCALL &&
                           (cache_.closing() || cache_.flushes() != scratch().direct.flushes_seen);
  const auto position =
      may_be_gone || cache_.options().portable_cpu ? std::nullopt : cache_.position_at(pointer);
  vectors.set_x87_pointer(position ? position->pc.raw : 0);
}

void Cpu::enter(HostAddr code, const Place& place) {
  Scratch& words = scratch();
  words.self = slot_.slot;
  words.registers = &registers;
  words.guest_r11 = registers[kCounterReg];
  for (size_t i = 0; i < place.spilled.size(); i++) {
    if (place.spilled[i] != Reg::None) words.spills[i] = registers[place.spilled[i]];
  }
  words.guest_gs = registers.gs_base;
  words.jump = code.raw;
  cache_.show_to_routines(presence_, words);
  words.direct.policy = direct_syscalls;
  words.direct.interrupted = &interrupted_;
  words.direct.one_instruction = uint64_t{1} << slot().instruction_shift();
  words.syscall = reinterpret_cast<const void*>(
      direct_syscalls.rules != nullptr && !models_ ? &skidless_direct_syscall : &skidless_leave);
  words.leave = reinterpret_cast<const void*>(&skidless_leave);
  skidless_enter(slot_.slot, vectors.area().data(), vector_mask_);
  registers.gs_base = words.guest_gs;
  translate_x87_pointer();
}

template <typename Where>
void Cpu::take_back(const counts::Charge& ahead, Where where) {
  slot().add(-ahead);
  if (ahead.instructions == 0) return;
  cache_.tell_block_counters([&](Instrumentation& each) {
    each.left_early(*this, cache_.counted_code_of(where), registers.pc, ahead.instructions);
  });
}

void Cpu::count_at_pc(const counts::Charge& charge, bool is_system_call, int times) {
  cache_.tell_block_counters([&](Instrumentation& each) {
    each.retired_by_runtime(*this, registers.pc, charge, is_system_call, times);
  });
}

std::optional<Stop> Cpu::after_exit(InsnCount deadline, Arrival& arrival) {
  const ExitId id = scratch().exit;
  const Exit exit = id == EXIT_AFTER_DIRECT_SYSCALL ? kAfterDirectSyscall : cache_.exit(id);
  const GuestAddr branch_target{registers[exit.entry == EntryKind::Return ? kReturnAddressReg : kAddressReg]};
  recover_registers(exit.place);
  registers.pc = exit.target;
  switch (exit.kind) {
    case ExitKind::Link:
      // The callee's prologue has not replaced the host's return address.
      if (exit.entry == EntryKind::Call)
        std::ignore = write_guest(GuestAddr{registers[Reg::Rsp]}, branch_target);
      if (exit.entry != EntryKind::CallSite) {
        arrival = {exit.entry, id};
        return std::nullopt;
      }
      // The fragment that held the call has gone, so this one is made again.
      cache_.invalidate_fragment_of(id);
      break;
    case ExitKind::Trap: return retired() < deadline ? after_trap(exit) : std::nullopt;
    case ExitKind::Dynamic:
      if (is_canonical(branch_target)) {
        registers.pc = branch_target;
        arrival = {exit.entry};
        return std::nullopt;
      }
      registers[Reg::Rsp] -= static_cast<uint64_t>(int64_t{exit.stack_change});
      take_back(exit.place.ahead, id);
      return stop_for(kGeneralProtectionFault);
    case ExitKind::DebugCheck:
      take_back(exit.place.ahead, id);
      return Stop{.reason = Stop::Reason::DebugCheck};
    case ExitKind::Forward:
      if (const auto callee = cache_.forward(id)) {
        registers.pc = *callee;
        arrival = {EntryKind::Call, id};
        return std::nullopt;
      }
      break;
    case ExitKind::Stale: cache_.invalidate_fragment_of(id); break;
    case ExitKind::Check:
      // Other instrumentation, and a pace, count on a thread's coming back at the top of a block.
      if (cache_.makes_hot_traces()) arrival.check = id;
      [[fallthrough]];
    case ExitKind::Leave: arrival.strides_are_over = true; break;
  }
  take_back(exit.place.ahead, id);
  return std::nullopt;
}

std::optional<Stop> Cpu::after_trap(const Exit& exit) {
  must_step_ = exit.trap.kind == TrapKind::OwnStep;
  if (must_step_) return std::nullopt;
  if (exit.trap.kind == TrapKind::Requested) return Stop{.reason = Stop::Reason::Deadline, .trap = exit.trap};
  return Stop{.reason = Stop::Reason::Trap, .trap = exit.trap, .trap_charge = exit.place.ahead};
}

std::optional<Stop> Cpu::after_fault() {
  const HostAddr host_pc = std::exchange(faulted_at_, {});
  const auto position = cache_.position_at(host_pc);
  if (!position) {
    internal_error(
        fmt::format("signal {} at {:#x} in translated code, after guest pc {:#x} and {} instructions",
                    fault_.signal, host_pc.raw, registers.pc.raw, retired().raw));
  }
  recover_registers(position->place);
  registers.pc = position->pc;
  take_back(position->place.ahead, host_pc);

  if (fault_.signal == SIGTRAP && fault_.code == TRAP_TRACE) {
    registers.flags |= flag::kTrap;  // popf set it: see Translator::emit_instruction
    return std::nullopt;
  }
  if (position->place.verifying && fault_.signal == SIGSEGV && fault_.code == SEGV_PKUERR) {
    must_step_ = code_is_hidden_by_key_ = true;
    return std::nullopt;
  }
  if (position->place.verifying && fault_.signal == SIGBUS && fault_.code == BUS_ADRALN) {
    must_step_ = true;
    return std::nullopt;
  }
  if (position->place.verifying) {
    // The code has gone. Fetching it again raises the right fault.
    cache_.invalidate_fragment_at(host_pc);
    return std::nullopt;
  }
  if (fault_.address.raw == host_pc.raw) fault_.address = registers.pc;
  return stop_for(fault_);
}

void Cpu::recover_registers(const Place& place) {
  const Scratch& words = scratch();
  uint64_t& r11 = registers[kCounterReg];
  if (place.holder == Holder::Counter) slot().counter = r11;
  if (place.holder != Holder::Guest) r11 = words.guest_r11;
  if (place.verifying) {
    const uint64_t ax = registers[Reg::Rax];
    const uint64_t saved = (ax >> 8 & 0xff) | ((ax & 1) != 0 ? flag::kOverflow : 0);
    registers.flags = (registers.flags & ~flag::kArithmetic) | (saved & flag::kArithmetic);
  }
  for (size_t i = 0; i < place.spilled.size(); i++) {
    if (place.spilled[i] != Reg::None) registers[place.spilled[i]] = words.spills[i];
  }
}

void Cpu::retire(const Stop& stop) {
  slot().add(stop.trap_charge);
  count_at_pc(stop.trap_charge, is_system_call(stop.trap), 1);
  if (models_) {
    models_->retire(stop.trap, registers, vectors);
    report_misses();
  }
  registers.pc = registers.pc + stop.trap.length;
  const bool enters_kernel = stop.trap.kind == TrapKind::Syscall || stop.trap.kind == TrapKind::Interrupt;
  trace_trap_due_ = (registers.flags & flag::kTrap) != 0 && !enters_kernel;
}

void Cpu::unretire(const Stop& stop) {
  slot().add(-stop.trap_charge);
  registers.pc = registers.pc - stop.trap.length;
  count_at_pc(stop.trap_charge, is_system_call(stop.trap), -1);
}

void Cpu::show_owner(const void* owner) {
  scratch().owner = owner;
  asm volatile("wrgsbase %0" : : "r"(slot_.slot));
}

// Clearing the counter's high bits makes it look spent, and loses nothing: see counts::Slot. Where
// we cannot be sure that %r11 holds it, the thread runs out its budget, which is short unless it is
// in a slow instruction, and there we are sure.
void Cpu::interrupt_from_handler(ucontext_t& context) {
  interrupt();
  const uint64_t kept = slot().counting_bits();
  slot().counter &= kept;
  greg_t* saved = context.uc_mcontext.gregs;
  if (cache_.holds_counter_at(HostAddr{static_cast<uint64_t>(saved[REG_RIP])}))
    saved[REG_R11] &= static_cast<greg_t>(kept);
}

bool Cpu::take_fault(const siginfo_t& info, ucontext_t& context) {
  greg_t* saved = context.uc_mcontext.gregs;
  const HostAddr pc{static_cast<uint64_t>(saved[REG_RIP])};
  fault_ = {.signal = info.si_signo,
            .code = info.si_code,
            .address = {reinterpret_cast<uint64_t>(info.si_addr)},
            .vector = static_cast<uint64_t>(saved[REG_TRAPNO]),
            .error_code = static_cast<uint64_t>(saved[REG_ERR]),
            .protection_key = info.si_pkey};
  if (!CodeCache::contains(pc)) return fail_guest_access(info, context);
  faulted_at_ = pc;
  saved[REG_RIP] = reinterpret_cast<greg_t>(&skidless_leave);
  saved[REG_EFL] &= ~static_cast<greg_t>(flag::kTrap);
  // The instruction may have been running with the guest's GS.
  asm volatile("wrgsbase %0" : : "r"(slot_.slot));
  return true;
}

}  // namespace skidless::engine
