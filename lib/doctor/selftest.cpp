#include "doctor/selftest.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <optional>

#include "analysis/utilization.hpp"
#include "doctor/trial.hpp"
#include "whyidle/error.hpp"

namespace whyidle::doctor {
namespace {

namespace fs = std::filesystem;

struct Planted {
  const char* task;
  std::optional<Reason> reason;  // Empty for a control.
};

constexpr auto kPlanted = std::to_array<Planted>({
    {"healthy", std::nullopt},
    {"graph", std::nullopt},
    {"loader", Reason::fetch},
    {"launch", Reason::dispatch},
    {"sync", Reason::sync},
    {"transfer", Reason::h2d_pageable},
    {"checkpoint", Reason::save},
});

Nanos percentile(std::vector<Nanos> values, std::size_t percent) {
  std::ranges::sort(values);
  return values[(values.size() - 1) * percent / 100];
}

class ScratchFolder {
 public:
  ScratchFolder() {
    std::string pattern = fs::temp_directory_path() / "whyidle-selftest-XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr) {
      throw Error(ErrorCode::io, fmt::format("cannot make {}: {}", pattern, std::strerror(errno)),
                  "Set TMPDIR to a folder that can be written.");
    }
    path_ = fs::absolute(pattern);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  [[nodiscard]] const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

/// Runs workloads of the sizes that calibration chose.
struct Bench {
  const Children& children;
  const Machine& machine;
  Facts sizes;

  [[nodiscard]] Answer run(const char* task, const Variables& added = {}) const {
    return children.probe(Facts(sizes).set("task", task), added);
  }

  [[nodiscard]] Trial record(const char* task, const fs::path& folder) const {
    Variables variables = children.preloading();
    variables["WHYIDLE_OUTPUT"] = folder;
    variables["WHYIDLE_CUPTI"] = machine.cupti;
    return read_trial(run(task, variables), folder);
  }
};

std::string_view verdict_name(std::optional<Cause> cause) {
  return cause ? name_of(*cause) : "none";
}

Check judge_verdict(const Planted& planted, const Trial& trial) {
  if (!trial.problem.empty()) {
    return {planted.task, Status::failure, trial.problem};
  }
  const DeviceReport& device = trial.report.devices.front();
  const std::optional<Cause> verdict = trial.report.verdict.cause;
  const double computing = ratio(device.steady.compute_ns, device.steady.wall_ns);
  Check check{
      planted.task, Status::ok,
      fmt::format("verdict {}, {} steps, {} kernels, computing {:.0f}%", verdict_name(verdict),
                  device.steps.size(), trial.kernels.size(), 100 * computing)};
  check.figures["computing"] = computing;

  std::optional<Cause> expected;
  if (planted.reason) {
    expected = cause_of(*planted.reason);
    const double found_ms =
        ratio(device.total.gap_ns(*planted.reason), std::ssize(device.steps) * kMillisecond);
    const double planted_ms = ratio(trial.truth.number("planted_ns"), kMillisecond);
    check.text += fmt::format(", {} {:.1f} ms a step of {:.1f} planted", name_of(*planted.reason),
                              found_ms, planted_ms);
    check.figures.insert({{"found_ms", found_ms}, {"planted_ms", planted_ms}});
    // A busy host adds to a planted wait, so there is no upper limit.
    check.status = found_ms >= planted_ms / 2 ? Status::ok : Status::failure;
  }
  if (verdict != expected) {
    check.status = Status::failure;
    check.text += fmt::format("; expected {}", verdict_name(expected));
  }
  return check;
}

/// The workload put a CUDA event on each side of its last kernels.
Check judge_timestamps(const Trial& trial) {
  // An event is a few microseconds from its kernel, and CUPTI interpolates between two clocks.
  constexpr Nanos kToleranceNs = 50 * kMicrosecond;
  constexpr Nanos kClockToleranceNs = 100 * kMicrosecond;
  const std::vector<Nanos> events_ns = trial.truth.numbers("events_ns");
  const std::size_t count = events_ns.size() / 2;
  if (!trial.problem.empty() || count == 0 || count > trial.kernels.size()) {
    return {"timestamps", Status::failure, trial.problem.empty() ? "no events" : trial.problem};
  }
  std::vector<Nanos> duration_errors_ns;
  std::vector<Nanos> offsets_ns;
  for (std::size_t i = 0; i < count; ++i) {
    const Event& kernel = trial.kernels[trial.kernels.size() - count + i];
    const Nanos between_ns = events_ns[2 * i + 1] - events_ns[2 * i];
    duration_errors_ns.push_back(std::abs(between_ns - (kernel.end_ns - kernel.start_ns)));
    offsets_ns.push_back(kernel.end_ns - events_ns[2 * i + 1]);
  }
  // Events have no origin, so only changes in the offset between the clocks can be judged.
  const Nanos usual_ns = percentile(offsets_ns, 50);
  for (Nanos& offset_ns : offsets_ns) {
    offset_ns = std::abs(offset_ns - usual_ns);
  }
  // Not the worst: another process on the GPU can come between an event and its kernel.
  const Nanos duration_ns = percentile(duration_errors_ns, 90);
  const Nanos end_ns = percentile(offsets_ns, 90);
  const bool agree =
      std::max(duration_ns, end_ns) <= kToleranceNs && trial.lead_ns <= kClockToleranceNs;
  Check check{"timestamps", agree ? Status::ok : Status::failure,
              fmt::format("9 in 10 kernels match CUDA events: durations to {:.1f} us, ends to "
                          "{:.1f} us",
                          ratio(duration_ns, kMicrosecond), ratio(end_ns, kMicrosecond))};
  if (trial.lead_ns > 0) {
    check.text +=
        fmt::format("; one precedes its launch by {:.1f} us", ratio(trial.lead_ns, kMicrosecond));
  }
  check.figures = {{"duration_error_us", ratio(duration_ns, kMicrosecond)},
                   {"end_error_us", ratio(end_ns, kMicrosecond)},
                   {"lead_us", ratio(trial.lead_ns, kMicrosecond)}};
  return check;
}

/// A measurement, which fails only if a recorded run did not record everything.
Check measure_overhead(const Bench& bench, const fs::path& scratch) {
  constexpr int kPairs = 3;
  std::vector<Answer> plain;
  std::vector<Answer> recorded;
  for (int pair = 0; pair < kPairs; ++pair) {
    plain.push_back(bench.run("overhead"));
    const Trial trial = bench.record("overhead", scratch / fmt::format("overhead-{}", pair));
    if (const std::string& problem = trial.problem.empty() ? plain.back().problem : trial.problem;
        !problem.empty()) {
      return {"overhead", Status::failure, problem};
    }
    recorded.push_back(trial.truth);
  }
  const auto median = [](const std::vector<Answer>& runs, const char* name) {
    std::vector<Nanos> values(runs.size());
    std::ranges::transform(runs, values.begin(),
                           [&](const Answer& run) { return run.number(name); });
    return percentile(values, 50);
  };
  const auto slowdown = [&](const char* name) {
    return ratio(median(recorded, name), median(plain, name));
  };
  const double plain_us = ratio(median(plain, "launch_ns"), kMicrosecond);
  const double added_us = ratio(median(recorded, "launch_ns"), kMicrosecond) - plain_us;
  const double launch_bound = slowdown("launch_bound_ns");
  const double gpu_bound = slowdown("gpu_bound_ns");
  return {.name = "overhead",
          .text = fmt::format("{:+.2f} us on a launch of {:.2f} us; {:.3f}x with tiny kernels, "
                              "{:.3f}x with long ones",
                              added_us, plain_us, launch_bound, gpu_bound),
          .figures = {{"plain_launch_us", plain_us},
                      {"added_launch_us", added_us},
                      {"launch_bound_ratio", launch_bound},
                      {"gpu_bound_ratio", gpu_bound}}};
}

}  // namespace

void run_selftest(const Children& children, const Machine& machine, const fs::path& output,
                  Chart& chart) {
  const Answer sizes = children.probe(Facts().set("task", "calibrate"));
  if (!sizes.problem.empty()) {
    chart.add({"calibration", Status::failure, sizes.problem,
               "Choose a free GPU with CUDA_VISIBLE_DEVICES."});
    return;
  }
  const Bench bench{children, machine, Facts(sizes.lines())};
  const ScratchFolder scratch;
  const fs::path kept = output.empty() ? scratch.path() : fs::absolute(output);
  for (const Planted& planted : kPlanted) {
    chart.add(judge_verdict(planted, bench.record(planted.task, kept / planted.task)));
  }
  chart.add(judge_timestamps(bench.record("timestamps", kept / "timestamps")));
  chart.add(measure_overhead(bench, scratch.path()));
}

}  // namespace whyidle::doctor
