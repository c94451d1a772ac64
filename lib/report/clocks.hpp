#pragma once

#include "analysis/rank_summary.hpp"
#include "whyidle/report.hpp"

namespace whyidle {

/// Whether there is anything to draw of a rank. Of many, only a few keep their events.
bool is_drawn(const RankSummary& rank);

/// What to add to the times of a rank, from which `report` was merged, to line it up with the rest.
Nanos clock_offset_of(const RankSummary& rank, const Report& report);

}  // namespace whyidle
