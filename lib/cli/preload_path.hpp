#pragma once

#include <filesystem>

namespace whyidle {

/// Where libwhyidle_preload.so is, judging by where this program is; failing that, where it should
/// be. That holds in a build folder, in a wheel, and in an installed prefix that has been moved.
std::filesystem::path expected_preload_library();

/// The same. Throws Error if it is not there.
std::filesystem::path find_preload_library();

}  // namespace whyidle
