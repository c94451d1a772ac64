#include "analysis/merge.hpp"

#include <algorithm>

#include "analysis/economics.hpp"
#include "analysis/findings/judge.hpp"
#include "analysis/join.hpp"
#include "events/recording.hpp"

namespace whyidle {

Nanos common_origin(std::span<const RankSummary> ranks) {
  Nanos origin_ns = kNever;
  for (const RankSummary& rank : ranks) {
    origin_ns = rank.devices.empty() ? origin_ns : std::min(origin_ns, rank.origin_ns);
  }
  return origin_ns == kNever ? 0 : origin_ns;
}

Report merge(std::span<const RankSummary> ranks, const Options& options) {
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
  join_recordings(report.devices);
  const Workload* const workload = find_workload(options.workload);
  judge(report, ranks, workload != nullptr && workload->serves_requests);
  add_economics(report, options);
  return report;
}

}  // namespace whyidle
