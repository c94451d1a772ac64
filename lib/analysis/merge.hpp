#pragma once

#include <span>

#include "analysis/rank_summary.hpp"
#include "whyidle/options.hpp"
#include "whyidle/report.hpp"

namespace whyidle {

/// The origin of the report that merges `ranks`, on a device's clock plus its `clock_offset_ns`.
Nanos common_origin(std::span<const RankSummary> ranks);

/// Corrects what each process concluded alone, and the others show to be wrong. Comes before
/// merge().
void reconcile(std::span<RankSummary> ranks);

/// One report, with its verdict and findings, from the summaries of a job's processes.
Report merge(std::span<const RankSummary> ranks, const Options& options = {});

/// Tells `peer_wait` from `exchange` in the timelines, as merge() does in the steps.
void split_drawn_gaps(std::span<RankSummary> ranks);

}  // namespace whyidle
