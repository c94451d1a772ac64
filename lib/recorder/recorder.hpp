#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "analysis/analyzer.hpp"
#include "analysis/rank_summary.hpp"
#include "recorder/device_source.hpp"
#include "recorder/options.hpp"

// The process's one recorder, shared by every way in. It may be started and stopped many times.
// All work is done on its own thread, which has every signal blocked. Any thread may call these
// functions, except that one: `on_step` runs there. In a child forked from a process that has
// recorded, nothing is recording and nothing can start.
namespace whyidle::recorder {

struct Setup {
  Options options;
  AnalyzerOptions analysis;
  /// Whether stopping also writes the run's report and prints its summary.
  bool publish = false;
  /// Called once by start(), on its caller's thread. May throw Error.
  std::function<std::unique_ptr<DeviceSource>()> start_source;
};

/// Throws Error if a recording is running or cannot start.
void start(const Setup& setup);

/// The analysis so far. Empty if nothing is recording.
std::optional<RankSummary> snapshot();

/// Ends the recording early and keeps what it has until stop(). `text` is printed as one line, and
/// becomes a warning in the report.
void cut_short(std::string_view code, std::string_view text);

/// Ends the recording and its thread. Empty if nothing was recording, or if the recording failed.
std::optional<RankSummary> stop();

}  // namespace whyidle::recorder
