#include "import/progress.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

namespace whyidle {
namespace {

constexpr std::chrono::milliseconds kQuietFor{500};

/// Spaces rub the old line out, since even a terminal that knows no escape sequence has them.
void replace_line(const std::string& old_line, const std::string& line) {
  std::string text = '\r' + line;
  text.resize(1 + std::max(line.size(), old_line.size()), ' ');
  text += line.empty() ? "\r" : "";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
}

}  // namespace

Progress::Progress(bool is_wanted, std::function<void()> check)
    : is_shown_(is_wanted && isatty(STDERR_FILENO) == 1), check_(std::move(check)) {}

Progress::~Progress() {
  if (!line_.empty()) {
    replace_line(line_, "");
  }
}

void Progress::update(std::string_view text) {
  if (check_) {
    check_();
  }
  const auto elapsed = std::chrono::steady_clock::now() - start_;
  if (!is_shown_ || elapsed < kQuietFor) {
    return;
  }
  std::string line = fmt::format("whyidle: {} ({} s)", text, elapsed / std::chrono::seconds(1));
  if (winsize size{}; ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1) {
    line = line.substr(0, size.ws_col - 1U);  // A line that wraps cannot be written over.
  }
  if (line != line_) {
    replace_line(line_, line);
    line_ = std::move(line);
  }
}

}  // namespace whyidle
