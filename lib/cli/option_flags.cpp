#include "cli/option_flags.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace whyidle {

void OptionFlags::declare(Verb& verb, bool for_analysis_only) {
  for (std::size_t i = 0; i < values_.size(); ++i) {
    if (all_options()[i].applies_to_analysis || !for_analysis_only) {
      declare_one(verb, i);
    }
  }
}

void OptionFlags::declare_only(Verb& verb, std::initializer_list<std::string_view> names) {
  for (std::size_t i = 0; i < values_.size(); ++i) {
    if (std::ranges::count(names, std::string_view(all_options()[i].name)) > 0) {
      declare_one(verb, i);
    }
  }
}

void OptionFlags::declare_one(Verb& verb, std::size_t index) {
  const OptionInfo& option = all_options()[index];
  const std::string usual = option.get({.output = kDefaultOutput});
  verb.arguments.push_back({option.flag(), option.value_name,
                            fmt::format("{} (or {}{}{})", option.help, option.variable(),
                                        usual.empty() ? "" : "; default ", usual),
                            &values_[index]});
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
