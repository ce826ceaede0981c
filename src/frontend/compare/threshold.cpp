#include "frontend/compare/threshold.h"

#include <fmt/core.h>

#include <algorithm>

namespace skidless::compare {
namespace {

constexpr size_t kMaxDigits = 9;
constexpr uint64_t kBillion = 1'000'000'000;

// Word processors put a space that does not break before a percent sign.
std::string_view trimmed(std::string_view text) {
  for (size_t size = 0; size != text.size();) {
    size = text.size();
    for (const std::string_view space : {" ", "\t", "\r", "\n", "\u00a0", "\u202f"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

bool is_digits(std::string_view text) {
  return text.size() <= kMaxDigits && text.find_first_not_of("0123456789") == std::string_view::npos;
}

}  // namespace

Result<Threshold> Threshold::parse(std::string_view text) {
  const auto refusal = [&](std::string cause, std::string remedy) {
    return Error{fmt::format("cannot use the threshold '{}'", text), std::move(cause), std::move(remedy)};
  };
  std::string_view number = trimmed(text);
  const bool has_sign = number.ends_with('%');
  if (has_sign) number = trimmed(number.substr(0, number.size() - 1));
  const size_t point = std::min(number.find_first_of(".,"), number.size());
  const std::string_view whole = number.substr(0, point);
  const std::string_view fraction = number.substr(std::min(point + 1, number.size()));
  if (!is_digits(whole) || !is_digits(fraction) || whole.size() + fraction.size() == 0)
    return refusal("it is no percentage of 0 or more, with at most 9 digits on each side of the point",
                   "write it like 0.5%");

  Threshold threshold;
  threshold.billionths_of_percent_ = std::stoull(fmt::format("{}{:0<{}}", whole, fraction, kMaxDigits));
  if (!has_sign && threshold.billionths_of_percent_ != 0)
    return refusal("it is ambiguous: it could be a percentage, a fraction or a count",
                   fmt::format("write {}% for a percentage", number));
  if (number.substr(point).starts_with(',') && fraction.size() == 3 &&
      threshold.billionths_of_percent_ >= kBillion) {
    return refusal("it is ambiguous: the comma could mark decimals or thousands",
                   fmt::format("write {0}.{1}% or {0}{1}%", whole, fraction));
  }
  return threshold;
}

bool Threshold::is_passed_by(Amount before, Amount after) const {
  __extension__ using Wide = unsigned __int128;
  Wide was = Wide{before.count} * after.per;
  Wide is = Wide{after.count} * before.per;
  // Only means get here, and they keep 19 digits.
  for (; (was | is) > UINT64_MAX; is /= 2) was /= 2;
  return is > was && (is - was) * 100 * kBillion > was * billionths_of_percent_;
}

std::string Threshold::text() const {
  std::string digits =
      fmt::format("{}.{:09}", billionths_of_percent_ / kBillion, billionths_of_percent_ % kBillion);
  digits.erase(digits.find_last_not_of('0') + 1);
  if (digits.ends_with('.')) digits.pop_back();
  return digits + "%";
}

}  // namespace skidless::compare
