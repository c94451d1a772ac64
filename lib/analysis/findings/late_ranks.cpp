#include "analysis/findings/late_ranks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "analysis/utilization.hpp"
#include "events/units.hpp"

namespace whyidle {
namespace {

/// Whether `fix` ends a rank's gaps of this reason.
bool ends(Fix fix, Reason reason) {
  switch (reason) {
    case Reason::launch_latency:
      return fix == Fix::dispatch;
    case Reason::sync:
      return fix == Fix::sync;
    case Reason::h2d_pageable:
    case Reason::staging:
      return fix == Fix::pinning || fix == Fix::prefetch;
    case Reason::h2d_pinned:
      return fix == Fix::prefetch;
    case Reason::d2h:
    case Reason::peer:
      return fix == Fix::copies_out;
    case Reason::fetch:
      return fix == Fix::loader || fix == Fix::silence;
    case Reason::host_code:
      return fix == Fix::host_code || fix == Fix::host_code_but_silence;
    default:
      return fix == fix_for(reason) && fix != Fix::everything;  // That one has no collectives left.
  }
}

/// By reason, or failing that by cause.
constexpr auto kClauses = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"startup", "whose DataLoader is slow to start"},
    {"gc", "which stops to collect garbage"},
    {"compile", "which stops to compile"},
    {"allocator", "which stops to allocate memory"},
    {"host_code", "whose host is busy with other code"},
    {"sync", "whose host keeps waiting for its GPU"},
    {"load", "which loads checkpoints"},
    {"unseen", "which was late for reasons that its recording does not show"},
    {"data_loader", "whose DataLoader is slow"},
    {"host_launch", "whose host is slow to launch work"},
    {"transfer", "whose copies are slow"},
    {"collective", "which is held up in other collectives"},
    {"checkpoint", "which saves checkpoints"},
    {"compute", "whose kernels take longer"},
    {"unknown", "whose GPU is idle for no recorded reason"},
});

std::string_view clause_for(const Straggler& straggler) {
  return std::ranges::find_if(kClauses,
                              [&](const auto& clause) {
                                return clause.first == straggler.reason ||
                                       clause.first == straggler.cause;
                              })
      ->second;
}

}  // namespace

void charge_waits(Case& job, std::span<const Account> accounts) {
  auto& waiting_ns = job.time.reasons_ns[static_cast<std::size_t>(Reason::peer_wait)];
  for (const ReasonInfo& info : kReasons) {
    const auto label = static_cast<std::size_t>(info.reason);
    double caused_ns = 0;
    for (const Account& account : accounts) {
      caused_ns += account.caused_ns[label];
    }
    const Nanos moved_ns = std::min<Nanos>(std::llround(caused_ns), waiting_ns);
    waiting_ns -= moved_ns;
    job.time.reasons_ns[label] += moved_ns;
  }
  double balance_ns = 0;
  for (const Account& account : accounts) {
    balance_ns += account.caused_ns[kComputeLabel] - account.caused_ns[kUnexplained];
  }
  job.waits_for_compute = balance_ns > 0;
}

void couple_replays(Case& job, std::span<const RankSummary> ranks,
                    std::span<const Account> accounts) {
  std::array<double, kFixes> slowest{};
  const Account* account = accounts.data();
  for (const RankSummary& rank : ranks) {
    PerFix replayed = rank.evidence.tally.replayed;
    for (std::size_t device = 0; device < rank.devices.size(); ++device, ++account) {
      for (std::size_t fix = 0; fix < kFixes; ++fix) {
        for (const ReasonInfo& info : kReasons) {
          replayed.ns[fix] -=
              ends(static_cast<Fix>(fix), info.reason)
                  ? std::llround(account->waited_ns[static_cast<std::size_t>(info.reason)])
                  : 0;
        }
      }
    }
    for (std::size_t fix = 0; fix < kFixes; ++fix) {
      const Nanos least_ns = std::max(replayed.ns[fix], replayed[Fix::everything]);
      slowest[fix] = std::max(slowest[fix], ratio(least_ns, replayed[Fix::nothing]));
    }
  }
  PerFix& replayed = job.evidence.tally.replayed;
  const auto unchanged_ns = static_cast<double>(replayed[Fix::nothing]);
  for (std::size_t fix = 0; fix < kFixes; ++fix) {
    replayed.ns[fix] = std::llround(slowest[fix] * unchanged_ns);
  }
}

std::string describe_straggler(const Report& report, const Straggler& straggler) {
  std::int64_t steps = 1;
  bool shares_rank = false;
  for (const DeviceReport& device : report.devices) {
    if (device.rank == straggler.rank) {
      steps = std::max(steps, device.step_count());
      shares_rank |= device.device != straggler.device;
    }
  }
  const std::int64_t ranks = std::max<std::int64_t>(straggler.waiting_ranks, 1);
  const std::int64_t waiters =
      std::ranges::count_if(report.devices, [&](const DeviceReport& device) {
        return device.steady.gap_ns(Reason::peer_wait) > 0 &&
               (device.rank != straggler.rank || device.device != straggler.device);
      });
  const std::int64_t count = shares_rank ? std::max<std::int64_t>(waiters, 1) : ranks;
  return fmt::format("{} wait{} {} a step for {}rank {}, {}.",
                     count_of(count, shares_rank ? "GPU" : "rank"), count == 1 ? "s" : "",
                     format_duration(straggler.caused_wait_ns / count / steps),
                     shares_rank ? fmt::format("GPU {} of ", straggler.device) : "", straggler.rank,
                     clause_for(straggler));
}

}  // namespace whyidle
