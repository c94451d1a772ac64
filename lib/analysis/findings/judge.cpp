#include "analysis/findings/judge.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "analysis/findings/case.hpp"
#include "analysis/findings/late_ranks.hpp"
#include "analysis/utilization.hpp"

namespace whyidle {
namespace {

constexpr std::array kGapRules{find_loader_waits, find_host_delays, find_transfers,
                               find_collective_waits, find_other_gaps};

// Shares of the steady time.
constexpr double kHealthyGaps = 0.05;
constexpr double kWorthwhileGain = 0.02;
constexpr double kVisibleGap = 0.005;
constexpr double kLargestReplayError = 0.05;
/// From here on the loader's workers set the pace, and no other fix can pay off before theirs.
constexpr double kLoaderSetsPace = 0.1;

constexpr Nanos kLongPause = 120 * kSecond;

/// Adds together the reasons that share a remedy.
void fold_by_remedy(Breakdown& time) {
  const auto fold = [&](Reason from, Reason into) {
    time.reasons_ns[static_cast<std::size_t>(into)] += time.gap_ns(from);
    time.reasons_ns[static_cast<std::size_t>(from)] = 0;
  };
  fold(Reason::launch_latency, Reason::dispatch);
  const Reason copies =
      std::ranges::max({Reason::h2d_pageable, Reason::h2d_pinned, Reason::d2h, Reason::peer}, {},
                       [&](Reason reason) { return time.gap_ns(reason); });
  if (time.gap_ns(copies) > 0) {
    fold(Reason::staging, copies);
  }
}

void add_rank(Case& job, const RankSummary& rank) {
  std::int64_t most_steps = 0;
  for (const DeviceReport& device : rank.devices) {
    const std::int64_t steps = device.step_count();
    Nanos paused_ns = 0;
    for (const StepReport& step : device.steps) {
      const Nanos host_ns = step.time.gap_ns(Reason::host_code);
      paused_ns += !step.warmup && host_ns / step.count >= kLongPause ? host_ns : 0;
    }
    job.time += device.steady;
    job.exposed_collectives_ns += device.steady.gap_ns(Cause::collective);
    job.device_steps += steps;
    job.held_between_ns = std::max(job.held_between_ns, paused_ns);
    job.held_ns = std::max(job.held_ns, rank.evidence.held_ns);
    most_steps = std::max(most_steps, steps);
  }
  // The settings are those of the rank that waited longest for its loader.
  Tally tally = job.evidence.tally;
  if (job.process_steps == 0 || rank.evidence.tally.loader.duration_ns > tally.loader.duration_ns) {
    job.evidence = rank.evidence;
  }
  job.evidence.tally = tally += rank.evidence.tally;
  job.process_steps += most_steps;
}

Replay check_replay(Case& job) {
  const Nanos replayed_ns = job.evidence.tally.replayed[Fix::nothing];
  const double error = ratio(std::abs(replayed_ns - job.time.wall_ns), job.time.wall_ns);
  // Work that was not recorded can make a replay come out right for the wrong reason.
  job.trusts_replay =
      error <= kLargestReplayError &&
      ratio(job.time.gap_ns(Cause::unknown), job.time.wall_ns) <= kLargestReplayError;
  return {job.step_ns(), replayed_ns / job.device_steps, error,
          job.replayed_step_ns(Fix::everything)};
}

/// The place where most of a finding's time arose, if one holds a fair part of it.
std::string main_location(std::span<const DeviceReport> devices, const Finding& finding) {
  std::map<std::string_view, Nanos> gaps_ns;
  const bool is_copy = finding.cause == name_of(Cause::transfer);
  Breakdown own;  // Other ranks' waiting has no place in the program.
  for (const DeviceReport& device : devices) {
    own += device.steady;
    for (const GapSite& site : device.sites) {
      if (name_of(site.reason) == finding.reason || (is_copy && site.reason == Reason::staging)) {
        gaps_ns[site.location] += site.gap_ns;
      }
    }
  }
  const auto largest =
      std::ranges::max_element(gaps_ns, {}, [](const auto& site) { return site.second; });
  fold_by_remedy(own);
  const auto* const info = std::ranges::find(kReasons, finding.reason, &ReasonInfo::name);
  const bool fair = largest != gaps_ns.end() && info != kReasons.end() &&
                    largest->second >= own.gap_ns(info->reason) / 4;
  return fair ? std::string(largest->first) : "";
}

Nanos gain_of(const Finding& finding, const Case& job) {
  return finding.predicted_step_ns ? job.step_ns() - *finding.predicted_step_ns
                                   : finding.step_gap_ns;
}

/// The largest cause and its largest reason, unless the gaps are few.
Verdict verdict_on(const Case& job) {
  const auto gap_ns = [&](auto label) { return job.time.gap_ns(label); };
  Nanos all_gaps_ns = 0;
  for (const Cause cause : kCauses) {
    all_gaps_ns += gap_ns(cause);
  }
  if (ratio(all_gaps_ns, job.time.wall_ns) < kHealthyGaps) {
    return {};
  }
  const Cause cause = std::ranges::max(kCauses, {}, gap_ns);
  const ReasonInfo largest = std::ranges::max(kReasons, {}, [&](const ReasonInfo& info) {
    return info.cause == cause ? gap_ns(info.reason) : -1;
  });
  return {cause, largest.reason};
}

bool is_on(const Finding& finding, std::optional<Reason> reason) {
  return reason && finding.reason == name_of(*reason);
}

bool is_worthwhile(const Finding& finding, const Case& job, bool behind_loader) {
  const double gap = ratio(finding.step_gap_ns, job.step_ns());
  if (behind_loader) {
    return gap >= kWorthwhileGain;
  }
  if (finding.cause == "compute" && !finding.predicted_step_ns) {
    return true;
  }
  // A sync leaves next to no gap of its own, and can still keep all else from overlapping.
  const bool shows =
      gap >= kVisibleGap || finding.cause == "compute" || is_on(finding, Reason::sync);
  return shows && ratio(gain_of(finding, job), job.step_ns()) >= kWorthwhileGain;
}

std::vector<Finding> findings_on(const Case& job, const Verdict& verdict) {
  std::vector<Finding> all;
  if (verdict.cause) {
    for (const auto rule : kGapRules) {
      rule(job, all);
    }
  }
  find_wasteful_kernels(job, all);

  const bool loader_sets_pace =
      ratio(job.time.gap_ns(Reason::workers), job.time.wall_ns) >= kLoaderSetsPace;
  std::vector<Finding> findings;
  for (Finding& finding : all) {
    const bool behind_loader = loader_sets_pace && !is_on(finding, Reason::workers);
    finding.at_best = (finding.at_best || behind_loader) && finding.predicted_step_ns;
    if (is_on(finding, verdict.reason) || is_worthwhile(finding, job, behind_loader)) {
      findings.push_back(std::move(finding));
    }
  }
  // The fix for pageable copies also ends the syncs that only complete them.
  if (job.count(Count::syncs) == 0 && verdict.reason != Reason::sync &&
      std::ranges::any_of(findings,
                          [](const Finding& f) { return is_on(f, Reason::h2d_pageable); })) {
    std::erase_if(findings, [](const Finding& f) { return is_on(f, Reason::sync); });
  }
  std::ranges::stable_sort(findings, std::greater(),
                           [&](const Finding& finding) { return gain_of(finding, job); });
  return findings;
}

/// Advice on a standing straggler's gaps must fit that rank, and not the mean of all.
void advise_straggler(Finding& finding, const Straggler& straggler,
                      std::span<const RankSummary> ranks, const Case& job) {
  Case own{.trusts_replay = job.trusts_replay};
  for (const RankSummary& rank : ranks) {
    if (!rank.devices.empty() && rank.devices.front().rank == straggler.rank) {
      add_rank(own, rank);
    }
  }
  if (own.time.wall_ns == 0) {
    return;
  }
  own.evidence.tally.replayed = job.evidence.tally.replayed;
  fold_by_remedy(own.time);
  std::vector<Finding> findings;
  for (const auto rule : kGapRules) {
    rule(own, findings);
  }
  const auto same = std::ranges::find(findings, finding.reason, &Finding::reason);
  if (same == findings.end() || finding.cause == name_of(Cause::collective)) {
    return;
  }
  finding.evidence = same->evidence;
  finding.fix = same->fix;
  finding.at_best = same->at_best && same->predicted_step_ns;
  if (same->predicted_step_ns) {
    finding.predicted_step_ns = std::llround(static_cast<double>(job.step_ns()) *
                                             ratio(*same->predicted_step_ns, own.step_ns()));
  }
}

/// The finding on what delayed a straggler.
Finding* finding_for(const Straggler& straggler, std::vector<Finding>& findings) {
  const bool is_gap = straggler.cause != "compute" && straggler.reason != "unseen";
  const std::string_view reason = is_gap ? straggler.reason : name_of(Reason::peer_wait);
  auto found = std::ranges::find(findings, reason, &Finding::reason);
  if (found == findings.end() && is_gap) {  // Its reason was folded into another.
    found = std::ranges::find(findings, straggler.cause, &Finding::cause);
  }
  return found != findings.end() ? &*found : nullptr;
}

/// Says in each finding which rank it is that the others wait for.
void point_at_stragglers(Report& report, std::span<const RankSummary> ranks, const Case& job) {
  std::set<const Finding*> done;
  for (const Straggler& straggler : report.stragglers) {
    Finding* const finding = finding_for(straggler, report.findings);
    if (finding == nullptr || !done.insert(finding).second) {
      continue;
    }
    const std::string who = describe_straggler(report, straggler);
    if (straggler.standing &&
        straggler.caused_wait_ns / job.device_steps >= finding->step_gap_ns / 4) {
      advise_straggler(*finding, straggler, ranks, job);
      finding->text = who;
    } else if (straggler.standing || !report.stragglers.front().standing) {
      finding->evidence +=
          fmt::format("{}{}{}", finding->evidence.empty() ? "" : " ",
                      straggler.standing ? "" : "Ranks take turns being late: ", who);
    }
  }
  std::ranges::stable_sort(report.findings, std::greater(),
                           [&](const Finding& finding) { return gain_of(finding, job); });
}

}  // namespace

void judge(Report& report, std::span<const RankSummary> ranks, std::span<const Account> accounts,
           bool serves_requests) {
  Case job;
  for (const RankSummary& rank : ranks) {
    add_rank(job, rank);
  }
  if (job.time.wall_ns == 0) {
    report.verdict.text = "No work on a GPU was recorded.";
    return;
  }
  job.time = {};
  for (const DeviceReport& device : report.devices) {
    job.time += device.steady;  // These have their collectives split.
  }
  if (job.time.gap_ns(Cause::collective) > job.time.gap_ns(Reason::unsplit)) {
    couple_replays(job, ranks, accounts);
  }
  report.replay = check_replay(job);
  charge_waits(job, accounts);
  fold_by_remedy(job.time);
  for (const ReasonInfo& info : kReasons) {
    if (serves_requests && is_headroom(info.reason)) {
      job.time.reasons_ns[static_cast<std::size_t>(info.reason)] = 0;
    }
  }

  report.verdict = verdict_on(job);
  report.findings = findings_on(job, report.verdict);
  point_at_stragglers(report, ranks, job);
  for (Finding& finding : report.findings) {
    finding.location = main_location(report.devices, finding);
    if (is_on(finding, report.verdict.reason)) {
      report.verdict.text = finding.text;
    }
  }
  if (!serves_requests) {
    find_unused_time(job, report.findings);  // Last: they are paid once, and not in every step.
  }
  if (!report.verdict.cause) {
    report.verdict.text =
        fmt::format("{}: the GPU computes {:.1f}% of the time{}.",
                    report.findings.empty() ? "Nothing to fix" : "No gaps to speak of",
                    100 * ratio(job.time.compute_ns, job.time.wall_ns),
                    serves_requests ? ", and the rest is headroom" : "");
  }
}

}  // namespace whyidle
