#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/collective_record.hpp"
#include "analysis/tally.hpp"
#include "analysis/timeline.hpp"
#include "events/event.hpp"
#include "whyidle/report.hpp"

namespace whyidle {

/// What findings are made from, beside the devices' reports. It covers the steady steps.
struct Evidence {
  Tally tally;  ///< Of all devices.
  // The names of the spans, in which the PyTorch hooks give settings.
  std::string loader;
  std::string optimizer;
  std::string checkpoint;
  bool is_pytorch = false;
  Nanos held_ns = 0;         ///< The whole recording.
  Nanos held_before_ns = 0;  ///< From the start of the recording to the first step's work.
  Nanos held_after_ns = 0;
};

/// What the analysis of one process comes to. It refers to nothing else, the Recording included.
struct RankSummary {
  Nanos origin_ns = 0;  ///< On the source's clock. The steps' start times count from here.
  std::vector<DeviceReport> devices;  ///< Only those that did work.
  std::vector<Warning> warnings;
  bool partial = false;
  Evidence evidence;
  Timeline timeline;
  std::vector<DeviceCollectives> collectives;  ///< Of the devices that ran any.
  // As in the Recording.
  bool has_rank = false;
  std::optional<int> world_size;
  std::string run;
  std::optional<Overhead> overhead;
};

/// Leaves a warning with this code once if every rank has it, and otherwise removes it.
inline void keep_if_shared_by_all(std::span<RankSummary> ranks, std::string_view code) {
  for (RankSummary& rank : ranks) {
    std::erase_if(rank.warnings, [&](const Warning& warning) {
      const auto has_it = [&](const RankSummary& other) {
        return &other == &rank || std::ranges::count(other.warnings, warning) > 0;
      };
      return warning.code == code && (&rank != ranks.data() || !std::ranges::all_of(ranks, has_it));
    });
  }
}

}  // namespace whyidle
