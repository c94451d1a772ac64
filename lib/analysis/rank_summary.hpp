#pragma once

#include <vector>

#include "analysis/timeline.hpp"
#include "events/event.hpp"
#include "whyidle/report.hpp"

namespace whyidle {

/// What the analysis of one process comes to. It refers to nothing else, the Recording included.
struct RankSummary {
  Nanos origin_ns = 0;  ///< On the source's clock. The steps' start times count from here.
  std::vector<DeviceReport> devices;  ///< Only those that did work.
  std::vector<Warning> warnings;
  bool partial = false;
  Timeline timeline;
};

}  // namespace whyidle
