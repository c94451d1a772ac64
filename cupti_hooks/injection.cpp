// The entry point that the driver calls, inside cuInit, in a library that CUDA_INJECTION64_PATH
// names. It records from there until the process ends.
#include <dlfcn.h>

#include <atomic>
#include <cstdlib>
#include <exception>

#include "cupti_hooks/cupti_source.hpp"
#include "python_bindings/hooks_host.hpp"
#include "recorder/message.hpp"
#include "recorder/recorder.hpp"
#include "recorder/run_report.hpp"
#include "whyidle/export.hpp"

namespace whyidle {
namespace {

void finish() noexcept {
  try {
    recorder::stop();
  } catch (const std::exception& error) {
    say("the recording could not be finished: ", error.what());
  }
}

/// Python's own exit handlers are the only ones that run after an uncaught KeyboardInterrupt.
void finish_with_python() {
  auto* is_initialized = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "Py_IsInitialized"));
  auto* at_exit = reinterpret_cast<int (*)(void (*)())>(dlsym(RTLD_DEFAULT, "Py_AtExit"));
  if (is_initialized != nullptr && at_exit != nullptr && is_initialized() != 0) {
    at_exit(finish);
  }
}

void start() {
  if (python::has_yielded_to_profiler()) {
    say("not recording this process: torch.profiler has CUPTI");
    return;
  }
  recorder::start({.options = options_from_environment(),
                   .analysis = {.timeline_limit = kRunTimelineLimit},
                   .publish = true,
                   .start_source = cupti::start_source});
  // Registered after CUPTI's and the driver's handlers, and so run while both still work.
  std::atexit(finish);
  finish_with_python();
}

}  // namespace
}  // namespace whyidle

extern "C" WHYIDLE_API int InitializeInjection() noexcept {
  static std::atomic<bool> was_called{false};
  try {
    if (!was_called.exchange(true)) {
      whyidle::start();
    }
  } catch (const std::exception& error) {
    whyidle::say("not recording this process: ", error.what());
  }
  return 1;  // Anything else could make cuInit fail.
}
