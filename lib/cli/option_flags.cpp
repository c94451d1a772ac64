#include "cli/option_flags.hpp"

#include <fmt/core.h>

namespace whyidle {

void OptionFlags::declare(Verb& verb, bool for_analysis_only) {
  for (std::size_t i = 0; i < values_.size(); ++i) {
    const OptionInfo& option = all_options()[i];
    if (option.applies_to_analysis || !for_analysis_only) {
      const std::string usual = option.get({.output = kDefaultOutput});
      verb.arguments.push_back({option.flag(), option.value_name,
                                fmt::format("{} (or {}{}{})", option.help, option.variable(),
                                            usual.empty() ? "" : "; default ", usual),
                                &values_[i]});
    }
  }
}

Options OptionFlags::choose() const {
  Options options = options_from_environment();
  for (std::size_t i = 0; i < values_.size(); ++i) {
    const OptionInfo& option = all_options()[i];
    if (option.clear != nullptr && !values_[i].empty()) {
      option.clear(options);
    }
    for (const std::string& text : values_[i]) {
      set_option(options, option, text, option.flag());
    }
  }
  if (options.output.empty()) {
    options.output = kDefaultOutput;
  }
  return options;
}

}  // namespace whyidle
