#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "whyidle/export.hpp"

namespace whyidle {

enum class ErrorCode : std::uint8_t {
  io,           ///< A file could not be read or written.
  bad_input,    ///< A file is empty, damaged or of a kind that whyidle does not read.
  no_gpu_work,  ///< A file is sound, but records nothing that ran on a GPU.
  usage,        ///< A wrong option, or a call out of turn.
  unavailable,  ///< Live capture cannot start here.
};

/// The one exception that whyidle throws. what() is a single line: what failed, then the remedy.
class WHYIDLE_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& problem, const std::string& remedy = {})
      : std::runtime_error(remedy.empty() ? problem : problem + ". " + remedy), code_(code) {}

  [[nodiscard]] ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace whyidle
