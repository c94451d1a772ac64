#pragma once

#include <string>
#include <vector>

#include "cli/verb.hpp"
#include "recorder/options.hpp"

namespace whyidle {

/// The flags that come from the table of options.
class OptionFlags {
 public:
  /// Adds them to `verb`, pointing into this object.
  void declare(Verb& verb, bool for_analysis_only);

  /// The variables, overridden by the flags that were given. Throws Error.
  [[nodiscard]] Options choose() const;

 private:
  std::vector<std::vector<std::string>> values_{all_options().size()};
};

}  // namespace whyidle
