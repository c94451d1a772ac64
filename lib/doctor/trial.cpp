#include "doctor/trial.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "capture_file/reader.hpp"
#include "import/whole_job.hpp"
#include "whyidle/error.hpp"

namespace whyidle::doctor {
namespace {

namespace fs = std::filesystem;

struct Launches final : EventSink {
  void add(const Event& event) override {
    if (event.kind == EventKind::kernel) {
      kernels.push_back(event);
    } else if (submits_work(event.kind)) {
      call_start_ns[event.id] = event.start_ns;
    }
  }

  void advance(Nanos /*watermark_ns*/) override {}

  std::vector<Event> kernels;
  std::unordered_map<std::uint64_t, Nanos> call_start_ns;
};

fs::path find_capture(const fs::path& folder) {
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, absent)) {
    if (entry.path().extension() == ".whyidle") {
      return entry.path();
    }
  }
  return {};
}

void read_recording(const fs::path& capture, Trial& trial) {
  Progress unseen;
  trial.report = analyze_job({capture}, {}, {}, unseen).report;
  Recording recording;
  Launches launches;
  read_capture(capture, recording, launches);
  for (const Event& kernel : launches.kernels) {
    if (const auto call = launches.call_start_ns.find(kernel.id);
        call != launches.call_start_ns.end()) {
      trial.lead_ns = std::max(trial.lead_ns, call->second - kernel.start_ns);
    }
  }
  trial.kernels = std::move(launches.kernels);
  std::ranges::sort(trial.kernels, comes_before);
}

std::string find_problem(const Trial& trial) {
  const Report& report = trial.report;
  const std::string why = report.warnings.empty() ? "" : ". " + report.warnings.front().text;
  if (const auto ran = trial.truth.number("kernels"); std::ssize(trial.kernels) != ran) {
    return fmt::format("{} kernels ran, but {} were recorded{}", ran, trial.kernels.size(), why);
  }
  if (report.devices.size() != 1) {
    return fmt::format("one device worked, but {} were reported{}", report.devices.size(), why);
  }
  const std::vector<StepReport>& steps = report.devices.front().steps;
  if (const auto ran = trial.truth.number("steps"); std::ssize(steps) != ran) {
    return fmt::format("{} steps ran, but {} were reported{}", ran, steps.size(), why);
  }
  if (report.partial || !std::ranges::all_of(steps, &StepReport::complete)) {
    return "the recording is incomplete" + why;
  }
  return "";
}

}  // namespace

Trial read_trial(Answer truth, const fs::path& folder) {
  Trial trial{.truth = std::move(truth)};
  const fs::path capture = find_capture(folder);
  if (!trial.truth.problem.empty()) {
    trial.problem = "the workload failed: " + trial.truth.problem;
  } else if (capture.empty()) {
    const std::string& complaint = trial.truth.complaint;
    trial.problem = complaint.empty() ? "nothing was recorded" : complaint;
  } else {
    try {
      read_recording(capture, trial);
      trial.problem = find_problem(trial);
    } catch (const Error& error) {
      trial.problem = error.what();
    }
  }
  return trial;
}

}  // namespace whyidle::doctor
