#pragma once

#include <cupti_activity.h>

#include <atomic>
#include <cstddef>

#include "core/observer.hpp"

// The activity records of CUPTI 13.0, made from what the driver tells.

namespace simgpu {

/// A record on its way into a buffer. Its `start` and `end` are filled in on delivery.
struct Record {
  const void* bytes = nullptr;
  std::size_t size = 0;
  std::size_t start_offset = 0;  ///< Of `start`, which `end` follows. 0 if it has no times.
  Nanos start_ns = 0;
  Nanos end_ns = 0;  ///< kUnknown until set_times(). With 0, the record's times stay zero.
};

template <class Fields>
Record timeless(const Fields& fields) {
  return {&fields, sizeof fields};
}

template <class Fields>
Record timed(const Fields& fields, Nanos start_ns, Nanos end_ns) {
  static_assert(offsetof(Fields, end) == offsetof(Fields, start) + sizeof fields.start);
  return {&fields, sizeof fields, offsetof(Fields, start), start_ns, end_ns};
}

inline std::atomic<CUpti_ActivityThreadIdType> thread_id_type =
    CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT;

CUpti_ActivityKernel10 kernel_record(const Operation& operation);
CUpti_ActivityMemcpy6 copy_record(const Operation& operation);
CUpti_ActivityMemcpyPtoP4 peer_copy_record(const Operation& operation);
CUpti_ActivityMemset4 memset_record(const Operation& operation);
CUpti_ActivityGraphTrace2 graph_record(const Operation& operation);

// These three describe the calling thread.
CUpti_ActivityAPI call_record(const Call& call);
CUpti_ActivitySynchronization2 wait_record(const Wait& wait);
CUpti_ActivityOverhead3 overhead_record(CUpti_ActivityOverheadKind kind);

/// Its name is the client's to free.
CUpti_ActivityDevice5 device_record(int device);
CUpti_ActivityContext3 context_record(int device);

/// 0 for a kind that is never made.
std::size_t record_size(CUpti_ActivityKind kind);

}  // namespace simgpu
