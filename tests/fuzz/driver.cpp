// usage: NAME_fuzzer [SEED [ROUNDS]]
// Mutates the target's valid inputs. It has no coverage feedback, so a seed always gives the same inputs.
#include <fmt/format.h>

#include <csignal>
#include <random>
#include <span>

#include "base/number.h"
#include "fuzzer.h"

namespace skidless::fuzz {
namespace {

constexpr size_t kMaxCorpus = 512;
constexpr size_t kMaxInput = 8192;

std::mt19937_64 generator;
std::string current_input;

size_t below(size_t limit) { return generator() % std::max<size_t>(limit, 1); }

void mutate(std::string& input, const std::string& other) {
  constexpr std::array<uint64_t, 7> kEdges{0, 1, 0x7f, 0x80, INT32_MAX, INT64_MAX, UINT64_MAX};
  const size_t at = below(input.size());
  switch (below(6)) {
    case 0: input.replace(at, 1, 1, static_cast<char>(generator())); break;
    case 1: input.erase(at, 1 + below(8)); break;
    case 2: input.insert(at, other, below(other.size()), 1 + below(16)); break;
    case 3: input.replace(at, 4, other, below(other.size()), 4); break;
    case 4: input.resize(at + below(input.size() - at + 1)); break;
    default: {
      const size_t width = size_t{1} << below(4);
      input.replace(at / width * width, width, reinterpret_cast<const char*>(&kEdges[below(kEdges.size())]),
                    width);
    }
  }
}

void show_input(int /*signal*/) {
  fmt::print(stderr, "the input was: {:02x}\n", fmt::join(std::as_bytes(std::span(current_input)), ""));
}

int run(uint64_t seed, uint64_t rounds) {
  generator.seed(seed);
  std::signal(SIGABRT, show_input);
  std::vector<std::string> corpus = seeds();
  const size_t originals = corpus.size();
  for (const std::string& input : corpus)
    require(try_input(current_input = input), "a valid input is accepted");
  uint64_t accepted = 0;
  for (uint64_t round = 0; round < rounds; round++) {
    current_input = corpus[below(corpus.size())];
    for (size_t changes = 1 + below(4); changes > 0; changes--)
      mutate(current_input, corpus[below(corpus.size())]);
    // A buffer of just that size lets AddressSanitizer see a read past its end.
    const std::vector<char> exact(current_input.begin(), current_input.end());
    if (!try_input({exact.data(), exact.size()}) || exact.size() > kMaxInput) continue;
    accepted++;
    (corpus.size() < kMaxCorpus ? corpus.emplace_back() : corpus[originals + below(kMaxCorpus - originals)]) =
        current_input;
  }
  fmt::print("{} of {} inputs were accepted\n", accepted, rounds);
  require(accepted != 0 && accepted != rounds, "the mutations reach both outcomes");
  return 0;
}

}  // namespace

void require(bool holds, const char* what) {
  if (holds) return;
  fmt::print(stderr, "it does not hold that {}\n", what);
  std::abort();
}

}  // namespace skidless::fuzz

// The sanitizers then end by SIGABRT too.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" const char* __asan_default_options() { return "abort_on_error=1"; }
extern "C" const char* __ubsan_default_options() { return "abort_on_error=1"; }
// NOLINTEND(readability-identifier-naming)

int main(int argc, char** argv) {
  const auto number = [&](int index, uint64_t otherwise) {
    return index < argc ? skidless::parse_number<uint64_t>(argv[index]).value_or(otherwise) : otherwise;
  };
  return skidless::fuzz::run(number(1, 1), number(2, 20'000));
}
