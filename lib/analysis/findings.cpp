#include "analysis/findings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>

namespace whyidle {
namespace {

/// Gaps under 5% of the time, all together, are nothing to fix.
constexpr std::int64_t kHealthyDivisor = 20;
/// A reason under 2% of the time is not worth a finding.
constexpr std::int64_t kFindingDivisor = 50;

struct Advice {
  std::string_view text;
  std::string_view fix;
};

Advice advice_on(Reason reason) {
  switch (reason) {
    case Reason::fetch:
      return {"The GPU waits for batches that are loaded in the training process.",
              "Load in the background: DataLoader(num_workers=4, pin_memory=True)."};
    case Reason::workers:
      return {"The GPU waits for the DataLoader's workers.",
              "Raise num_workers if cores are free; otherwise make each sample cheaper to load."};
    case Reason::startup:
      return {"The GPU waits while the DataLoader starts each epoch.",
              "DataLoader(persistent_workers=True)."};
    case Reason::dispatch:
    case Reason::launch_latency:
      return {
          "The GPU finishes kernels faster than the host launches them.",
          "Raise the batch size, or launch less: torch.compile, CUDA graphs, a fused optimizer."};
    case Reason::stream_wait:
      return {"The GPU waits for work on another GPU.",
              "Balance the work between the GPUs; prefer DistributedDataParallel to DataParallel."};
    case Reason::sync:
      return {"The host waits for the GPU to drain, and the GPU then waits for new work.",
              "Keep .item(), .cpu(), print(tensor) and tests of tensors out of the step."};
    case Reason::allocator:
      return {"The GPU waits while memory is allocated and freed.",
              "Remove empty_cache() calls, and keep tensor shapes the same from step to step."};
    case Reason::gc:
      return {"The GPU waits for Python's garbage collector.",
              "Call gc.freeze() after setup, and collect less often."};
    case Reason::compile:
      return {"The GPU waits while code is compiled, tuned or loaded.",
              "Pad inputs to a few shapes; TORCH_LOGS=recompiles shows what changes."};
    case Reason::host_code:
      return {"The GPU waits while the host runs code that launches nothing.",
              "Run that code less often, or move it to another thread or process."};
    case Reason::profiler:
      return {"The GPU waits for the profiler itself.", "Record more steps, or fewer details."};
    case Reason::h2d_pageable:
      return {"The GPU waits for copies from pageable host memory.",
              "DataLoader(pin_memory=True), and .to(device, non_blocking=True)."};
    case Reason::h2d_pinned:
      return {
          "The GPU waits for copies from the host that overlap no compute.",
          "Copy the next batch on a second stream, or send a smaller type and convert it there."};
    case Reason::d2h:
      return {
          "The GPU waits for copies to the host.",
          "Reduce results on the GPU and copy less, into pinned memory with non_blocking=True."};
    case Reason::peer:
      return {"The GPU waits for copies between GPUs.",
              "Use one process for each GPU, or overlap the copies with compute."};
    case Reason::staging:
      return {"The GPU waits while the host prepares copies.",
              "Make fewer and larger copies, from pinned memory."};
    case Reason::peer_wait:
      return {"The GPU waits in collectives for a rank that is late.", "Speed up the late rank."};
    case Reason::exchange:
    case Reason::unsplit:
      return {"The GPU sits in collectives that overlap no compute.",
              "Look for a late rank; if none is, overlap communication or accumulate gradients."};
    case Reason::save:
      return {"The GPU waits while checkpoints are saved.",
              "Save less often, or in the background: torch.distributed.checkpoint.async_save."};
    case Reason::load:
      return {"The GPU waits while checkpoints are loaded.",
              "Load once, before the loop; torch.load(mmap=True) reads only what is used."};
    case Reason::lost_records:
      return {"Records were lost, so it is not known what the GPU did in this time.",
              "See the warnings, and record again."};
    case Reason::no_host_events:
      return {"The GPU was idle, and the recording does not show what the host did.",
              "Record the CPU too: activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]."};
    case Reason::device_side:
      return {
          "Work was launched in time, yet nothing that was recorded ran.",
          "Look for another process on this GPU, or CUDA graphs whose kernels were not traced."};
  }
  return {};
}

/// The gaps by reason, with those that share a remedy added together.
Breakdown by_remedy(Breakdown time) {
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
  return time;
}

/// The place where most of a reason's time arose, if one holds a fair part of it.
std::string main_location(const Report& report, Reason reason, std::int64_t gap_ns) {
  const GapSite* largest = nullptr;
  std::int64_t largest_ns = 0;
  for (const DeviceReport& device : report.devices) {
    const auto site = std::ranges::find(device.sites, reason, &GapSite::reason);
    if (site != device.sites.end()) {
      largest_ns += site->gap_ns;
      largest = largest == nullptr || site->gap_ns > largest->gap_ns ? &*site : largest;
    }
  }
  return largest != nullptr && largest_ns >= gap_ns / 4 ? largest->location : "";
}

}  // namespace

void judge(Report& report) {
  Breakdown steady;
  std::int64_t steps = 0;
  for (const DeviceReport& device : report.devices) {
    steady += device.steady;
    steps += std::ranges::count(device.steps, false, &StepReport::warmup);
  }
  if (steady.wall_ns == 0) {
    report.verdict.text = "No work on a GPU was recorded.";
    return;
  }
  if (steady.wall_ns - steady.compute_ns < steady.wall_ns / kHealthyDivisor ||
      steady.wall_ns == steady.compute_ns) {
    report.verdict.text = fmt::format(
        "Nothing to fix: the GPU computes {:.1f}% of the time.",
        100.0 * static_cast<double>(steady.compute_ns) / static_cast<double>(steady.wall_ns));
    return;
  }

  const Cause cause = std::ranges::max(kCauses, {}, [&](Cause c) { return steady.gap_ns(c); });
  const Breakdown gaps = by_remedy(steady);
  auto reasons = kReasons;
  std::ranges::stable_sort(reasons, std::greater(),
                           [&](const ReasonInfo& info) { return gaps.gap_ns(info.reason); });
  for (const ReasonInfo& info : reasons) {
    const std::int64_t gap_ns = gaps.gap_ns(info.reason);
    const Advice advice = advice_on(info.reason);
    const bool is_verdict = info.cause == cause && !report.verdict.cause;
    if (is_verdict) {
      report.verdict = {cause, info.reason, std::string(advice.text)};
    }
    if (is_verdict || (gap_ns > 0 && gap_ns >= steady.wall_ns / kFindingDivisor)) {
      report.findings.push_back({.cause = std::string(name_of(info.cause)),
                                 .reason = std::string(info.name),
                                 .text = std::string(advice.text),
                                 .fix = std::string(advice.fix),
                                 .location = main_location(report, info.reason, gap_ns),
                                 .step_gap_ns = gap_ns / steps});
    }
  }
}

}  // namespace whyidle
