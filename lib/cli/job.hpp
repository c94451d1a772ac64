#pragma once

#include <string>
#include <vector>

namespace whyidle {

struct JobResult {
  bool started = false;
  int status = 0;       ///< As a shell gives it: 127 if not found, 128 + N after signal N.
  std::string problem;  ///< Why it did not start, or the signal that ended it.
};

/// Runs `command` to its end, with our environment and streams, passing on the signals sent to us.
JobResult run_job(std::vector<std::string> command);

}  // namespace whyidle
