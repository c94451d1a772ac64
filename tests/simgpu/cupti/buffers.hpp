#pragma once

#include <cupti_activity.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "core/observer.hpp"
#include "cupti/clock.hpp"
#include "cupti/records.hpp"

namespace simgpu {

/// The client's buffers, from request to completion. Safe from any thread.
class Buffers {
 public:
  explicit Buffers(RecordClock& clock) : clock_(clock) {}

  void set_callbacks(CUpti_BuffersCallbackRequestFunc request,
                     CUpti_BuffersCallbackCompleteFunc complete);
  bool has_callbacks() const { return request_ != nullptr; }

  /// Returns 0 if the record was dropped.
  Ticket add(const Record& record);
  void set_times(Ticket ticket, Nanos start_ns, Nanos end_ns);

  enum class Flush : std::uint8_t { full_only, plain, forced };
  void flush(Flush mode);
  /// Forgets the callbacks, and the buffers, which the client never gets back.
  void abandon();

  std::atomic<bool> per_thread = true;
  std::atomic<bool> client_zeroes = false;
  std::atomic<bool> reports_requests = false;  ///< As overhead records.
  std::atomic<bool> is_late = false;           ///< The fault.
  std::atomic<Nanos> worker_period_ns = 0;     ///< 0 for the default.
  std::atomic<std::size_t> dropped = 0;

 private:
  struct Entry {
    std::size_t offset;
    std::uint16_t size;
    std::uint16_t start_offset;
    Nanos start_ns;
    Nanos end_ns;
  };

  struct Buffer {
    std::uint32_t serial = 0;
    std::uint8_t* bytes = nullptr;
    std::size_t capacity = 0;
    std::size_t max_records = 0;
    std::size_t used = 0;
    std::vector<Entry> entries;
    std::size_t untimed = 0;
    Nanos last_end_ns = 0;
    bool is_closed = false;
    Nanos held_until_ns = 0;

    bool has_room(std::size_t size) const;
    Ticket append(const Record& record);
  };

  Buffer* request_buffer();
  bool is_due(Buffer& buffer, Flush mode, Nanos time_ns) const;
  std::vector<Buffer> take_due(Flush mode, Nanos time_ns);
  static void finish(Buffer& buffer, const Conversion& to_timestamp, Nanos time_ns);
  [[noreturn]] void work();

  RecordClock& clock_;
  std::atomic<CUpti_BuffersCallbackRequestFunc> request_ = nullptr;
  std::atomic<CUpti_BuffersCallbackCompleteFunc> complete_ = nullptr;
  std::once_flag worker_started_;
  std::mutex delivery_mutex_;  ///< Makes a flush wait for buffers that the worker has taken.

  std::mutex mutex_;  ///< Guards what follows. As in CUPTI, it is held during a request.
  std::map<std::uint32_t, Buffer> by_serial_;
  std::unordered_map<std::uint32_t, std::uint32_t> serial_of_thread_;
  std::uint32_t next_serial_ = 1;
};

}  // namespace simgpu
