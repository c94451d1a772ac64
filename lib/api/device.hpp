#pragma once

#include "recorder/recorder.hpp"

namespace whyidle {

/// Makes the process ready for a session, whether or not CUDA has started, and gives `setup` its
/// source and the warnings that apply. Throws Error, with the remedy, if there can be no source.
/// cupti_hooks defines it, or no_device.cpp in a build without CUDA's headers.
void prepare_device(recorder::Setup& setup);

}  // namespace whyidle
