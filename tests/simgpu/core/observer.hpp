#pragma once

#include <cstdint>

#include "core/operation.hpp"

namespace simgpu {

enum class Api : std::uint8_t { driver, runtime };

struct Call {
  Api api = Api::driver;
  std::uint32_t id = 0;  ///< CUPTI's callback id.
  std::uint32_t correlation = 0;
  Nanos start_ns = 0;
  Nanos end_ns = 0;
  int result = 0;
  bool nested = false;              ///< A driver call that the runtime makes.
  std::uint64_t observer_data = 0;  ///< Kept from entry to exit.
};

enum class WaitKind : std::uint8_t { event, stream_for_event, stream, context };

/// A synchronisation, or a query whether one would block.
struct Wait {
  WaitKind kind = WaitKind::context;
  Nanos start_ns = 0;
  std::uint32_t stream = UINT32_MAX;
  std::uint32_t event = UINT32_MAX;
  int result = 0;
};

enum class Delay : std::uint8_t { function_load, queue_full, buffer_request };

enum class Change : std::uint8_t {
  driver_started,
  context_created,
  stream_created,
  stream_destroyed,
  graph_created,
  graph_destroyed,
  executable_created,
  executable_destroyed,
};

struct ResourceChange {
  Change change = Change::driver_started;
  int device = 0;
  void* handle = nullptr;
  void* source_graph = nullptr;  ///< Of an executable graph being created.
};

/// The observer's name for an operation that it wants the times of. Zero if it does not.
using Ticket = std::uint64_t;

/// What the driver tells CUPTI. Calls come on the thread that caused them. The two about
/// operations come with the device locked, and the second may come on any thread.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void call_entered(Call& call) = 0;
  virtual void call_left(Call& call) = 0;
  virtual Ticket operation_queued(const Operation& operation) = 0;
  virtual void operation_timed(Ticket ticket, Nanos start_ns, Nanos end_ns) = 0;
  /// These two end now.
  virtual void waited(const Wait& wait) = 0;
  virtual void delayed(Delay delay, Nanos start_ns) = 0;
  virtual void resource_changed(const ResourceChange& change) = 0;
};

/// Null until CUPTI is first used.
Observer* observer();
/// The observer must live as long as the process.
void attach(Observer& new_observer);

inline void announce(const ResourceChange& change) {
  if (Observer* listener = observer()) {
    listener->resource_changed(change);
  }
}

}  // namespace simgpu
