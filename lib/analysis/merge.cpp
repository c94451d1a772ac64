#include "analysis/merge.hpp"

#include <algorithm>
#include <tuple>

#include "analysis/findings.hpp"
#include "events/recording.hpp"

namespace whyidle {

Nanos common_origin(std::span<const RankSummary> ranks) {
  Nanos origin_ns = kNever;
  for (const RankSummary& rank : ranks) {
    origin_ns = rank.devices.empty() ? origin_ns : std::min(origin_ns, rank.origin_ns);
  }
  return origin_ns == kNever ? 0 : origin_ns;
}

Report merge(std::span<const RankSummary> ranks) {
  Report report;
  const Nanos origin_ns = common_origin(ranks);
  for (const RankSummary& rank : ranks) {
    report.partial |= rank.partial;
    for (const Warning& warning : rank.warnings) {
      add_warning(report.warnings, warning);
    }
    for (const DeviceReport& device : rank.devices) {
      for (StepReport& step : report.devices.emplace_back(device).steps) {
        step.start_ns += rank.origin_ns - origin_ns;
      }
    }
  }
  std::ranges::stable_sort(report.devices, {}, [](const DeviceReport& device) {
    return std::tie(device.rank, device.device);
  });
  judge(report);
  return report;
}

}  // namespace whyidle
