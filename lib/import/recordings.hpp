#pragma once

#include <filesystem>
#include <vector>

namespace whyidle {

/// Whether a file of this name is read when its folder is given.
bool has_recordings_name(const std::filesystem::path& file);

/// The files among `paths`, and the recordings in the folders among them. Throws Error.
std::vector<std::filesystem::path> find_recordings(const std::vector<std::filesystem::path>& paths);

}  // namespace whyidle
