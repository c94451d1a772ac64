#include <fmt/format.h>

#include <filesystem>
#include <iostream>
#include <memory>

#include "analysis/merge.hpp"
#include "cli/option_flags.hpp"
#include "cli/verb.hpp"
#include "events/text.hpp"
#include "import/import.hpp"
#include "report/chrome_trace.hpp"
#include "report/json.hpp"
#include "report/output_file.hpp"
#include "report/summary.hpp"
#include "whyidle/error.hpp"

namespace whyidle {
namespace {

struct Request {
  std::vector<std::string> paths;
  std::string json;
  std::string chrome_trace;
  OptionFlags flags;
};

void check_outputs(const Request& request) {
  if (!request.json.empty() && request.json == request.chrome_trace) {
    throw Error(ErrorCode::usage, "--json and --chrome-trace cannot go to the same place");
  }
  for (const std::string& output : {request.json, request.chrome_trace}) {
    for (const std::string& input : request.paths) {
      if (std::error_code error; std::filesystem::equivalent(input, output, error)) {
        throw Error(ErrorCode::usage,
                    fmt::format("{} is an input, and would be overwritten", printable(output)));
      }
    }
  }
}

int analyze(const Request& request) {
  check_outputs(request);
  const std::vector<RankSummary> ranks =
      analyze_paths({request.paths.begin(), request.paths.end()}, request.flags.choose(),
                    {.timeline_limit = request.chrome_trace.empty() ? 0 : kImportTimelineLimit});
  const Report report = merge(ranks);

  const std::string summary = format_summary(report);
  if (request.json == "-" || request.chrome_trace == "-") {
    std::cerr << summary;
  } else {
    write_output("-", [&](std::ostream& out) { out << summary; });
  }
  if (!request.json.empty()) {
    write_output(request.json, [&](std::ostream& out) { write_json(out, report); });
  }
  if (!request.chrome_trace.empty()) {
    write_output(request.chrome_trace, [&](std::ostream& out) { write_chrome_trace(out, ranks); });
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
       {"--chrome-trace", "FILE", "Write a timeline for chrome://tracing or Perfetto",
        &request->chrome_trace}},
      [request] { return analyze(*request); }};
  request->flags.declare(verb, true);
  return verb;
}

}  // namespace whyidle
