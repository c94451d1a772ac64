#pragma once

#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace whyidle {

/// Ranks as a user writes them: "0,3,6-7".
class RankList {
 public:
  /// Throws Error, in which `origin` stands for the option.
  RankList(std::string_view text, std::string_view origin);

  [[nodiscard]] bool contains(int rank) const;

 private:
  std::vector<std::pair<int, int>> runs_;
};

std::string format_ranks(const std::set<int>& ranks);

}  // namespace whyidle
