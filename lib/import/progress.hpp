#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <string_view>

namespace whyidle {

/// One line on standard error that says how far long work has come, and is gone at its end.
/// Anywhere but on a terminal it writes nothing.
class Progress {
 public:
  /// `check` is called with each update, and may throw to end the work.
  explicit Progress(bool is_wanted = false, std::function<void()> check = {});
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void update(std::string_view text);

 private:
  bool is_shown_;
  std::function<void()> check_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::string line_;
};

}  // namespace whyidle
