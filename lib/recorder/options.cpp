#include "recorder/options.hpp"

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <cstdlib>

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

std::filesystem::path parse_folder(std::string_view text) {
  if (text.empty()) {
    throw Error(ErrorCode::usage, "expected the name of a folder");
  }
  return text;
}

constexpr auto kOptions = std::to_array<OptionInfo>({
    {"--output", "WHYIDLE_OUTPUT", "DIR", "The folder for captures and reports",
     [](Options& options, std::string_view text) { options.output = parse_folder(text); },
     [](const Options& options) { return options.output.string(); }},
    {"--max-capture-mib", "WHYIDLE_MAX_CAPTURE_MIB", "N",
     "The size at which a process stops adding to its capture",
     [](Options& options, std::string_view text) {
       options.max_capture_mib = parse_positive(text);
     },
     [](const Options& options) { return std::to_string(options.max_capture_mib); }},
});

}  // namespace

std::span<const OptionInfo> all_options() {
  return kOptions;
}

Options options_from_environment() {
  Options options;
  for (const OptionInfo& option : kOptions) {
    const char* text = std::getenv(option.variable);
    if (text == nullptr || *text == '\0') {
      continue;
    }
    try {
      option.set(options, text);
    } catch (const Error& error) {
      throw Error(ErrorCode::usage, fmt::format("{}: {}", option.variable, error.what()));
    }
  }
  return options;
}

}  // namespace whyidle
