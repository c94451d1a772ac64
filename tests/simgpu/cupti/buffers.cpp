#include "cupti/buffers.hpp"

#include <algorithm>
#include <cstring>
#include <random>

#include "core/context.hpp"

namespace simgpu {
namespace {

constexpr Nanos kWorkerPeriodNs = 100 * kMillisecond;
constexpr Nanos kLateNs = 1500 * kMillisecond;

thread_local bool in_buffer_callback = false;

template <class Function, class... Arguments>
void call_client(Function function, Arguments... arguments) {
  const CudaForbidden forbidden("a CUPTI buffer callback");
  in_buffer_callback = true;
  function(arguments...);
  in_buffer_callback = false;
}

}  // namespace

bool Buffers::Buffer::has_room(std::size_t size) const {
  return !is_closed && size <= capacity - used &&
         (max_records == 0 || entries.size() < max_records);
}

Ticket Buffers::Buffer::append(const Record& record) {
  std::memcpy(bytes + used, record.bytes, record.size);
  entries.push_back({used, static_cast<std::uint16_t>(record.size),
                     static_cast<std::uint16_t>(record.start_offset), record.start_ns,
                     record.end_ns});
  used += record.size;
  if (record.end_ns == kUnknown) {
    ++untimed;
  }
  return Ticket{serial} << 32 | (entries.size() - 1);
}

void Buffers::set_callbacks(CUpti_BuffersCallbackRequestFunc request,
                            CUpti_BuffersCallbackCompleteFunc complete) {
  complete_ = complete;
  request_ = request;
  std::call_once(worker_started_, [this] { start_thread("simgpu_cupti", [this] { work(); }); });
}

Buffers::Buffer* Buffers::request_buffer() {
  const CUpti_BuffersCallbackRequestFunc request = request_;
  if (request == nullptr) {
    return nullptr;
  }
  const Nanos start_ns = now_ns();
  Buffer fresh{.serial = next_serial_++};
  call_client(request, &fresh.bytes, &fresh.capacity, &fresh.max_records);
  if (fresh.bytes == nullptr) {
    return nullptr;
  }
  if (reinterpret_cast<std::uintptr_t>(fresh.bytes) % ACTIVITY_RECORD_ALIGNMENT != 0) {
    fail("an activity buffer must be aligned to 8 bytes");
  }
  if (!client_zeroes) {
    std::memset(fresh.bytes, 0, fresh.capacity);
  }
  const auto overhead = overhead_record(CUPTI_ACTIVITY_OVERHEAD_ACTIVITY_BUFFER_REQUEST);
  if (reports_requests && fresh.max_records != 1 && fresh.has_room(sizeof overhead)) {
    fresh.append(timed(overhead, start_ns, now_ns()));
  }
  const std::uint32_t serial = fresh.serial;
  return &(by_serial_[serial] = std::move(fresh));
}

Ticket Buffers::add(const Record& record) {
  if (in_buffer_callback) {
    fail("a CUPTI buffer callback must not make records: it would deadlock");
  }
  const std::lock_guard lock(mutex_);
  std::uint32_t& serial = serial_of_thread_[per_thread ? system_thread_id() : 0];
  if (const auto open = by_serial_.find(serial); open != by_serial_.end()) {
    if (open->second.has_room(record.size)) {
      return open->second.append(record);
    }
    open->second.is_closed = true;
  }
  Buffer* fresh = request_buffer();
  serial = fresh != nullptr ? fresh->serial : 0;
  if (fresh == nullptr || !fresh->has_room(record.size)) {
    ++dropped;
    return 0;
  }
  return fresh->append(record);
}

void Buffers::set_times(Ticket ticket, Nanos start_ns, Nanos end_ns) {
  const std::lock_guard lock(mutex_);
  const auto found = by_serial_.find(static_cast<std::uint32_t>(ticket >> 32));
  if (found == by_serial_.end()) {
    return;  // A forced flush took the record unfinished.
  }
  Buffer& buffer = found->second;
  Entry& entry = buffer.entries[static_cast<std::uint32_t>(ticket)];
  if (entry.end_ns == kUnknown) {
    entry.start_ns = start_ns;
    entry.end_ns = end_ns;
    --buffer.untimed;
    buffer.last_end_ns = std::max(buffer.last_end_ns, end_ns);
  }
}

bool Buffers::is_due(Buffer& buffer, Flush mode, Nanos time_ns) const {
  if (mode == Flush::forced) {
    return true;
  }
  const bool is_finished = buffer.untimed == 0 && buffer.last_end_ns <= time_ns;
  if (!is_finished || (mode == Flush::full_only && !buffer.is_closed)) {
    return false;
  }
  // Holding back only every second buffer lets later ones overtake.
  if (is_late && buffer.serial % 2 == 1 && buffer.held_until_ns == 0) {
    buffer.is_closed = true;
    buffer.held_until_ns = time_ns + kLateNs;
  }
  return buffer.held_until_ns <= time_ns;
}

std::vector<Buffers::Buffer> Buffers::take_due(Flush mode, Nanos time_ns) {
  const std::lock_guard lock(mutex_);
  std::vector<Buffer> due;
  for (auto entry = by_serial_.begin(); entry != by_serial_.end();) {
    if (is_due(entry->second, mode, time_ns)) {
      due.push_back(std::move(entry->second));
      entry = by_serial_.erase(entry);
    } else {
      ++entry;
    }
  }
  return due;
}

/// Shuffles the records and writes their timestamps.
void Buffers::finish(Buffer& buffer, const Conversion& to_timestamp, Nanos time_ns) {
  // Records without times stay in front: Kineto needs an external correlation before its call.
  const auto with_times = std::ranges::partition(
      buffer.entries, [](const Entry& entry) { return entry.start_offset == 0; });
  std::ranges::shuffle(with_times, std::minstd_rand(buffer.serial));

  const std::vector<std::uint8_t> original(buffer.bytes, buffer.bytes + buffer.used);
  std::uint8_t* next = buffer.bytes;
  for (const Entry& entry : buffer.entries) {
    std::memcpy(next, &original[entry.offset], entry.size);
    if (entry.end_ns != 0 && entry.end_ns <= time_ns) {
      const std::uint64_t times[] = {to_timestamp(entry.start_ns), to_timestamp(entry.end_ns)};
      std::memcpy(next + entry.start_offset, times, sizeof times);
    }
    next += entry.size;
  }
}

void Buffers::flush(Flush mode) {
  if (in_buffer_callback) {
    fail("a CUPTI buffer callback must not flush: it would deadlock");
  }
  const std::lock_guard delivering(delivery_mutex_);
  const CUpti_BuffersCallbackCompleteFunc complete = complete_;
  for (Buffer& buffer : take_due(mode, now_ns())) {
    finish(buffer, clock_.conversion(), now_ns());
    call_client(complete, CUcontext{}, 0U, buffer.bytes, buffer.capacity, buffer.used);
  }
}

void Buffers::abandon() {
  const std::lock_guard lock(mutex_);
  request_ = nullptr;
  by_serial_.clear();
}

void Buffers::work() {
  while (true) {
    const Nanos period_ns = worker_period_ns;
    sleep_for(period_ns != 0 ? period_ns : kWorkerPeriodNs);
    flush(Flush::full_only);
  }
}

}  // namespace simgpu
