#include "recorder/publish.hpp"

#include <algorithm>
#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "analysis/analyzer.hpp"
#include "analysis/merge.hpp"
#include "analysis/ranks/drawn.hpp"
#include "capture_file/summarize.hpp"
#include "recorder/launcher.hpp"
#include "recorder/message.hpp"
#include "recorder/run_report.hpp"
#include "report/summary.hpp"
#include "whyidle/error.hpp"

namespace whyidle {
namespace {

namespace fs = std::filesystem;

RankSummary analyze_capture(const fs::path& path, std::size_t timeline_limit) {
  try {
    return summarize_capture(path, {}, {.timeline_limit = timeline_limit});
  } catch (const Error& error) {
    return {.warnings = {{"unreadable", 1, error.what()}}, .partial = true};
  }
}

/// A process that is exiting still holds its GPU, and may be short of memory. A summary is small,
/// but hundreds from a long run are not.
bool is_too_much_to_merge(const std::vector<fs::path>& paths) {
  constexpr std::uintmax_t kMostOfOneRead = std::uintmax_t{2} << 20U;
  constexpr std::uintmax_t kMostBytes = 64 * kMostOfOneRead;
  std::uintmax_t bytes = 0;
  for (const fs::path& path : paths) {
    std::error_code ignored;
    bytes += std::min(fs::file_size(path, ignored), kMostOfOneRead);
  }
  return bytes > kMostBytes;
}

/// The report on a run's captures, and what to draw of them.
struct MergedRun {
  /// `own` stands for `own_path`, which need not be read again.
  MergedRun(const std::vector<fs::path>& paths, const fs::path& own_path, RankSummary own,
            const Options& options)
      : ranks(paths.size()) {
    const std::size_t limit = options.keep == "all" ? kKeepAllTimelineLimit : kRunTimelineLimit;
    const bool draws_all = paths.size() <= kFewRanks;
    std::optional<std::size_t> own_place;
    for (std::size_t i = 0; i < paths.size(); ++i) {
      if (paths[i].filename() == own_path.filename()) {
        own_place = i;
      } else {
        ranks[i] = analyze_capture(paths[i], draws_all ? events_for_each(limit, paths.size()) : 0);
      }
    }
    if (own_place) {
      ranks[*own_place] = std::move(own);
    }
    reconcile(ranks);
    report = merge(ranks, options);
    const std::set<std::size_t> drawn = drawn_places();
    for (std::size_t i = 0; i < ranks.size() && !draws_all; ++i) {
      if (!drawn.contains(i)) {
        ranks[i].timeline = {};
      } else if (i != own_place) {
        ranks[i].timeline =
            analyze_capture(paths[i], events_for_each(limit, drawn.size())).timeline;
      }
    }
    split_drawn_gaps(ranks);
  }

  [[nodiscard]] std::set<std::size_t> drawn_places() const {
    std::set<int> all;
    for (const DeviceReport& device : report.devices) {
      all.insert(device.rank);
    }
    std::set<int> chosen = choose_drawn_ranks(all, report.stragglers);
    std::set<std::size_t> places;
    // One capture for each: many processes may have the same rank, and the job is waiting to exit.
    for (std::size_t i = 0; i < ranks.size(); ++i) {
      if (!ranks[i].devices.empty() && chosen.erase(ranks[i].devices.front().rank) > 0) {
        places.insert(i);
      }
    }
    return places;
  }

  std::vector<RankSummary> ranks;
  Report report;
};

}  // namespace

void publish_run(RankSummary& own, const CaptureOutput& output, bool is_last,
                 const Options& options) {
  const auto& capture = output.capture();
  if (!capture || (output.failed() && (launched_run() || !is_last))) {
    // Whoever reads the captures will not learn all that this process knows.
    if (!own.devices.empty()) {
      print_error_stream("\n" + format_summary(merge(std::span(&own, 1), options)));
    } else if (own.partial && !own.warnings.empty()) {
      tell_launcher(own.warnings.front().text);
    }
    return;
  }
  if (launched_run() || !is_last) {
    return;
  }
  const auto paths = output.folder().captures_of(capture->run);
  if (paths.empty()) {  // The folder is gone, which has had its warning.
    print_error_stream("\n" + format_summary(merge(std::span(&own, 1), options)));
    return;
  }
  const fs::path folder = paths.back().parent_path();
  if (is_too_much_to_merge(paths)) {
    print_error_stream(leave_run_report(folder, merge(std::span(&own, 1), options),
                                        "That is this process alone: the run has too many to "
                                        "merge while the job exits."));
    return;
  }
  const MergedRun run(paths, capture->path, std::exchange(own, {}), options);
  print_error_stream(write_run_report(folder, run.report, run.ranks));
}

void publish_session(RankSummary& own, const CaptureOutput& output, bool is_last,
                     const Options& options) {
  const auto warn = [&](const std::string& problem) {
    add_warning(own.warnings,
                {"output_failed", 1, "The result is whole, but whyidle " + problem + "."});
  };
  if (output.failed()) {
    warn(output.problem());
  }
  const auto& capture = output.capture();
  if (!capture || !is_last) {
    return;
  }
  try {
    const auto paths = output.folder().captures_of(capture->run);
    if (paths.size() == 1) {  // Spares a copy of the timeline.
      split_drawn_gaps(std::span(&own, 1));
      write_run_files(paths.back().parent_path(), merge(std::span(&own, 1), options),
                      std::span(&own, 1));
    } else if (is_too_much_to_merge(paths)) {
      warn("left it to `whyidle analyze` to merge the run's many captures");
    } else if (!paths.empty()) {
      const MergedRun run(paths, capture->path, own, options);
      write_run_files(paths.back().parent_path(), run.report, run.ranks);
    }
  } catch (const Error& error) {
    warn(error.what());
  }
}

}  // namespace whyidle
