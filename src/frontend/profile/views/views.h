// The ways to show one event of a profile as text for a terminal.
#pragma once

#include <optional>
#include <string>

#include "frontend/profile/profile.h"
#include "frontend/profile/views/own_code.h"

namespace skidless::profile {

// Which library code is charged to the line that called it.
enum class Hidden : uint8_t { Nothing, InlinedLibraries, AllLibraries };

struct ViewOptions {
  std::optional<size_t> event;  // or else all
  std::optional<size_t> width;  // or else names are shown whole
  std::optional<size_t> rows;
  std::optional<double> least_share;
  std::optional<std::string> filter;  // a part of a function's name
  Hidden hidden = Hidden::Nothing;
  Ownership ownership;
};

// What a view is made from.
struct Selection {
  const Profile& profile;
  const ViewOptions& options;
  size_t event;
  uint64_t whole;  // before the filter
  std::vector<bool> is_own;
  std::vector<bool> matches;  // empty without a filter

  // The least count that gets a row.
  uint64_t least(double usual_share) const;
  std::string share(uint64_t count) const;
};

struct View {
  std::string (*text_of)(const Selection&);
  // An exact profile has lines in one tree, and stacks in another.
  enum class Needs : uint8_t { Lines, Stacks, Either } needs;
};

std::string table(const Selection& selection);
std::string top_down(const Selection& selection);
std::string bottom_up(const Selection& selection);
std::string annotated_source(const Selection& selection);

inline constexpr View kTable{table, View::Needs::Either};
inline constexpr View kTopDown{top_down, View::Needs::Stacks};
inline constexpr View kBottomUp{bottom_up, View::Needs::Stacks};
inline constexpr View kSource{annotated_source, View::Needs::Lines};

// With a title, and a heading for each event.
std::string show(const Profile& profile, View view, const ViewOptions& options);

}  // namespace skidless::profile
