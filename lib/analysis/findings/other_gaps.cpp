#include <fmt/format.h>

#include <array>

#include "analysis/findings/case.hpp"
#include "events/units.hpp"

namespace whyidle {
namespace {

Finding saves(const Case& job) {
  Finding finding =
      job.finding(Reason::save, Fix::checkpoints, "The GPU waits while checkpoints are saved.");
  const std::int64_t count = job.count(Count::checkpoints);
  if (count > 0) {
    finding.evidence =
        fmt::format("{}, which idles the GPU for {}.", Case::rate(count, job.process_steps, "save"),
                    format_duration(job.time.gap_ns(Reason::save) / count));
  }
  const bool is_async = job.evidence.checkpoint.find("async") != std::string::npos;
  finding.fix =
      is_async
          ? "Save less often: what is left is the copy to the host."
          : job.for_job(
                "Write in the background (torch.distributed.checkpoint.async_save), or less often.",
                "Copy the state to the host and write it on another thread, or save less often.");
  finding.at_best = is_async;
  return finding;
}

Finding collectives(const Case& job) {
  Finding finding = job.finding(Reason::unsplit, Fix::collectives,
                                "The GPU sits in collectives that overlap no compute.");
  const Nanos total_ns = job.count(Count::collective_ns);
  finding.evidence = fmt::format(
      "{}; compute hides {} of their time.",
      Case::rate(job.count(Count::collectives), job.device_steps, "collective"),
      format_share(std::max<Nanos>(total_ns - job.time.gap_ns(Cause::collective), 0), total_ns));
  finding.fix = job.count(Count::optimizer_steps) > 0
                    ? "Look for a late rank. If there is none, overlap more, or accumulate "
                      "gradients under no_sync()."
                    : "Look for a late rank. If there is none, overlap them with compute, or do "
                      "more work for each.";
  finding.at_best = true;
  return finding;
}

/// Reasons about which there is nothing to measure or predict.
struct Plain {
  Reason reason;
  std::string_view text;
  std::string_view fix;
};

constexpr auto kPlain = std::to_array<Plain>({
    {Reason::stream_wait, "The GPU waits for work on another GPU.",
     "Balance the work between the GPUs, and give each its own process."},
    {Reason::profiler, "The GPU waits for the profiler itself.",
     "Record more steps, or fewer details."},
    {Reason::staging, "The GPU waits while the host prepares copies.",
     "Make fewer and larger copies, from pinned memory."},
    {Reason::lost_records, "Records were lost, so it is not known what the GPU did in this time.",
     "See the warnings, and record again."},
    {Reason::no_host_events, "The GPU was idle, and the recording does not show what the host did.",
     "Record the CPU too: activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]."},
    {Reason::device_side, "Work was launched in time, yet nothing that was recorded ran.",
     "Look for another process on this GPU, or CUDA graphs whose kernels were not traced."},
});

}  // namespace

void find_other_gaps(const Case& job, std::vector<Finding>& findings) {
  if (job.time.gap_ns(Reason::load) > job.time.gap_ns(Reason::save)) {
    findings.push_back(
        job.finding(Reason::load, Fix::checkpoints, "The GPU waits while checkpoints are loaded."));
    findings.back().fix = "Load once, before the loop.";
  } else if (job.time.gap_ns(Reason::save) > 0) {
    findings.push_back(saves(job));
  }
  if (job.time.gap_ns(Reason::unsplit) > 0) {
    findings.push_back(collectives(job));
  }
  for (const Plain& plain : kPlain) {
    if (job.time.gap_ns(plain.reason) > 0) {
      findings.push_back(job.finding(plain.reason, std::nullopt, plain.text));
      findings.back().fix = plain.fix;
    }
  }
}

}  // namespace whyidle
