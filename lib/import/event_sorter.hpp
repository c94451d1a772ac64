#pragma once

#include <cstddef>
#include <cstdio>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "events/event_sink.hpp"

namespace whyidle {

/// Where what does not fit in memory goes.
std::string temporary_folder();

/// Sorts the events of a file that is not in time order. Past `memory_limit` events it spills
/// sorted runs to an unnamed file in the temporary folder, and merges them at the end.
class EventSorter {
 public:
  explicit EventSorter(std::size_t memory_limit = std::size_t{1} << 21U);

  /// Throws Error if a spill cannot be written.
  void add(const Event& event);

  /// Gives `pass_on` every event in time order, for `sink`, and advances that. The watermark trails
  /// far enough behind for the work of every launch before it to have come.
  void drain(EventSink& sink, Nanos base_ns, const std::function<void(const Event&)>& pass_on);

 private:
  /// A sorted run: the part that is in memory, and where the rest lies in the file.
  struct Run {
    std::vector<Event> events;
    std::size_t next = 0;
    std::size_t file_position = 0;
    std::size_t file_end = 0;
  };

  void spill();
  bool refill(Run& run);

  std::size_t memory_limit_;
  std::vector<Event> unsorted_;
  std::vector<Run> runs_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

}  // namespace whyidle
