#pragma once

#include "analysis/rank_summary.hpp"
#include "recorder/capture_output.hpp"

namespace whyidle {

/// Ends a process's part in a run. Unless `whyidle run` will do it, the last process to finish
/// writes the run's report and prints its summary. `output` must be closed; `is_last` is what
/// closing it returned.
void publish(const RankSummary& own, const CaptureOutput& output, bool is_last);

}  // namespace whyidle
