#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

#include "cupti_hooks/records.hpp"

namespace whyidle::cupti {

/// Lends CUPTI zeroed buffers, and queues their contents for the recorder's thread. Any thread.
/// Its lock guards a few pointers, and is never held across a call into CUPTI.
class BufferExchange {
 public:
  /// The least that NVIDIA advises. A busy device withholds the current buffer until it is full,
  /// so larger ones would only delay records, and lose more of them to a kill.
  static constexpr std::size_t kBufferBytes = std::size_t{1} << 20;

  struct Delivery {
    std::vector<Batch> batches;
    std::vector<Nanos> on_loan_since_ns;  ///< For each buffer that CUPTI still holds.
  };

  /// Beyond `most_queued_records`, the contents of further buffers are counted as lost.
  explicit BufferExchange(std::size_t most_queued_records = 500'000);
  BufferExchange(const BufferExchange&) = delete;
  BufferExchange& operator=(const BufferExchange&) = delete;
  ~BufferExchange();

  /// Null only if memory has run out: declining a buffer can crash CUPTI before 12.9.
  std::uint8_t* lend(Nanos now_ns) noexcept;

  /// Takes back a buffer whose first `used_bytes` held `batch`. Ignores another tool's buffer.
  void take_back(std::uint8_t* buffer, std::size_t used_bytes, Batch batch);

  /// What has come back and what has not, at one moment, so that no buffer is in neither.
  Delivery collect();

  [[nodiscard]] bool has_lent() const;

  /// Writes off what is on loan. After an earlier recording, those may never come back.
  void reset();

 private:
  struct Loan {
    std::uint8_t* buffer;
    Nanos since_ns;
  };

  const std::size_t most_queued_records_;
  mutable std::mutex mutex_;
  std::vector<std::uint8_t*> free_;
  std::vector<Loan> loans_;
  std::vector<Batch> queue_;
  std::size_t queued_records_ = 0;
  bool has_lent_ = false;
};

}  // namespace whyidle::cupti
