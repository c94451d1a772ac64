#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "analysis/rank_summary.hpp"

namespace whyidle {

/// How many events of a run's processes, together, its trace shows. Viewers open this many at once.
inline constexpr std::size_t kRunTimelineLimit = 200'000;
/// The same with --keep all.
inline constexpr std::size_t kKeepAllTimelineLimit = 600'000;

/// Writes a finished run's report and trace into `folder`. Throws Error.
/// Call split_drawn_gaps() on `ranks` first.
void write_run_files(const std::filesystem::path& folder, const Report& report,
                     std::span<const RankSummary> ranks);

/// The same for the user of a terminal. Returns the text for standard error:
/// the summary, then where the files are or why they could not be written.
std::string write_run_report(const std::filesystem::path& folder, const Report& report,
                             std::span<const RankSummary> ranks);

/// The text for a `report` on only some of the run's ranks, which is written nowhere.
std::string leave_run_report(const std::filesystem::path& folder, const Report& report,
                             std::string_view why);

}  // namespace whyidle
