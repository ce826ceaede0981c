// Chooses a fragment's instructions. Without a profile they come in the order of their addresses. With one,
// they follow the way that the guest usually takes, through callees too.
#include <algorithm>

#include "runtime/engine/translator/fragment.h"

namespace skidless::engine {
namespace {

// A branch that goes one way so often is laid out for it.
constexpr double kBias = 0.85;
// A call is inlined if so many of its runs stay in the trace. Each of the others mispredicts a return.
constexpr double kMinStaying = 0.85;
constexpr size_t kMaxInlinedInstructions = 64;
constexpr uint8_t kMaxInlineDepth = 3;
// A loop that goes round so often is laid out several times in a row, with one check for all.
constexpr double kUnrollBias = 0.97;
constexpr size_t kMaxLaps = 4;

class PathPlanner {
 public:
  PathPlanner(const Decoder& decoder, const InstrumentationList& instrumentation,
              const FragmentRequest& request, Fragment& fragment)
      : decoder_(decoder),
        instrumentation_(instrumentation),
        request_(request),
        fragment_(fragment),
        window_start_(request.pc),
        window_(request.bytes),
        limit_(is_step(request.kind) ? step_length(request.kind) : kMaxFragmentInstructions) {}

  Result<std::monostate, DecodeError> plan();

 private:
  // A share of a callee's runs that has branched forward.
  struct Detour {
    GuestAddr target;
    double share;
  };
  // The path as it was at some point.
  struct Mark {
    size_t size;
    Instruction last;
    Course course;
  };
  // Where the path goes on, if it does.
  using Next = std::optional<GuestAddr>;

  Result<Instruction, DecodeError> decode(GuestAddr pc);
  Instruction with_stop(const Instruction& instruction) const;
  void append(const Instruction& instruction, const Course& course);
  Mark mark() { return {fragment_.instructions.size(), last(), course()}; }
  void go_back_to(const Mark& mark);
  bool contains(GuestAddr pc, uint8_t frame) const;
  bool can_reach(GuestAddr pc) const { return request_.hot->range().contains(pc); }
  // Changing code verifies its own bytes, so it shares none.
  bool can_share() const { return request_.known != nullptr && !request_.may_change; }

  Next choose_next();
  Next next_by_address();
  Next next_by_profile(const BranchProfile::Guess& guess);
  Next next_after_conditional(double taken);
  bool can_follow(GuestAddr target);
  void unroll(size_t head);
  bool can_guard() const;
  GuestAddr follow(GuestAddr target);
  GuestAddr invert();
  double inline_callee(uint8_t depth, size_t end);
  Next next_in_callee(double& staying, std::vector<Detour>& detours, size_t end);
  Next usual_target(double& staying);

  Instruction& last() { return fragment_.instructions.back(); }
  Course& course() { return fragment_.courses.back(); }
  std::optional<BranchProfile::Guess> guess() {
    return request_.hot != nullptr && last().flow != Flow::Plain ? request_.hot->guess(last().pc)
                                                                 : std::nullopt;
  }
  double share_taken(const BranchProfile::Guess& guess) {
    return guess.target == last().target ? guess.share : 1 - guess.share;
  }

  const Decoder& decoder_;
  const InstrumentationList& instrumentation_;
  const FragmentRequest& request_;
  Fragment& fragment_;
  GuestAddr window_start_;
  std::span<const uint8_t> window_;
  size_t limit_;
  size_t weight_ = 0;
  uint8_t frames_ = 0;
  std::optional<Mark> last_backward_;
};

Result<std::monostate, DecodeError> PathPlanner::plan() {
  fragment_.instructions.clear();
  fragment_.courses.clear();
  fragment_.ends_with_known_call = fragment_.is_hot_trace = false;
  for (Next pc = request_.pc; pc && weight_ < limit_;) {
    const bool is_first = fragment_.instructions.empty();
    if (fragment_.is_hot_trace && contains(*pc, 0)) {
      // It has gone round a loop from its middle. The loop's head had better start a fragment.
      if (last_backward_) go_back_to(*last_backward_);
      break;
    }
    const auto instruction = decode(*pc);
    if (!instruction && is_first) return instruction.error();
    if (!instruction) break;
    // It starts a fragment, whose translation then shows that the guest has reached one.
    if (instruction->is_from_host && !is_first && !fragment_.instructions.front().is_from_host) break;
    if (weight_ + instruction->weight > limit_ && !is_first) break;
    append(with_stop(*instruction), {});
    pc = choose_next();
    fragment_.end = pc.value_or(last().next());
  }
  if (last().flow == Flow::Jump) {
    course().is_inlined = false;
    fragment_.end = last().next();
  }
  return {};
}

Result<Instruction, DecodeError> PathPlanner::decode(GuestAddr pc) {
  if (fragment_.is_hot_trace &&
      (pc < window_start_ || pc - window_start_ + kLongestInstruction > window_.size())) {
    window_start_ = pc;
    window_ = request_.hot->fetch(pc);
  }
  auto instruction = decoder_.decode(window_.subspan(pc - window_start_), pc, request_.may_change);
  if (instruction && instruction->flow != Flow::Trap) {
    for (const Instrumentation* each : instrumentation_.all()) each->weigh(*instruction);
  }
  return instruction;
}

// Turns the instruction into a trap if the runtime must see the thread before it. A step then runs it.
Instruction PathPlanner::with_stop(const Instruction& instruction) const {
  const bool is_requested =
      !is_step(request_.kind) && std::ranges::any_of(instrumentation_.all(), [&](Instrumentation* each) {
        return each->stops_before(instruction);
      });
  const bool runs_alone = request_.kind != EntryKind::Step1 && instruction.flow != Flow::Trap &&
                          (instruction.stores_x87_pointer ||
                           std::ranges::any_of(instrumentation_.all(), [&](Instrumentation* each) {
                             return each->runs_alone(instruction);
                           }));
  if (!is_requested && !runs_alone) return instruction;
  return {.pc = instruction.pc,
          .bytes = instruction.bytes,
          .trap = {is_requested ? TrapKind::Requested : TrapKind::OwnStep, instruction.length},
          .flow = Flow::Trap,
          .length = instruction.length};
}

void PathPlanner::append(const Instruction& instruction, const Course& course) {
  fragment_.instructions.push_back(instruction);
  fragment_.courses.push_back(course);
  weight_ += instruction.weight;
}

// A hot trace is never paced, so each instruction weighs one.
void PathPlanner::go_back_to(const Mark& mark) {
  fragment_.instructions.resize(mark.size);
  fragment_.courses.resize(mark.size);
  last() = mark.last;
  course() = mark.course;
  fragment_.end = last().next();
  weight_ = mark.size;
}

bool PathPlanner::contains(GuestAddr pc, uint8_t frame) const {
  return fragment_.index_of(pc, frame) != Block::kNone;
}

PathPlanner::Next PathPlanner::choose_next() {
  const auto guessed = guess();
  if (!guessed) return next_by_address();
  const Next next = next_by_profile(*guessed);
  limit_ = std::min(weight_ + kMaxFragmentInstructions, kMaxTraceInstructions - kMaxInlinedInstructions);
  return next;
}

PathPlanner::Next PathPlanner::next_by_address() {
  const Instruction& instruction = last();
  if (instruction.flow == Flow::Plain) return instruction.next();
  if (is_step(request_.kind)) return std::nullopt;
  if (instruction.is_call() && can_share() &&
      request_.known->has_entry(instruction.pc, EntryKind::CallSite)) {
    fragment_.ends_with_known_call = true;
    return std::nullopt;
  }
  if (instruction.is_conditional() || instruction.is_call()) return instruction.next();
  const bool follows = instruction.flow == Flow::Jump && can_share() &&
                       !instrumentation_.any(&Instrumentation::Traits::sees_every_branch) &&
                       instruction.target >= instruction.next() &&
                       instruction.target - window_start_ < window_.size() &&
                       !request_.known->has_entry(instruction.target, EntryKind::Direct);
  return follows ? Next(follow(instruction.target)) : std::nullopt;
}

PathPlanner::Next PathPlanner::next_by_profile(const BranchProfile::Guess& guess) {
  fragment_.is_hot_trace = true;
  const Instruction branch = last();
  if (branch.flow == Flow::Branch) return next_after_conditional(share_taken(guess));
  if (branch.flow == Flow::Jump && can_follow(branch.target)) return follow(branch.target);
  if (branch.flow == Flow::IndirectJump && guess.share >= kBias && can_reach(guess.target) && can_guard() &&
      (request_.kind != EntryKind::Call || weight_ > kMaxForwarderWeight))
    return follow(guess.target);
  if (branch.is_call() && (branch.flow == Flow::Call || can_guard())) {
    const Mark call = mark();
    if (inline_callee(1, call.size + kMaxInlinedInstructions) >= kMinStaying) return branch.next();
    go_back_to(call);
  }
  return next_by_address();
}

PathPlanner::Next PathPlanner::next_after_conditional(double taken) {
  const GuestAddr target = last().target;
  const GuestAddr next = last().next();
  if (taken >= kBias) {
    if (const uint8_t head = fragment_.index_of(target, 0); head != Block::kNone && taken >= kUnrollBias)
      unroll(head);
    if (!can_follow(target)) return std::nullopt;
    course().is_rarely_taken = true;
    return invert();
  }
  course().is_rarely_taken = taken <= 1 - kBias;
  return next;
}

bool PathPlanner::can_follow(GuestAddr target) {
  if (!can_reach(target) || contains(target, 0)) return false;
  if (target <= last().pc) last_backward_ = mark();
  return true;
}

// The last instruction branches back to `head`. Only a body that runs straight through is repeated.
void PathPlanner::unroll(size_t head) {
  const size_t end = fragment_.instructions.size();
  for (size_t i = head; i + 1 < end; i++) {
    const Course& each = fragment_.courses[i];
    if (fragment_.instructions[i].flow != Flow::Plain && !each.is_inlined && !each.is_rarely_taken) return;
  }
  const Mark back_edge = mark();
  const size_t laps = std::min(kMaxLaps, kMaxFragmentInstructions / (end - head));
  for (size_t lap = 1; lap < laps; lap++) {
    course().is_rarely_taken = true;
    invert();
    for (size_t i = head; i + 1 < end; i++)
      append(Instruction(fragment_.instructions[i]), Course(fragment_.courses[i]));
    append(back_edge.last, back_edge.course);
  }
}

// A guard that fails leads to a fragment that starts with the branch, so there it must be a real one.
bool PathPlanner::can_guard() const {
  return fragment_.instructions.size() > 1 ||
         (request_.kind != EntryKind::Direct && request_.kind != EntryKind::Checked);
}

GuestAddr PathPlanner::follow(GuestAddr target) {
  course().is_inlined = true;
  return target;
}

// Makes the last branch the opposite one, and returns where that falls through.
GuestAddr PathPlanner::invert() {
  last().opcode ^= 1;
  return std::exchange(last().target, last().next());
}

// Appends the callee of the last instruction, up to its return, and no further than the index `end`. Returns
// the share of calls that stay on that path.
double PathPlanner::inline_callee(uint8_t depth, size_t end) {
  if (depth > kMaxInlineDepth || frames_ == UINT8_MAX) return 0;
  const Course inside{.frame = ++frames_, .depth = depth};
  std::vector<Detour> detours;
  double staying = 1;
  for (Next pc = usual_target(staying); pc;) {
    for (Detour& detour : detours) staying += detour.target == *pc ? std::exchange(detour.share, 0) : 0;
    if (fragment_.instructions.size() == end || contains(*pc, inside.frame)) break;
    const auto instruction = decode(*pc);
    if (!instruction || instruction->is_from_host) break;
    append(with_stop(*instruction), inside);
    if (last().flow == Flow::Return && last().popped == 0) {
      course().is_inlined = true;
      return staying;
    }
    pc = next_in_callee(staying, detours, end);
  }
  return 0;
}

PathPlanner::Next PathPlanner::next_in_callee(double& staying, std::vector<Detour>& detours, size_t end) {
  const Instruction instruction = last();
  if (instruction.flow == Flow::Plain) return instruction.next();
  if (instruction.flow == Flow::Jump || instruction.flow == Flow::IndirectJump) return usual_target(staying);
  if (instruction.is_call()) {
    staying *= inline_callee(course().depth + 1, end);
    return staying > 0 ? Next(instruction.next()) : std::nullopt;
  }
  const auto guessed = guess();
  if (instruction.flow != Flow::Branch || !guessed) return std::nullopt;
  const double taken = share_taken(*guessed);
  course().is_rarely_taken = taken >= kBias || taken <= 1 - kBias;
  if (!course().is_rarely_taken) {
    if (contains(instruction.target, course().frame)) return std::nullopt;
    detours.push_back({instruction.target, staying * taken});
  }
  staying *= taken >= kBias ? taken : 1 - taken;
  return taken >= kBias ? invert() : instruction.next();
}

// Follows the last instruction, a jump or a call.
PathPlanner::Next PathPlanner::usual_target(double& staying) {
  if (last().flow == Flow::Jump || last().flow == Flow::Call) return follow(last().target);
  const auto guessed = guess();
  if (!guessed || guessed->share < kBias) return std::nullopt;
  staying *= guessed->share;
  return follow(guessed->target);
}

}  // namespace

Result<std::monostate, DecodeError> plan_fragment(const Decoder& decoder,
                                                  const InstrumentationList& instrumentation,
                                                  const FragmentRequest& request, Fragment& fragment) {
  if (auto planned = PathPlanner(decoder, instrumentation, request, fragment).plan(); !planned)
    return planned;
  split_into_blocks(fragment, request.kind);
  place_checks(fragment, request.kind);
  return {};
}

}  // namespace skidless::engine
