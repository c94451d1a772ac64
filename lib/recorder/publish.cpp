#include "recorder/publish.hpp"

#include <span>
#include <vector>

#include "analysis/analyzer.hpp"
#include "analysis/merge.hpp"
#include "capture_file/summarize.hpp"
#include "events/range_rules.hpp"
#include "recorder/message.hpp"
#include "recorder/run_report.hpp"
#include "report/summary.hpp"
#include "whyidle/error.hpp"

namespace whyidle {
namespace {

RankSummary analyze_capture(const std::filesystem::path& path, std::size_t timeline_limit) {
  try {
    return summarize_capture(path, {}, {.timeline_limit = timeline_limit});
  } catch (const Error& error) {
    return {.warnings = {{"unreadable", 1, error.what()}}, .partial = true};
  }
}

/// `own` stands for `own_path`, which need not be read again.
std::vector<RankSummary> summarize_run(const std::vector<std::filesystem::path>& paths,
                                       const std::filesystem::path& own_path,
                                       const RankSummary& own) {
  std::vector<RankSummary> ranks;
  ranks.reserve(paths.size());
  for (const std::filesystem::path& path : paths) {
    ranks.push_back(path.filename() == own_path.filename()
                        ? own
                        : analyze_capture(path, kRunTimelineLimit / paths.size()));
  }
  keep_if_shared_by_all(ranks, kUnmatchedName);
  return ranks;
}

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
  print_error_stream(write_run_report(paths.back().parent_path(),
                                      summarize_run(paths, capture->path, own), options));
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
    if (const auto paths = output.folder().captures_of(capture->run); !paths.empty()) {
      const std::vector<RankSummary> ranks = summarize_run(paths, capture->path, own);
      write_run_files(paths.back().parent_path(), merge(ranks, options), ranks);
    }
  } catch (const Error& error) {
    warn(error.what());
  }
}

}  // namespace whyidle
