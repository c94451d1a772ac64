#pragma once

#include <cstdint>
#include <iosfwd>
#include <map>
#include <string>
#include <vector>

namespace whyidle::doctor {

/// Only a failure stands in the way of live capture. A warning limits which jobs or causes it sees.
enum class Status : std::uint8_t { ok, warning, failure };

struct Check {
  std::string name;
  Status status = Status::ok;
  std::string text;
  std::string fix;
  std::map<std::string, double> figures;  ///< Measurements, for the JSON.
};

/// All the checks of one visit. Each is printed as it is added, since the next may take a while.
class Chart {
 public:
  explicit Chart(std::ostream& out) : out_(out) {}

  void add(Check check);
  [[nodiscard]] bool has_failure() const;
  [[nodiscard]] std::string json(const std::string& device) const;

 private:
  std::ostream& out_;
  std::vector<Check> checks_;
};

}  // namespace whyidle::doctor
