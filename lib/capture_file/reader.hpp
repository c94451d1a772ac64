#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <span>
#include <string_view>

#include "events/event_sink.hpp"
#include "events/recording.hpp"

namespace whyidle {

/// Whether a file that begins with these bytes is a capture.
bool is_capture(std::string_view first_bytes);

/// Fills in `recording`, and gives `sink` the events and watermarks as the recorder gave them.
/// A capture that is cut off or damaged is read up to its last whole chunk and marked partial.
/// Throws Error for one that cannot be opened, is no capture, or has a newer major version.
void read_capture(const std::filesystem::path& path, Recording& recording, EventSink& sink);

/// Fills as much of a buffer as there is, and returns how much that was.
using ByteSource = std::function<std::size_t(std::span<char>)>;

/// The same, from any source of bytes. Messages call it `label`.
void read_capture_from(const ByteSource& in, std::string_view label, Recording& recording,
                       EventSink& sink);

}  // namespace whyidle
