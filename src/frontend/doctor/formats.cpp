// The two forms of a diagnosis. docs/guide/doctor.md promises the layout of the JSON.
#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <array>

#include "frontend/doctor/diagnosis.h"

namespace skidless::doctor {
namespace {

using Json = nlohmann::ordered_json;

std::string_view name_of(Verdict verdict) {
  constexpr std::array kNames{"ok", "warning", "affected", "unavailable"};
  return kNames[static_cast<size_t>(verdict)];
}

std::string_view name_of(Access access) {
  constexpr std::array kNames{"present", "absent", "forbidden", "unusable"};
  return kNames[static_cast<size_t>(access)];
}

std::string paragraph(std::string_view text) {
  constexpr size_t kWidth = 76;
  std::string lines;
  while (!text.empty()) {
    const size_t length =
        text.size() <= kWidth ? text.size() : std::min(text.rfind(' ', kWidth), text.size());
    lines += fmt::format("    {}\n", text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return lines;
}

}  // namespace

std::string as_text(const Diagnosis& diagnosis) {
  std::string text;
  for (const auto& [name, finding] : diagnosis.findings()) {
    const bool is_pmu = &finding == &diagnosis.pmu;
    text += fmt::format("{}: {}\n", name, is_pmu ? name_of(diagnosis.access) : name_of(finding.verdict));
    // Without a PMU, the first finding has said all that there is to say.
    if (!is_pmu && diagnosis.access != Access::Present) continue;
    text += paragraph(finding.evidence);
    if (!finding.remedy.empty()) text += paragraph("Remedy: " + finding.remedy);
  }
  return text;
}

std::string as_json(const Diagnosis& diagnosis) {
  Json json{{"format_version", kFormatVersion}, {"pmu", name_of(diagnosis.access)}};
  for (const auto& [name, finding] : diagnosis.probes())
    json["probes"][std::string(name)] = name_of(finding.verdict);
  for (const auto& [name, finding] : diagnosis.findings()) {
    Json figures = Json::object();
    for (const auto& [key, value] : finding.figures) figures[key] = value;
    json["findings"][std::string(name)] = {{"verdict", name_of(finding.verdict)},
                                           {"evidence", finding.evidence},
                                           {"remedy", finding.remedy.empty() ? Json() : Json(finding.remedy)},
                                           {"figures", figures}};
  }
  return json.dump(2) + "\n";
}

}  // namespace skidless::doctor
