#include "recorder/launcher.hpp"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <fstream>

#include "recorder/capture_name.hpp"

namespace whyidle {
namespace {

void append_line(const char* variable, std::string_view text) noexcept {
  const char* path = std::getenv(variable);
  const int descriptor = path != nullptr ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
  if (descriptor >= 0) {
    char newline = '\n';
    const std::array line{iovec{const_cast<char*>(text.data()), text.size()}, iovec{&newline, 1}};
    // The launcher can do without.
    [[maybe_unused]] const ssize_t written = writev(descriptor, line.data(), line.size());
    close(descriptor);
  }
}

}  // namespace

std::map<std::string, std::string> preload_entries(const std::filesystem::path& library) {
  // LD_PRELOAD is split at spaces, and the library path is not.
  if (library.string().find(' ') != std::string::npos) {
    return {{"LD_LIBRARY_PATH", library.parent_path()}, {"LD_PRELOAD", library.filename()}};
  }
  return {{"LD_PRELOAD", library}};
}

void tell_launcher(std::string_view problem) noexcept {
  append_line(kProblemsVariable, problem);
}

bool can_announce_capture() {
  const char* path = std::getenv(kCapturesVariable);
  return path != nullptr && access(path, W_OK) == 0;
}

void announce_capture(std::string_view name) noexcept {
  append_line(kCapturesVariable, name);
}

std::vector<std::string> launched_captures() {
  const char* path = std::getenv(kCapturesVariable);
  std::ifstream file(path != nullptr ? path : "");
  std::vector<std::string> names;
  for (std::string name; std::getline(file, name);) {
    names.push_back(name);
  }
  return names;
}

std::optional<std::string> joined_run() {
  const std::vector<std::string> names = launched_captures();
  if (names.empty() || !names.front().starts_with(kRunPrefix)) {
    return std::nullopt;
  }
  return plain_name(names.front().substr(0, names.front().find('_')));
}

std::optional<std::string> launched_run() {
  const char* run = std::getenv(kRunVariable);
  if (run == nullptr || !std::string_view(run).starts_with(kRunPrefix)) {
    return std::nullopt;
  }
  return plain_name(run);
}

}  // namespace whyidle
