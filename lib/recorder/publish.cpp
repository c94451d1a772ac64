#include "recorder/publish.hpp"

#include <span>
#include <vector>

#include "analysis/analyzer.hpp"
#include "analysis/merge.hpp"
#include "capture_file/reader.hpp"
#include "recorder/message.hpp"
#include "recorder/run_report.hpp"
#include "report/summary.hpp"
#include "whyidle/error.hpp"

namespace whyidle {
namespace {

RankSummary analyze_capture(const std::filesystem::path& path, std::size_t timeline_limit) {
  try {
    Recording recording;
    Analyzer analyzer(recording, {.timeline_limit = timeline_limit});
    read_capture(path, recording, analyzer);
    return analyzer.finish();
  } catch (const Error& error) {
    return {.warnings = {{"unreadable", 1, error.what()}}, .partial = true};
  }
}

}  // namespace

void publish(const RankSummary& own, const CaptureOutput& output, bool is_last) {
  const auto& capture = output.capture();
  if (!capture || (output.failed() && (launched_run() || !is_last))) {
    // Whoever reads the captures will not learn all that this process knows.
    if (!own.devices.empty()) {
      print_error_stream("\n" + format_summary(merge(std::span(&own, 1))));
    }
    return;
  }
  if (launched_run() || !is_last) {
    return;
  }
  const auto paths = output.folder().captures_of(capture->run);
  if (paths.empty()) {  // The folder is gone, which has had its warning.
    print_error_stream("\n" + format_summary(merge(std::span(&own, 1))));
    return;
  }
  std::vector<RankSummary> ranks;
  ranks.reserve(paths.size());
  for (const std::filesystem::path& path : paths) {
    ranks.push_back(path.filename() == capture->path.filename()
                        ? own
                        : analyze_capture(path, kRunTimelineLimit / paths.size()));
  }
  print_error_stream(write_run_report(paths.back().parent_path(), ranks));
}

}  // namespace whyidle
