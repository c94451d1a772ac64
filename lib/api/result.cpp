#include <sstream>
#include <utility>

#include "api/timelines.hpp"
#include "report/chrome_trace.hpp"
#include "report/json.hpp"
#include "report/output_file.hpp"
#include "report/summary.hpp"
#include "whyidle/whyidle.hpp"

namespace whyidle {

Result::Result(Report report, std::shared_ptr<const Timelines> timelines)
    : Report(std::move(report)), timelines_(std::move(timelines)) {}

std::string Result::summary() const {
  return format_summary(*this);
}

std::string Result::json() const {
  std::ostringstream out;
  whyidle::write_json(out, *this);
  return std::move(out).str();
}

void Result::write_json(const std::filesystem::path& path) const {
  write_output(path, [&](std::ostream& out) { whyidle::write_json(out, *this); });
}

void Result::write_chrome_trace(const std::filesystem::path& path) const {
  const auto ranks = timelines_ ? std::span(timelines_->ranks) : std::span<const RankSummary>();
  write_output(path, [&](std::ostream& out) { whyidle::write_chrome_trace(out, ranks); });
}

}  // namespace whyidle
