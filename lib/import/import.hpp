#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "analysis/analyzer.hpp"
#include "analysis/rank_summary.hpp"
#include "whyidle/error.hpp"
#include "whyidle/options.hpp"

namespace whyidle {

class InputFile;

/// About as many events as chrome://tracing opens with ease.
inline constexpr std::size_t kImportTimelineLimit = 600'000;

/// Reads and analyzes each file, or each recording in each folder, whatever its format.
/// One that cannot be used beside others that can becomes a warning; if none can, throws Error.
std::vector<RankSummary> analyze_paths(const std::vector<std::filesystem::path>& paths,
                                       const Options& options,
                                       const AnalyzerOptions& analysis = {});

/// The same for one file that is open already: a pipe opens only once. It gives a summary for each
/// process in the file, and these share the timeline's limit.
std::vector<RankSummary> analyze_input(InputFile& file, const Options& options,
                                       const AnalyzerOptions& analysis = {});

/// What became of one file.
struct FileOutcome {
  std::vector<RankSummary> ranks;
  std::optional<Error> failure;
};

/// The summaries in order, with each failure as a warning. Throws Error if there are only failures.
std::vector<RankSummary> gather(std::vector<FileOutcome> outcomes);

}  // namespace whyidle
