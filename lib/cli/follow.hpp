#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include "import/whole_job.hpp"

namespace whyidle {

/// Analyzes the captures in `paths` again whenever they change, gives `publish` each result, and
/// keeps the summary on standard output. Returns once no process writes any of them, or on Ctrl-C.
/// Throws Error if they end with nothing to report.
void follow(const std::vector<std::filesystem::path>& paths, const Options& options,
            const JobSettings& settings, const std::function<void(const WholeJob&)>& publish);

}  // namespace whyidle
