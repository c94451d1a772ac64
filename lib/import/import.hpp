#pragma once

#include <filesystem>
#include <vector>

#include "analysis/analyzer.hpp"
#include "analysis/rank_summary.hpp"
#include "whyidle/options.hpp"

namespace whyidle {

class InputFile;

/// About as many events as chrome://tracing opens with ease.
inline constexpr std::size_t kImportTimelineLimit = 600'000;

/// Whether a file of this name is read when its folder is given.
bool has_recordings_name(const std::filesystem::path& file);

/// Reads and analyzes each file, or each recording in each folder, whatever its format.
/// One that cannot be used beside others that can becomes a warning; if none can, throws Error.
std::vector<RankSummary> analyze_paths(const std::vector<std::filesystem::path>& paths,
                                       const Options& options,
                                       const AnalyzerOptions& analysis = {});

/// The same for one file that is open already. A pipe opens only once.
RankSummary analyze_input(InputFile& file, const Options& options);

}  // namespace whyidle
