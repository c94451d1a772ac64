#include "import/recordings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <string_view>

#include "events/text.hpp"
#include "whyidle/error.hpp"

namespace whyidle {
namespace {

namespace fs = std::filesystem;

bool has_packed_name(const fs::path& file) {
  return file.extension() == ".gz" || file.extension() == ".xz" || file.extension() == ".zst";
}

/// The name in lower case, and as it would be unpacked.
std::string plain_name(const fs::path& file) {
  std::string name = (has_packed_name(file) ? file.stem() : file.filename()).string();
  std::ranges::transform(name, name.begin(), [](char c) {
    return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  });
  return name;
}

bool has_nsight_reports_name(const fs::path& file) {
  return plain_name(file).ends_with(".nsys-rep") || plain_name(file).ends_with(".qdrep");
}

/// `gunzip -k` leaves one recording under two names, and `nsys export` leaves its report.
std::vector<fs::path> without_copies(std::vector<fs::path> files) {
  std::ranges::sort(files);  // A plain name comes before its packed ones.
  std::map<fs::path, fs::path> by_plain_path;
  for (const fs::path& file : files) {
    by_plain_path.emplace(has_packed_name(file) ? fs::path(file).replace_extension() : file, file);
  }
  files.clear();
  for (const auto& [plain, file] : by_plain_path) {
    if (!has_nsight_reports_name(plain) ||
        !by_plain_path.contains(fs::path(plain).replace_extension(".sqlite"))) {
      files.push_back(file);
    }
  }
  return files;
}

/// A run's folder stands for its captures: the JSON beside them was made from them.
std::vector<fs::path> recordings_in(const fs::path& folder) {
  std::vector<fs::path> captures;
  std::vector<fs::path> traces;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = plain_name(entry.path());
    if (std::error_code ignored; name.starts_with('.') || entry.is_directory(ignored)) {
      continue;
    }
    if (name.ends_with(".whyidle")) {
      captures.push_back(entry.path());
    } else if (has_recordings_name(entry.path())) {
      traces.push_back(entry.path());
    }
  }
  const std::string name = printable(folder.string());
  if (error) {
    throw Error(ErrorCode::io, fmt::format("cannot read {}: {}", name, error.message()));
  }
  std::vector<fs::path>& found = captures.empty() ? traces : captures;
  if (found.empty()) {
    throw Error(
        ErrorCode::bad_input,
        fmt::format("{} holds no recording (*.whyidle, *.json or *.sqlite, plain or compressed)",
                    name));
  }
  return without_copies(std::move(found));
}

}  // namespace

bool has_recordings_name(const fs::path& file) {
  const std::string name = plain_name(file);
  return name.ends_with(".whyidle") || name.ends_with(".json") || name.ends_with(".sqlite") ||
         has_nsight_reports_name(file);
}

std::vector<fs::path> find_recordings(const std::vector<fs::path>& paths) {
  std::vector<fs::path> files;
  for (const fs::path& path : paths) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (error) {
      throw Error(ErrorCode::io,
                  fmt::format("cannot read {}: {}", printable(path.string()), error.message()));
    }
    const std::vector<fs::path> more =
        fs::is_directory(status) ? recordings_in(path) : std::vector{path};
    files.insert(files.end(), more.begin(), more.end());
  }
  return files;
}

}  // namespace whyidle
