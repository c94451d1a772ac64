#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace whyidle {

struct Options {
  std::filesystem::path output = "whyidle-out";
  std::uint64_t max_capture_mib = 1024;
};

/// The one definition of an option, from which its flag and its variable both come.
struct OptionInfo {
  const char* flag;
  const char* variable;
  const char* value_name;
  const char* help;
  void (*set)(Options&, std::string_view text);  ///< Throws Error, saying what it expected.
  std::string (*get)(const Options&);
};

std::span<const OptionInfo> all_options();

/// The defaults, overridden by the WHYIDLE_* variables that are set. Throws Error.
Options options_from_environment();

}  // namespace whyidle
