#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "analysis/analyzer.hpp"
#include "analysis/rank_summary.hpp"
#include "recorder/device_source.hpp"
#include "recorder/options.hpp"

// The process's one recorder, shared by every way in. Any number of recordings may run at once,
// from one source. All work is done on its own thread, which has every signal blocked and lives
// only while there is a recording. Any thread may call these functions, except that one: `on_step`
// runs there. In a child forked from a process that has recorded, nothing is recording and nothing
// can start.
namespace whyidle::recorder {

/// Names a recording. Never 0.
using Id = std::uint64_t;

struct Setup {
  Options options;  ///< With no `output`, nothing is written.
  AnalyzerOptions analysis;
  /// Whether this is the preloaded recording, which takes part in `whyidle run` and prints.
  bool is_whole_run = false;
  std::vector<Warning> warnings;  ///< What is known to be amiss from the start.
  /// Called by start(), on its caller's thread, unless a source is running. May throw Error.
  std::function<std::unique_ptr<DeviceSource>()> start_source;
};

/// Throws Error if the recording cannot start.
Id start(Setup setup);

/// The analysis so far. Empty if the recording has failed or ended.
std::optional<RankSummary> snapshot(Id id);

/// Ends every recording early, and keeps what each has until stop(). `text` is printed as one line,
/// and becomes a warning in the reports. Later recordings start afresh.
void cut_short(std::string_view code, std::string_view text);

/// Ends the recording. Empty if it has failed, or was stopped before.
std::optional<RankSummary> stop(Id id);

/// For the end of the process: ends every recording, and keeps its summary for stop().
void finish_all() noexcept;

/// Whether finish_all() is running, when what the job's callbacks use may be gone.
bool is_finishing_all() noexcept;

}  // namespace whyidle::recorder
