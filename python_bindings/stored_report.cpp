#include "python_bindings/stored_report.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>

#include "events/text.hpp"
#include "whyidle/error.hpp"

namespace whyidle::python {
namespace {

using Json = nlohmann::json;

/// The first value of the enumeration, up to `last`, that has this name; otherwise `last`.
template <typename Enum>
Enum named(std::string_view name, Enum last) {
  for (int value = 0; value < static_cast<int>(last); ++value) {
    if (name_of(static_cast<Enum>(value)) == name) {
      return static_cast<Enum>(value);
    }
  }
  return last;
}

Reason reason_named(std::string_view cause_name, std::string_view name) {
  const Cause cause = named(cause_name, Cause::unknown);
  const auto* const exact = std::ranges::find_if(
      kReasons, [&](const ReasonInfo& info) { return info.cause == cause && info.name == name; });
  return exact != kReasons.end() ? exact->reason
                                 : std::ranges::find(kReasons, cause, &ReasonInfo::cause)->reason;
}

std::string text_at(const Json& json, const char* key) {
  return json.contains(key) && !json[key].is_null() ? json[key].get<std::string>() : "";
}

/// The bound keeps sums of these from overflowing.
std::int64_t duration_ns(const Json& json) {
  constexpr std::int64_t kLongestNs = std::int64_t{1} << 56;
  if (!json.is_number_integer() || json < 0 || json > kLongestNs) {
    throw Error(ErrorCode::bad_input, "a duration is not a count of nanoseconds");
  }
  return json;
}

Breakdown breakdown_of(const Json& json) {
  Breakdown time{.wall_ns = duration_ns(json.at("wall_ns")),
                 .compute_ns = duration_ns(json.at("compute_ns"))};
  std::int64_t left_ns = time.wall_ns - time.compute_ns;
  for (const auto& [name, value] : json.at("reasons_ns").items()) {
    const std::size_t dot = name.find('.');
    const Reason reason = reason_named(name.substr(0, dot), name.substr(dot + 1));
    time.reasons_ns[static_cast<std::size_t>(reason)] += duration_ns(value);
    left_ns -= duration_ns(value);
  }
  if (left_ns != 0) {
    throw Error(ErrorCode::bad_input, "compute and gaps do not add up to the wall time");
  }
  return time;
}

DeviceReport device_of(const Json& json) {
  DeviceReport device{.rank = json.at("rank"),
                      .device = json.at("device"),
                      .name = text_at(json, "name"),
                      .step_source = named(text_at(json, "step_source"), StepSource::whole_trace),
                      .total = breakdown_of(json.at("total")),
                      .steady = breakdown_of(json.at("steady"))};
  for (const Cause cause : kCauses) {
    device.visibility[static_cast<std::size_t>(cause)] =
        named(text_at(json.at("visibility"), std::string(name_of(cause)).c_str()),
              Visibility::not_observed);
  }
  for (const Json& step : json.at("steps")) {
    device.steps.push_back({.index = step.at("index"),
                            .start_ns = step.at("start_ns"),
                            .source = named(text_at(step, "source"), StepSource::whole_trace),
                            .warmup = step.at("warmup"),
                            .complete = step.at("complete"),
                            .time = breakdown_of(step)});
  }
  if (std::ranges::all_of(device.steps, &StepReport::warmup)) {
    throw Error(ErrorCode::bad_input, "a device has no steady step");
  }
  return device;
}

Finding finding_of(const Json& json) {
  const Reason reason = reason_named(text_at(json, "cause"), text_at(json, "reason"));
  Finding finding{.cause = cause_of(reason),
                  .reason = reason,
                  .text = text_at(json, "text"),
                  .fix = text_at(json, "fix"),
                  .location = text_at(json, "location"),
                  .step_gap_ns = duration_ns(json.at("step_gap_ns"))};
  if (const Json predicted = json.value("predicted_step_ns", Json()); !predicted.is_null()) {
    finding.predicted_step_ns = duration_ns(predicted);
  }
  return finding;
}

Report report_of(const Json& json) {
  Report report{.partial = json.value("partial", false)};
  const Json& verdict = json.at("verdict");
  report.verdict.text = printable(text_at(verdict, "text"));
  if (const std::string cause = text_at(verdict, "cause"); cause != "none") {
    report.verdict.reason = reason_named(cause, text_at(verdict, "reason"));
    report.verdict.cause = named(cause, Cause::unknown);
  }
  for (const Json& device : json.at("devices")) {
    report.devices.push_back(device_of(device));
  }
  for (const Json& finding : json.at("findings")) {
    report.findings.push_back(finding_of(finding));
  }
  for (const Json& warning : json.at("warnings")) {
    report.warnings.push_back(
        {text_at(warning, "code"), warning.at("count"), text_at(warning, "text")});
  }
  return report;
}

}  // namespace

Report parse_report(std::string_view json) {
  try {
    return report_of(Json::parse(json));
  } catch (const Json::exception& error) {
    const std::string_view text = error.what();  // "[json.exception.KIND] the problem"
    throw Error(ErrorCode::bad_input, printable(text.substr(text.find(' ') + 1, 200)));
  }
}

}  // namespace whyidle::python
