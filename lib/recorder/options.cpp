#include "recorder/options.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>

#include "events/range_rules.hpp"
#include "whyidle/error.hpp"

namespace whyidle {
namespace {

std::uint32_t parse_positive(std::string_view text) {
  std::uint32_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || value == 0) {
    throw Error(ErrorCode::usage, "expected a whole number from 1 to 4294967295");
  }
  return value;
}

std::string_view parse_name(std::string_view text, std::string_view of_what) {
  if (text.empty()) {
    throw Error(ErrorCode::usage, fmt::format("expected the name of {}", of_what));
  }
  return text;
}

/// A variable holds several, with semicolons between them.
void add_phases(Options& options, std::string_view text) {
  for (std::size_t start = 0; start <= text.size();) {
    const std::string_view phase = text.substr(start, text.find(';', start) - start);
    RangeRules::parse_phase(phase);
    options.phase.emplace_back(phase);
    start += phase.size() + 1;
  }
}

constexpr auto kOptions = std::to_array<OptionInfo>({
    {.name = "output",
     .value_name = "DIR",
     .help = "The folder for captures and reports",
     .applies_to_analysis = false,
     .set = [](Options& options,
               std::string_view text) { options.output = parse_name(text, "a folder"); },
     .get = [](const Options& options) { return options.output.string(); }},
    {.name = "max_capture_mib",
     .value_name = "N",
     .help = "The size at which a process stops adding to its capture",
     .applies_to_analysis = false,
     .set = [](Options& options,
               std::string_view text) { options.max_capture_mib = parse_positive(text); },
     .get = [](const Options& options) { return std::to_string(options.max_capture_mib); }},
    {.name = "step_range",
     .value_name = "NAME",
     .help = "The ranges that are steps; * stands for any text",
     .applies_to_analysis = true,
     .set = [](Options& options,
               std::string_view text) { options.step_range = parse_name(text, "a range"); },
     .get = [](const Options& options) { return options.step_range; }},
    {.name = "phase",
     .value_name = "PHASE=NAME",
     .help = "The ranges that are data_loader, checkpoint, checkpoint_load or compile; repeatable",
     .applies_to_analysis = true,
     .set = add_phases,
     .get = [](const Options& options) { return fmt::to_string(fmt::join(options.phase, ";")); },
     .clear = [](Options& options) { options.phase.clear(); }},
});

}  // namespace

std::string OptionInfo::flag() const {
  std::string text = std::string("--") + name;
  std::ranges::replace(text, '_', '-');
  return text;
}

std::string OptionInfo::variable() const {
  std::string text = std::string("WHYIDLE_") + name;
  // Not toupper, which follows the job's locale.
  std::ranges::transform(text, text.begin(), [](char c) {
    return c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  });
  return text;
}

std::span<const OptionInfo> all_options() {
  return kOptions;
}

void set_option(Options& options, const OptionInfo& option, std::string_view text,
                std::string_view origin) {
  try {
    option.set(options, text);
  } catch (const Error& error) {
    throw Error(ErrorCode::usage, fmt::format("{}: {}", origin, error.what()));
  }
}

Options options_from_environment() {
  Options options;
  for (const OptionInfo& option : kOptions) {
    const std::string variable = option.variable();
    if (const char* text = std::getenv(variable.c_str()); text != nullptr && *text != '\0') {
      set_option(options, option, text, variable);
    }
  }
  return options;
}

void check_options(const Options& options) {
  Options scratch;
  for (const OptionInfo& option : kOptions) {
    if (const std::string text = option.get(options); !text.empty()) {
      set_option(scratch, option, text, option.name);
    }
  }
}

}  // namespace whyidle
