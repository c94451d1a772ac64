#include "report/wording.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace whyidle {

std::string label_of(Cause cause) {
  std::string label(name_of(cause));
  std::ranges::replace(label, '_', ' ');
  return label;
}

std::string full_name_of(Reason reason) {
  return fmt::format("{}.{}", name_of(cause_of(reason)), name_of(reason));
}

}  // namespace whyidle
