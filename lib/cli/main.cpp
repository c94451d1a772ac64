#include <CLI/CLI.hpp>
#include <iostream>

#include "cli/verb.hpp"
#include "events/text.hpp"
#include "whyidle/error.hpp"

namespace whyidle {
namespace {

constexpr int kFailure = 1;
constexpr int kUsage = 2;

int complain(std::string_view message, int status) {
  std::cerr << "whyidle: " << printable(message) << '\n';
  return status;
}

void declare(CLI::App& command, const Argument& argument) {
  std::visit(
      [&]<typename Target>(Target* target) {
        if constexpr (std::is_same_v<Target, bool>) {
          command.add_flag(argument.name, *target, argument.help);
        } else {
          const bool positional = !argument.name.starts_with('-');
          command.add_option(argument.name, *target, argument.help)
              ->type_name(argument.value_name)
              ->required(positional)
              ->allow_extra_args(positional);
        }
      },
      argument.target);
}

int dispatch(int argc, char** argv) {
  const std::vector<Verb> verbs{
      run_verb(),
      analyze_verb(),
  };

  CLI::App app("Tells you why your GPU waited.", "whyidle");
  app.set_version_flag("--version", "whyidle " WHYIDLE_VERSION);
  app.require_subcommand(0, 1);
  for (const Verb& verb : verbs) {
    CLI::App* const command = app.add_subcommand(verb.name, verb.help);
    for (const Argument& argument : verb.arguments) {
      declare(*command, argument);
    }
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return complain(std::string(error.what()) + ". See `whyidle --help`", kUsage);
  }
  for (const Verb& verb : verbs) {
    if (app.got_subcommand(verb.name)) {
      return verb.run();
    }
  }
  std::cerr << app.help();
  return kUsage;
}

}  // namespace
}  // namespace whyidle

int main(int argc, char** argv) {
  using whyidle::complain;
  try {
    return whyidle::dispatch(argc, argv);
  } catch (const whyidle::Error& error) {
    return complain(error.what(), error.code() == whyidle::ErrorCode::usage ? whyidle::kUsage
                                                                            : whyidle::kFailure);
  } catch (const std::exception& error) {
    return complain(error.what(), whyidle::kFailure);
  }
}
