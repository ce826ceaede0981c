#include "common/counts/geometry.h"

#include <fmt/format.h>

#include <bit>
#include <optional>

#include "base/number.h"

namespace skidless::counts {
namespace {

constexpr uint32_t kMaxWays = 256;

struct ShapePart {
  std::string_view name;
  Shape Geometry::*member;
  uint64_t entry_size;  // in which its size is given
  uint64_t max_size;
};
constexpr ShapePart kShapeParts[] = {
    {"l1i", &Geometry::l1i, kLineSize, 16 * kMiB}, {"l1d", &Geometry::l1d, kLineSize, 16 * kMiB},
    {"l2", &Geometry::l2, kLineSize, kGiB},        {"llc", &Geometry::llc, kLineSize, kGiB},
    {"itlb", &Geometry::itlb, 1, 64 * kKiB},       {"dtlb", &Geometry::dtlb, 1, 64 * kKiB}};

struct NumberPart {
  std::string_view name;
  uint32_t Geometry::*member;
  uint32_t min;
  uint32_t max;
  bool is_power_of_two;
};
constexpr NumberPart kNumberParts[] = {{"branches", &Geometry::branches, 16, kMiB, true},
                                       {"history", &Geometry::history, 0, 63, false},
                                       {"targets", &Geometry::targets, 16, kMiB, true},
                                       {"returns", &Geometry::returns, 1, 1024, true}};

std::string size_text(uint64_t size) {
  if (size % kGiB == 0) return fmt::format("{}G", size / kGiB);
  if (size % kMiB == 0) return fmt::format("{}M", size / kMiB);
  return size % kKiB == 0 ? fmt::format("{}K", size / kKiB) : fmt::format("{}", size);
}

std::string shape_text(const ShapePart& part, Shape shape) {
  return fmt::format("{}:{}", size_text(shape.entries() * part.entry_size), shape.ways);
}

// The errors of these three have no `what`.
std::optional<Error> read_shape(const ShapePart& part, std::string_view value, Shape& shape) {
  const std::string example =
      fmt::format("write it like {}={}", part.name, shape_text(part, Geometry{}.*part.member));
  const size_t colon = value.find(':');
  const auto size = parse_size(value.substr(0, colon));
  const auto ways =
      colon != std::string_view::npos ? parse_number<uint32_t>(value.substr(colon + 1)) : shape.ways;
  if (!size) return Error{.cause = kSizeForm, .remedy = example};
  if (!ways || *ways == 0 || *ways > kMaxWays)
    return Error{.cause = fmt::format("the ways are a whole number from 1 to {}", kMaxWays),
                 .remedy = example};
  // An instruction can need two lines.
  const uint64_t min_size = 2 * part.entry_size;
  if (*size < min_size || *size > part.max_size)
    return Error{.cause = fmt::format("its size must be from {} to {}", min_size, size_text(part.max_size)),
                 .remedy = example};
  const uint64_t set_size = *ways * part.entry_size;
  if (*size % set_size != 0 || !std::has_single_bit(*size / set_size)) {
    const Shape near{static_cast<uint32_t>(std::bit_floor(std::max<uint64_t>(*size / set_size, 1))), *ways};
    return Error{.cause = fmt::format("with {} ways, its number of sets is no power of two", *ways),
                 .remedy = fmt::format("give other ways, or use {}={}", part.name, shape_text(part, near))};
  }
  shape = {static_cast<uint32_t>(*size / set_size), *ways};
  return std::nullopt;
}

std::optional<Error> read_number(const NumberPart& part, std::string_view value, uint32_t& number) {
  const auto given = parse_size(value);
  if (!given || *given < part.min || *given > part.max ||
      (part.is_power_of_two && !std::has_single_bit(*given))) {
    return Error{
        .cause = fmt::format("it must be a {} from {} to {}",
                             part.is_power_of_two ? "power of two" : "whole number", part.min, part.max),
        .remedy = fmt::format("write it like {}={}", part.name, Geometry{}.*part.member)};
  }
  number = static_cast<uint32_t>(*given);
  return std::nullopt;
}

std::optional<Error> read_setting(std::string_view setting, Geometry& geometry) {
  const size_t equals = std::min(setting.find('='), setting.size());
  const std::string_view name = setting.substr(0, equals);
  const std::string_view value = setting.substr(std::min(equals + 1, setting.size()));
  std::vector<std::string_view> names;
  for (const ShapePart& part : kShapeParts) {
    if (names.emplace_back(part.name) == name) return read_shape(part, value, geometry.*part.member);
  }
  for (const NumberPart& part : kNumberParts) {
    if (names.emplace_back(part.name) == name) return read_number(part, value, geometry.*part.member);
  }
  return Error{
      .cause = "the models have no part of that name",
      .remedy = fmt::format("write it like l1d=48K:12,llc=8M:16, with any of {}", fmt::join(names, ", "))};
}

}  // namespace

Result<Geometry> parse_geometry(std::span<const std::string> lists) {
  Geometry geometry;
  for (const std::string_view list : lists) {
    for (size_t start = 0; start <= list.size();) {
      const std::string_view setting = list.substr(start, list.find(',', start) - start);
      start += setting.size() + 1;
      if (auto error = read_setting(setting, geometry)) {
        error->what = fmt::format("cannot model '{}'", setting);
        return *error;
      }
    }
  }
  return geometry;
}

std::vector<GeometrySetting> settings_of(const Geometry& geometry) {
  std::vector<GeometrySetting> settings;
  for (const ShapePart& part : kShapeParts)
    settings.push_back({part.name, shape_text(part, geometry.*part.member)});
  for (const NumberPart& part : kNumberParts)
    settings.push_back({part.name, size_text(geometry.*part.member)});
  return settings;
}

}  // namespace skidless::counts
