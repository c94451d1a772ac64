#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <iostream>
#include <memory>

#include "analysis/merge.hpp"
#include "cli/option_flags.hpp"
#include "cli/verb.hpp"
#include "events/text.hpp"
#include "import/import.hpp"
#include "import/input_file.hpp"
#include "report/chrome_trace.hpp"
#include "report/html.hpp"
#include "report/json.hpp"
#include "report/output_file.hpp"
#include "report/summary.hpp"
#include "whyidle/error.hpp"

namespace whyidle {
namespace {

namespace fs = std::filesystem;

struct Request {
  std::vector<std::string> paths;
  std::string json;
  std::string html;
  std::string chrome_trace;
  OptionFlags flags;
};

/// Whether `output` is a recording that is read as part of the folder `input`.
bool is_recording_in(const fs::path& input, const fs::path& output) {
  std::error_code error;
  if (!fs::is_regular_file(output, error) ||
      !fs::equivalent(fs::absolute(output).parent_path(), input, error) ||
      !has_recordings_name(output)) {
    return false;
  }
  return InputFile(output).head().find(R"("producer")") == std::string::npos;
}

void check_outputs(const Request& request) {
  const std::array outputs{request.json, request.html, request.chrome_trace};
  for (const std::string& output : outputs) {
    if (!output.empty() && std::ranges::count(outputs, output) > 1) {
      throw Error(ErrorCode::usage, "two reports cannot go to the same place");
    }
    for (const std::string& input : request.paths) {
      if (std::error_code error;
          fs::equivalent(input, output, error) || is_recording_in(input, output)) {
        throw Error(ErrorCode::usage,
                    fmt::format("{} is an input, and would be overwritten", printable(output)));
      }
    }
  }
}

int analyze(const Request& request) {
  check_outputs(request);
  const bool draws = !request.html.empty() || !request.chrome_trace.empty();
  const Options options = request.flags.choose();
  std::vector<RankSummary> ranks =
      analyze_paths({request.paths.begin(), request.paths.end()}, options,
                    {.timeline_limit = draws ? kImportTimelineLimit : 0});
  const Report report = merge(ranks, options);
  if (draws) {
    split_drawn_gaps(ranks);
  }

  const std::string summary = format_summary(report);
  if (request.json == "-" || request.html == "-" || request.chrome_trace == "-") {
    std::cerr << summary;
  } else {
    write_output("-", [&](std::ostream& out) { out << summary; });
  }
  if (!request.json.empty()) {
    write_output(request.json, [&](std::ostream& out) { write_json(out, report); });
  }
  if (!request.html.empty()) {
    write_output(request.html, [&](std::ostream& out) { write_html(out, report, ranks); });
  }
  if (!request.chrome_trace.empty()) {
    write_output(request.chrome_trace,
                 [&](std::ostream& out) { write_chrome_trace(out, report, ranks); });
  }
  return 0;
}

}  // namespace

Verb analyze_verb() {
  const auto request = std::make_shared<Request>();
  Verb verb{
      "analyze",
      "Say why the GPU waited in a recording",
      {{"path", "PATH", "A run's folder, a capture, a PyTorch profiler trace, or a folder of them",
        &request->paths},
       {"--json", "FILE", "Write the JSON report; - is standard output", &request->json},
       {"--html", "FILE", "Write the report as one page, with charts", &request->html},
       {"--chrome-trace", "FILE", "Write a timeline for chrome://tracing or Perfetto",
        &request->chrome_trace}},
      [request] { return analyze(*request); }};
  request->flags.declare(verb, true);
  return verb;
}

}  // namespace whyidle
