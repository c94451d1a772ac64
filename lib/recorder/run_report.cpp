#include "recorder/run_report.hpp"

#include <fmt/core.h>

#include "events/report_files.hpp"
#include "events/shell_word.hpp"
#include "report/chrome_trace.hpp"
#include "report/html.hpp"
#include "report/json.hpp"
#include "report/output_file.hpp"
#include "report/summary.hpp"
#include "whyidle/error.hpp"

namespace whyidle {

void write_run_files(const std::filesystem::path& folder, const Report& report,
                     std::span<const RankSummary> ranks) {
  write_output(folder / kReportFile, [&](std::ostream& out) { write_json(out, report); });
  write_output(folder / kTraceFile,
               [&](std::ostream& out) { write_chrome_trace(out, report, ranks); });
  write_output(folder / kPageFile, [&](std::ostream& out) { write_html(out, report, ranks); });
}

std::string write_run_report(const std::filesystem::path& folder, const Report& report,
                             std::span<const RankSummary> ranks) {
  const std::string summary = "\n" + format_summary(report) + "\n";
  try {
    write_run_files(folder, report, ranks);
  } catch (const Error& error) {
    return fmt::format("{}whyidle: {}\n", summary, error.what());
  }
  return fmt::format(
      "{}Page:      {}\nReport:    {}\nTimeline:  {} (open it in Perfetto or chrome://tracing)\n"
      "Again:     whyidle analyze {}\n",
      summary, (folder / kPageFile).string(), (folder / kReportFile).string(),
      (folder / kTraceFile).string(), shell_word(folder.string()));
}

std::string leave_run_report(const std::filesystem::path& folder, const Report& report,
                             std::string_view why) {
  return fmt::format("\n{}\n{}\nAll ranks: whyidle analyze {}\n", format_summary(report), why,
                     shell_word(folder.string()));
}

}  // namespace whyidle
