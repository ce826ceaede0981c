#include "generator.h"

#include <fmt/core.h>

#include <random>
#include <vector>

#include "patterns.h"

namespace skidless::engine::test {
namespace {

constexpr int kDeepestNesting = 3;
constexpr size_t kLeaves = 3;

struct RegisterNames {
  const char* whole;
  const char* half;
  const char* word;
  const char* byte;
};

constexpr RegisterNames kR11{"%r11", "%r11d", "%r11w", "%r11b"};
constexpr RegisterNames kRcx{"%rcx", "%ecx", "%cx", "%cl"};
// Translated code borrows %r11 and %rcx, so they come up most.
constexpr auto kRegisters = std::to_array<RegisterNames>({kR11,
                                                          kR11,
                                                          kR11,
                                                          kRcx,
                                                          kRcx,
                                                          {"%rax", "%eax", "%ax", "%al"},
                                                          {"%rdx", "%edx", "%dx", "%dl"},
                                                          {"%rbx", "%ebx", "%bx", "%bl"},
                                                          {"%rbp", "%ebp", "%bp", "%bpl"},
                                                          {"%rsi", "%esi", "%si", "%sil"},
                                                          {"%rdi", "%edi", "%di", "%dil"},
                                                          {"%r8", "%r8d", "%r8w", "%r8b"},
                                                          {"%r13", "%r13d", "%r13w", "%r13b"},
                                                          {"%r14", "%r14d", "%r14w", "%r14b"}});
constexpr std::array kConditions{"o", "no", "b", "ae", "e", "ne", "be", "a",
                                 "s", "ns", "p", "np", "l", "ge", "le", "g"};

class Generator {
 public:
  explicit Generator(const Ingredients& ingredients) : ingredients_(ingredients) {}

  std::string program(std::span<const uint64_t> seeds) {
    for (size_t leaf = 0; leaf < kLeaves; leaf++) {
      random_.seed(seeds.empty() ? leaf : seeds.front() + leaf);
      functions_ += fmt::format("leaf{}: {}; ret\n", leaf, plain());
    }
    std::string statements;
    for (const uint64_t seed : seeds) {
      random_.seed(seed);
      statements += statement(0) + "\n";
    }
    return fmt::format("push ${}\nround:\n{}decq (%rsp); jnz round; syscall\n{}", ingredients_.rounds,
                       statements, functions_);
  }

 private:
  size_t below(size_t limit) { return random_() % limit; }
  template <typename T, size_t N>
  const T& one_of(const std::array<T, N>& choices) {
    return choices[below(N)];
  }

  std::string plain_pattern() {
    const size_t kind = below(10);
    if (kind == 0 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2")) {
      return fill(one_of(patterns::kAvx2), 0);
    }
    if (kind == 1 && __builtin_cpu_supports("avx512f")) return fill(one_of(patterns::kAvx512), 0);
    return fill(one_of(patterns::kPlain), 0);
  }

  std::string plain() {
    std::string text;
    for (size_t left = below(4); left > 0; left--) text += plain_pattern() + "; ";
    return text;
  }

  std::string body(int depth) {
    std::string text;
    for (size_t left = below(4); left > 0; left--) text += statement(depth + 1) + "; ";
    return text;
  }

  std::string faulting() {
    const std::string pattern =
        below(3) == 0 ? one_of(patterns::kFaultingStack) : one_of(patterns::kFaulting);
    return fill(
        "mov %rsp, %r12; lea {L}r(%rip), %r15; {plain}; " + pattern + "; {plain}; {L}r: mov %r12, %rsp", 0);
  }

  std::string statement(int depth) {
    const size_t kind = below(10);
    if (depth == kDeepestNesting) return plain_pattern();
    if (kind < 4) return fill(one_of(patterns::kControl), depth);
    if (kind < 6 && ingredients_.faults) return faulting();
    if (kind == 6 && ingredients_.code == Code::Writable)
      return fill(one_of(patterns::kSelfModifying), depth);
    return plain_pattern();
  }

  std::string function(int depth) {
    std::string name = fmt::format("function{}", labels_++);
    const std::string text = body(depth);
    functions_ += fmt::format("{}: {}; ret\n", name, text);
    return name;
  }

  // It has room for 64 bytes. `setup` takes what must run first.
  std::string memory(std::string& setup) {
    const size_t offset = below(128);
    switch (below(6)) {
      case 0: return fmt::format("-{}(%rsp)", 64 + offset);
      case 1: return fmt::format("%fs:{}", offset);
      case 2: return fmt::format("%gs:{}", offset);
      case 3: {
        const char* base = one_of(kRegisters).whole;
        setup = fmt::format("lea data(%rip), {}; ", base);
        return fmt::format("{}({})", offset, base);
      }
      default: return fmt::format("data + {}(%rip)", offset);
    }
  }

  // Each {plain}, {body}, {leaf} and {function} is a new one.
  std::string with_parts(std::string text, int depth) {
    const auto replace = [&](std::string_view field, const auto& make) {
      for (size_t at = 0; (at = text.find(field)) != std::string::npos;)
        text.replace(at, field.size(), make());
    };
    replace("<plain>", [&] { return plain(); });
    replace("<body>", [&] { return body(depth); });
    replace("<leaf>", [&] { return fmt::format("leaf{}", below(kLeaves)); });
    replace("<function>", [&] { return function(depth); });
    return text;
  }

  std::string fill(const std::string& pattern, int depth) {
    const RegisterNames& a = one_of(kRegisters);
    RegisterNames b = a;
    while (std::string_view(b.whole) == a.whole) b = one_of(kRegisters);
    std::string setup;
    const std::string any_memory = pattern.find("{M}") != std::string::npos ? memory(setup) : "";
    const std::string data = fmt::format("data + {}(%rip)", below(128));
    const auto number = static_cast<int32_t>(random_());
    const size_t small = 1 + below(7);
    const size_t v = below(16);
    const size_t w = below(16);
    const char* condition = one_of(kConditions);
    const std::string label = fmt::format(".L{}", labels_++);
    using fmt::arg;
    const std::string filled = fmt::format(
        fmt::runtime(pattern), arg("A", a.whole), arg("a", a.half), arg("w", a.word), arg("x", a.byte),
        arg("B", b.whole), arg("b", b.half), arg("M", any_memory), arg("D", data), arg("I", number),
        arg("n", small), arg("V", v), arg("W", w), arg("cc", condition), arg("L", label),
        arg("plain", "<plain>"), arg("body", "<body>"), arg("leaf", "<leaf>"), arg("function", "<function>"));
    return setup + with_parts(filled, depth);
  }

  Ingredients ingredients_;
  std::mt19937_64 random_;
  std::string functions_;
  size_t labels_ = 0;
};

}  // namespace

std::string generate_program(std::span<const uint64_t> seeds, const Ingredients& ingredients) {
  return Generator(ingredients).program(seeds);
}

}  // namespace skidless::engine::test
