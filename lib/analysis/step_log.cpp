#include "analysis/step_log.hpp"

#include <algorithm>

#include "analysis/median.hpp"

namespace whyidle {
namespace {

/// Warm-up is judged against the median of this many first steps, and is at most half of them.
constexpr std::size_t kWarmupSample = 50;
constexpr std::size_t kMostSites = 100;
constexpr Nanos kShortestInferredWait = kMillisecond;
constexpr std::int64_t kInferredWaitsPerStep = 20;  // The wait must exceed 5% of the step.

void move_time(Breakdown& time, Reason from, Reason to, Nanos amount_ns) {
  time.reasons_ns[static_cast<std::size_t>(from)] -= amount_ns;
  time.reasons_ns[static_cast<std::size_t>(to)] += amount_ns;
}

}  // namespace

const StepReport& StepLog::add(const Share& share, std::int64_t index, StepSource source,
                               Nanos origin_ns) {
  steps_.push_back({.index = index,
                    .start_ns = share.end_ns - share.time.wall_ns - origin_ns,
                    .source = source,
                    .complete = share.complete,
                    .time = share.time});
  silences_.push_back(share.silence);
  if (sites_.size() <= kWarmupSample / 2) {
    sites_.emplace_back();
    tallies_.emplace_back();
  }
  tallies_.back() += share.tally;
  add_sites(share.sites);
  return steps_.back();
}

void StepLog::extend(const Share& share) {
  steps_.back().time += share.time;
  tallies_.back() += share.tally;
  steps_.back().complete &= share.complete;
  add_sites(share.sites);
  add_sites({share.silence});
}

void StepLog::add_sites(const std::vector<Site>& sites) {
  for (const Site& site : sites) {
    add_site(sites_.back(), site);
  }
}

Nanos StepLog::kernel_ns() const {
  Nanos sum_ns = 0;
  for (const StepReport& step : steps_) {
    sum_ns += step.time.compute_ns + step.time.gap_ns(Cause::collective);
  }
  return sum_ns;
}

bool StepLog::infer_loader(int device, Nanos origin_ns, Timeline& timeline) {
  std::size_t stalled = 0;
  Nanos seen_ns = 0;
  Nanos inferred_ns = 0;
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    // Stack samples may have found the iterator in some steps, and missed it in the rest.
    const Nanos sampled_ns = steps_[i].time.reasons_ns[static_cast<std::size_t>(Reason::fetch)];
    const Nanos wait_ns = silences_[i].gap_ns + sampled_ns;
    seen_ns += sampled_ns;
    inferred_ns += silences_[i].gap_ns;
    stalled +=
        wait_ns > kShortestInferredWait && wait_ns > steps_[i].time.wall_ns / kInferredWaitsPerStep
            ? 1
            : 0;
  }
  if (stalled < 2 || stalled * 2 <= steps_.size()) {
    return false;
  }
  std::vector<Nanos> undrawn_ns;
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    move_time(steps_[i].time, Reason::host_code, Reason::fetch, silences_[i].gap_ns);
    silences_[i].reason = Reason::fetch;
    undrawn_ns.push_back(silences_[i].gap_ns);
  }
  for (DeviceGap& gap : timeline.gaps) {
    const auto next = std::ranges::upper_bound(steps_, gap.stretch.start_ns - origin_ns, {},
                                               &StepReport::start_ns);
    if (gap.device == device && gap.stretch.maybe_loader && next != steps_.begin()) {
      Nanos& left_ns = undrawn_ns[static_cast<std::size_t>(next - steps_.begin()) - 1];
      gap.stretch.reason = left_ns > 0 ? Reason::fetch : Reason::host_code;
      left_ns -= gap.stretch.duration_ns();
    }
  }
  return inferred_ns > seen_ns;
}

std::size_t StepLog::count_warmup() const {
  const std::size_t sample = std::min(steps_.size(), kWarmupSample);
  std::vector<Nanos> walls_ns;
  walls_ns.reserve(sample);
  for (std::size_t i = 0; i < sample; ++i) {
    walls_ns.push_back(steps_[i].time.wall_ns);
  }
  const Nanos usual_ns = median(walls_ns);
  std::size_t count = 0;
  while (count < sample / 2 && walls_ns[count] > usual_ns + (usual_ns / 2)) {
    ++count;
  }
  return count;
}

Tally StepLog::write_to(DeviceReport& report, const NameTable& names) {
  const std::size_t warmup = count_warmup();
  std::vector<Site> sites;
  Tally steady;
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    StepReport& step = steps_[i];
    step.warmup = i < warmup;
    report.step_source = std::min(report.step_source, step.source);
    report.total += step.time;
    if (step.warmup) {
      continue;
    }
    report.steady += step.time;
    add_site(sites, silences_[i]);
    if (i < sites_.size()) {
      steady += tallies_[i];
      for (const Site& site : sites_[i]) {
        add_site(sites, site);
      }
    }
  }
  for (const Site& site : sites) {
    std::string location(names[site.location]);
    location += site.scope != 0 ? " in " + std::string(names[site.scope]) : "";
    report.sites.push_back({site.reason, std::move(location), site.gap_ns, site.count});
  }
  std::ranges::sort(report.sites, [](const GapSite& a, const GapSite& b) {
    return std::tie(b.gap_ns, a.reason, a.location) < std::tie(a.gap_ns, b.reason, b.location);
  });
  report.sites.resize(std::min(report.sites.size(), kMostSites));
  report.steps = std::move(steps_);
  *this = {};
  return steady;
}

}  // namespace whyidle
