#pragma once

#include <ostream>
#include <span>

#include "analysis/rank_summary.hpp"

namespace whyidle {

/// Writes the ranks' timelines in the Chrome trace format: for each device a track of steps, one
/// of gaps and its streams, then the host threads, with an arrow from each launch to its work.
void write_chrome_trace(std::ostream& out, std::span<const RankSummary> ranks);

}  // namespace whyidle
