#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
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
  /// Further buffers are small, so that many threads or a backlog in CUPTI take 16 MiB at most.
  static constexpr std::size_t kLargeBuffers = 8;
  static constexpr std::size_t kSmallBufferBytes = std::size_t{64} << 10;
  static constexpr std::size_t kMostBuffers = kLargeBuffers + 128;

  struct Delivery {
    std::vector<Batch> batches;
    std::vector<Nanos> on_loan_since_ns;  ///< For each buffer that CUPTI still holds.
  };

  /// Beyond `most_queued_records`, the contents of further buffers are counted as lost.
  /// Declining a buffer makes CUPTI drop and count, but can crash it before 12.9.
  explicit BufferExchange(bool may_decline, std::size_t most_queued_records = 200'000);
  BufferExchange(const BufferExchange&) = delete;
  BufferExchange& operator=(const BufferExchange&) = delete;
  ~BufferExchange();

  /// Empty if it declines, or memory has run out.
  std::span<std::uint8_t> lend(Nanos now_ns) noexcept;

  /// Takes back a buffer whose first `used_bytes` held `batch`. Ignores another tool's buffer.
  void take_back(std::uint8_t* buffer, std::size_t used_bytes, Batch batch);

  /// What has come back and what has not, at one moment, so that no buffer is in neither.
  Delivery collect();

  [[nodiscard]] bool has_lent() const;

  /// Writes off what is on loan. After an earlier recording, those may never come back.
  void reset();

 private:
  struct Loan {
    std::span<std::uint8_t> buffer;
    Nanos since_ns;
  };

  std::span<std::uint8_t> take_free(std::size_t bytes);

  const bool may_decline_;
  const std::size_t most_queued_records_;
  mutable std::mutex mutex_;
  std::vector<std::span<std::uint8_t>> free_;
  std::vector<Loan> loans_;
  std::vector<Batch> queue_;
  std::size_t queued_records_ = 0;
  bool has_lent_ = false;
};

}  // namespace whyidle::cupti
