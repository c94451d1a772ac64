#include "import/import.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

#include "capture_file/reader.hpp"
#include "events/range_rules.hpp"
#include "events/text.hpp"
#include "import/input_file.hpp"
#include "import/pytorch_trace.hpp"
#include "whyidle/error.hpp"

namespace whyidle {
namespace {

namespace fs = std::filesystem;

struct Format {
  bool (*recognizes)(std::string_view first_bytes);
  void (*read)(InputFile&, Recording&, EventSink&);
};

void read_own_capture(InputFile& file, Recording& recording, EventSink& sink) {
  read_capture_from([&](std::span<char> buffer) { return file.read(buffer); }, file.name(),
                    recording, sink);
}

constexpr auto kFormats = std::to_array<Format>({
    {is_capture, read_own_capture},
    {looks_like_json, read_pytorch_trace},
});

Error unknown_format(const InputFile& file) {
  static constexpr auto kKnown = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"SQLite format 3", "is a SQLite database; Nsight Systems exports are not supported"},
      {"NVIDIA Tegra Profiler", "is an Nsight Systems report, which is not supported"},
      {"PK\x03\x04", "is a zip archive; unpack it first"},
      {"\xFD"
       "7zXZ",
       "is compressed with xz; unpack it first"},
      {"\x28\xB5\x2F\xFD", "is compressed with zstd; unpack it first"},
      {"BZh", "is compressed with bzip2; unpack it first"},
      {"\xFF\xFE", "is UTF-16 text; convert it to UTF-8"},
      {"\xFE\xFF", "is UTF-16 text; convert it to UTF-8"},
      {"version https://git-lfs", "is a Git LFS pointer; fetch the file with `git lfs pull`"},
  });
  std::string_view problem = "is neither a PyTorch profiler trace nor a whyidle capture";
  if (file.head().find_first_not_of(" \n\r\t") == std::string::npos) {
    problem = file.is_damaged() ? "is a gzip file that is cut off or damaged" : "is empty";
  }
  for (const auto& [magic, explanation] : kKnown) {
    problem = file.head().starts_with(magic) ? explanation : problem;
  }
  return {ErrorCode::bad_input, fmt::format("{} {}", file.name(), problem)};
}

/// Applies the user's names for steps and phases on the way to the analyzer.
class RuledSink final : public EventSink {
 public:
  RuledSink(RangeRules& rules, const NameTable& names, EventSink& next)
      : rules_(rules), names_(names), next_(next) {}

  void add(const Event& event) override {
    Event ruled = event;
    rules_.apply(ruled, names_);
    next_.add(ruled);
  }

  void advance(Nanos watermark_ns) override { next_.advance(watermark_ns); }

 private:
  RangeRules& rules_;
  const NameTable& names_;
  EventSink& next_;
};

/// Why a file has nothing to report, with its first warning, which may name the file itself.
Error without_work(const InputFile& file, const RankSummary& summary) {
  std::string warning = summary.warnings.empty() ? "" : printable(summary.warnings.front().text);
  if (warning.starts_with(file.name())) {
    warning.replace(0, file.name().size(), "It");
  }
  return {ErrorCode::no_gpu_work,
          fmt::format("{} {}", file.name(),
                      summary.partial ? "is cut off before any step's GPU work"
                                      : "holds no GPU work that belongs to a step"),
          warning};
}

RankSummary analyze_file(InputFile& file, RangeRules rules, const AnalyzerOptions& options) {
  const auto* const format =
      std::ranges::find_if(kFormats, [&](const Format& f) { return f.recognizes(file.head()); });
  if (format == kFormats.end()) {
    throw unknown_format(file);
  }
  Recording recording;
  Analyzer analyzer(recording, options);
  RuledSink sink(rules, recording.names, analyzer);
  format->read(file, recording, sink);
  RankSummary summary = analyzer.finish();
  if (summary.devices.empty()) {
    throw without_work(file, summary);
  }
  for (const Warning& warning : rules.warnings()) {
    if (std::ranges::count(summary.warnings, warning) == 0) {  // A capture may have it already.
      summary.warnings.push_back(warning);
    }
  }
  return summary;
}

/// A run's folder stands for its captures: the JSON beside them was made from them.
std::vector<fs::path> recordings_in(const fs::path& folder) {
  std::vector<fs::path> captures;
  std::vector<fs::path> traces;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename().string();
    if (std::error_code ignored; name.starts_with('.') || entry.is_directory(ignored)) {
      continue;
    }
    if (name.ends_with(".whyidle")) {
      captures.push_back(entry.path());
    } else if (has_recordings_name(entry.path())) {
      traces.push_back(entry.path());
    }
  }
  const std::string name = printable(folder.string());
  if (error) {
    throw Error(ErrorCode::io, fmt::format("cannot read {}: {}", name, error.message()));
  }
  std::vector<fs::path>& found = captures.empty() ? traces : captures;
  if (found.empty()) {
    throw Error(ErrorCode::bad_input,
                fmt::format("{} holds no recording (*.whyidle, *.json or *.json.gz)", name));
  }
  std::ranges::sort(found);
  return std::move(found);
}

}  // namespace

bool has_recordings_name(const fs::path& file) {
  const std::string name = file.filename().string();
  return name.ends_with(".whyidle") || name.ends_with(".json") || name.ends_with(".json.gz");
}

std::vector<RankSummary> analyze_paths(const std::vector<fs::path>& paths, const Options& options,
                                       const AnalyzerOptions& analysis) {
  const RangeRules rules(options);
  std::vector<fs::path> files;
  for (const fs::path& path : paths) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (error) {
      throw Error(ErrorCode::io,
                  fmt::format("cannot read {}: {}", printable(path.string()), error.message()));
    }
    const std::vector<fs::path> more =
        fs::is_directory(status) ? recordings_in(path) : std::vector{path};
    files.insert(files.end(), more.begin(), more.end());
  }

  AnalyzerOptions each = analysis;
  if (analysis.timeline_limit > 0 && !files.empty()) {
    each.timeline_limit = std::max<std::size_t>(analysis.timeline_limit / files.size(), 2);
  }
  std::vector<RankSummary> ranks;
  std::vector<Error> failures;
  for (const fs::path& file : files) {
    try {
      InputFile input(file);
      ranks.push_back(analyze_file(input, rules, each));
    } catch (const Error& error) {
      failures.push_back(error);
    }
  }
  if (ranks.empty()) {
    throw failures.empty() ? Error(ErrorCode::usage, "no file was given") : failures.front();
  }
  keep_if_shared_by_all(ranks, kUnmatchedName);
  for (const Error& failure : failures) {
    ranks.front().warnings.push_back(
        {"skipped_file", 1, fmt::format("Skipped: {}", failure.what())});
    // A sound file with no GPU work in it takes nothing away from the others.
    ranks.front().partial |= failure.code() != ErrorCode::no_gpu_work;
  }
  return ranks;
}

RankSummary analyze_input(InputFile& file, const Options& options) {
  return analyze_file(file, RangeRules(options), {});
}

}  // namespace whyidle
