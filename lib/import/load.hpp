#pragma once

#include <filesystem>
#include <vector>

#include "whyidle/whyidle.hpp"

namespace whyidle {

/// What `whyidle analyze` reports on `paths`, with a timeline. Throws Error. It is not part of
/// libwhyidle.so, which enters jobs: link whyidle_import as well as whyidle.
Result load(const std::vector<std::filesystem::path>& paths, const Options& options);

}  // namespace whyidle
