#include "events/recording.hpp"

#include <algorithm>

namespace whyidle {

void Recording::warn(std::string_view code, std::string_view text, std::int64_t count) {
  add_warning(warnings, {std::string(code), count, std::string(text)});
}

void add_warning(std::vector<Warning>& warnings, const Warning& warning) {
  const auto same = std::ranges::find_if(warnings, [&](const Warning& other) {
    return other.code == warning.code && other.text == warning.text;
  });
  if (same != warnings.end()) {
    same->count += warning.count;
  } else if (warning.count > 0) {
    warnings.push_back(warning);
  }
}

}  // namespace whyidle
