// The picture is whole without its script, which is how a README shows it. Names reach the script only
// as the text of elements.
#include "frontend/profile/flame_graph.h"

#include <fmt/core.h>

#include <algorithm>

#include "frontend/profile/formats.h"
#include "frontend/profile/function_tree.h"
#include "frontend/report/numbers.h"

namespace skidless::profile {
namespace {

constexpr std::string_view kScript =
#include "flame_graph_script.inc"
    ;

constexpr double kWidth = 1200;
constexpr double kMargin = 10;
constexpr double kLetterWidth = 7.3;
constexpr size_t kRowHeight = 17;
constexpr size_t kTop = 44;
constexpr size_t kBottom = 30;
// Narrower frames would make the file large, and show only after a deep zoom.
constexpr uint64_t kNarrowestPart = 10'000;

constexpr std::string_view kStyle = R"(
text { font: 12px monospace; fill: #1b1b1b; }
#frames g, #reset { cursor: pointer; }
#frames text { pointer-events: none; }
#frames g:hover rect { stroke: #1b1b1b; stroke-width: 0.6; }
#frames .caller { opacity: 0.5; }
#frames .match rect { fill: #d98cf0; }
#heading { font-size: 14px; font-weight: bold; }
.hidden { display: none; }
input { box-sizing: border-box; width: 100%; font: 12px monospace; }
)";

double part_of(uint64_t count, uint64_t total) {
  return total == 0 ? 0 : static_cast<double>(count) / static_cast<double>(total);
}

// `text` is printable.
std::string escaped(std::string_view text) {
  std::string result;
  for (size_t at = 0; at < text.size(); at++) {
    // XML has no way to write U+FFFE and U+FFFF.
    if (const std::string_view three = text.substr(at, 3);
        three == "\xef\xbf\xbe" || three == "\xef\xbf\xbf") {
      result += fmt::format(R"(\xef\xbf\x{:x})", static_cast<uint8_t>(text[at += 2]));
    } else if (std::string_view("<>&\"'").find(text[at]) != std::string_view::npos) {
      result += fmt::format("&#{};", int{text[at]});
    } else {
      result += text[at];
    }
  }
  return result;
}

// flame_graph.js does the same after a zoom.
std::string fitted(const std::string& text, double width) {
  const auto room = static_cast<size_t>(std::max(width - 6, 0.0) / kLetterWidth);
  if (text.size() <= room) return text;
  if (room < 3) return "";
  size_t end = room - 2;
  while (end > 0 && (text[end] & 0xc0) == 0x80) end--;
  return text.substr(0, end) + "..";
}

// A name always gets the same shade.
std::string colour_of(const Function* function) {
  if (function == nullptr || function->kind == Function::Kind::Thread) return "#cfd4da";
  uint32_t hash = 0;
  for (const char letter : function->name) hash = (hash + static_cast<uint8_t>(letter)) * 2'654'435'761;
  const uint32_t hue = function->kind == Function::Kind::Inlined ? 160 : 8;
  return fmt::format("hsl({},{}%,{}%)", hue + (hash >> 24) % 42, hue == 8 ? 90 : 50, 62 + (hash >> 16) % 12);
}

std::string details_of(const Profile& profile, const Function* function, uint64_t count, uint64_t total) {
  std::string text = fmt::format("{} {}, {:.2f}%", report::with_commas(count), profile.events[0].name(),
                                 100 * part_of(count, total));
  if (function == nullptr) return text;
  if (function->file != kNoFile)
    text += fmt::format("\n{}:{}", printable(profile.names.files[function->file]), function->line);
  if (!function->object.empty())
    text += fmt::format("\n{}in {}", function->kind == Function::Kind::Inlined ? "inlined " : "",
                        printable(function->object));
  return text;
}

std::vector<FlameBox> boxes_of(const Profile& profile, const FunctionTree& tree) {
  std::vector<FlameBox> boxes;
  uint64_t at = 0;
  size_t depth = 0;
  const auto add = [&](const Function* function, uint64_t count) {
    boxes.push_back({function != nullptr ? function->name : "all",
                     details_of(profile, function, count, tree.total()), colour_of(function), at, count,
                     depth});
  };
  add(nullptr, tree.total());
  tree.walk(
      [&](const FunctionTree::Node& node) {
        depth++;
        if (node.total >= tree.total() / kNarrowestPart)
          add(&profile.names.functions[node.function], node.total);
      },
      [&](const FunctionTree::Node& node) {
        depth--;
        at += node.self;
      });
  return boxes;
}

// In the tooltip, the name has the first line to itself.
std::string element_of(const FlameBox& box, uint64_t total, size_t rows) {
  const double x = kMargin + part_of(box.start, total) * (kWidth - 2 * kMargin);
  const double width = part_of(box.count, total) * (kWidth - 2 * kMargin);
  const size_t y = kTop + (rows - 1 - box.depth) * kRowHeight;
  const std::string name = printable(box.name);
  return fmt::format(R"(<g data-start="{}" data-count="{}" data-depth="{}"><title>{}</title>)"
                     R"(<rect x="{:.2f}" y="{}" width="{:.2f}" height="{}" rx="1" fill="{}"/>)"
                     R"(<text x="{:.2f}" y="{}">{}</text></g>)"
                     "\n",
                     box.start, box.count, box.depth, escaped(name + "\n" + box.details), x, y, width,
                     kRowHeight - 1, box.colour, x + 3, y + 12, escaped(fitted(name, width)));
}

}  // namespace

std::string flame_graph(const Profile& profile) {
  if (profile.by_stack) return flame_graph(*profile.by_stack);
  const counts::EventInfo& event = counts::info(profile.events[0].named.event);
  const std::string heading =
      fmt::format("{}{} of {}", event.modelled ? "modelled " : "", profile.events[0].name(), profile.command);
  return draw_flame_graph(heading, boxes_of(profile, FunctionTree(profile, 0)));
}

std::string draw_flame_graph(const std::string& heading, std::span<const FlameBox> boxes) {
  const size_t rows = std::ranges::max(boxes, {}, &FlameBox::depth).depth + 1;
  const size_t height = kTop + rows * kRowHeight + kBottom;
  std::string frames;
  for (const FlameBox& box : boxes) frames += element_of(box, boxes.front().count, rows);
  return fmt::format(R"svg(<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" data-format-version="1">
<style>{2}</style>
<rect width="100%" height="100%" fill="#fbfaf7"/>
<text id="heading" x="10" y="26">{3}</text>
<text id="reset" class="hidden" x="870" y="26">[reset zoom]</text>
<foreignObject id="search-box" class="hidden" x="970" y="10" width="220" height="24">
<input xmlns="http://www.w3.org/1999/xhtml" id="search" type="search" placeholder="Search (regular expression)"/>
</foreignObject>
<g id="frames" data-margin="{4}" data-letter-width="{5}">
{6}</g>
<text id="details" x="10" y="{7}"/>
<text id="matched" x="1190" y="{7}" text-anchor="end"/>
<script><![CDATA[
{8}]]></script>
</svg>
)svg",
                     kWidth, height, kStyle, escaped(fitted(heading, 720)), kMargin, kLetterWidth, frames,
                     height - 10, kScript);
}

}  // namespace skidless::profile
