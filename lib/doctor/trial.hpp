#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "doctor/child.hpp"
#include "events/event.hpp"
#include "whyidle/report.hpp"

namespace whyidle::doctor {

/// One recorded run of a workload: what it says that it did, and what whyidle saw.
struct Trial {
  Answer truth;
  Report report;
  std::vector<Event> kernels;  ///< In order of time.
  /// How far the earliest kernel seems to precede its own launch call, which none can.
  Nanos lead_ns = 0;
  /// Why the recording cannot be trusted. If empty, the report has one device, and the numbers of
  /// steps and kernels are the workload's own.
  std::string problem;
};

/// Reads what a workload that answered with `truth` left in `folder`.
Trial read_trial(Answer truth, const std::filesystem::path& folder);

}  // namespace whyidle::doctor
