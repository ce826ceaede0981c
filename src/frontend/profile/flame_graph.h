#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace skidless::profile {

struct FlameBox {
  std::string name;
  std::string details;  // printable lines
  std::string colour;
  uint64_t start = 0;
  uint64_t count = 0;
  size_t depth = 0;
};

// As SVG. The first box is the whole. `heading` is printable.
std::string draw_flame_graph(const std::string& heading, std::span<const FlameBox> boxes);

}  // namespace skidless::profile
