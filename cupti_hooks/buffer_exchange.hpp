#pragma once

#include <array>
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
  /// A busy device withholds a buffer until it is full, and a kill loses it. So each is sized to
  /// last its thread about this long.
  static constexpr Nanos kTimeToFill = 250 * kMillisecond;
  static constexpr std::size_t kSmallestBytes = std::size_t{4} << 10;
  static constexpr std::size_t kFirstBytes = std::size_t{16} << 10;
  static constexpr std::size_t kLargestBytes = std::size_t{1} << 20;  ///< As NVIDIA advises.
  /// Of all buffers. In the second half they are small, to leave some for every thread.
  static constexpr std::size_t kMostBytes = std::size_t{16} << 20;

  struct Delivery {
    std::vector<Batch> batches;
    std::vector<Nanos> on_loan_since_ns;  ///< For each buffer whose contents are still to come.
    Nanos cut_ns = kNever;                ///< No buffer left in the queue was lent before this.
  };

  /// Beyond `most_queued_records`, the contents of further buffers are counted as lost.
  /// Declining a buffer makes CUPTI drop and count, but can crash it before 12.9.
  explicit BufferExchange(bool may_decline, std::size_t most_queued_records = 100'000);
  BufferExchange(const BufferExchange&) = delete;
  BufferExchange& operator=(const BufferExchange&) = delete;
  ~BufferExchange();

  /// To the calling thread. Empty if it declines, or memory has run out.
  std::span<std::uint8_t> lend(Nanos now_ns) noexcept;

  /// Takes back a buffer whose first `used_bytes` held `batch`. Ignores another tool's buffer.
  void take_back(std::uint8_t* buffer, std::size_t used_bytes, Batch batch);

  /// What has come back and what has not, at one moment, so that no buffer is in neither.
  /// Of more than `enough_records`, it takes the buffers that were lent first, until it has so
  /// many.
  Delivery collect(std::size_t enough_records = SIZE_MAX);

  [[nodiscard]] bool has_lent() const;

  /// Writes off what is on loan. After an earlier recording, those may never come back.
  void reset();

 private:
  struct Loan {
    std::span<std::uint8_t> buffer;
    Nanos since_ns;
  };

  /// A thread's latest buffer.
  struct Appetite {
    const std::uint8_t* buffer = nullptr;  // Until it is back.
    Nanos since_ns = 0;
    std::size_t bytes = 0;
    std::size_t used_bytes = 0;  // All, while it is on loan: only then is another asked for.

    [[nodiscard]] std::size_t next_bytes(Nanos now_ns) const;
  };

  std::span<std::uint8_t> take_free(std::size_t bytes);

  const bool may_decline_;
  const std::size_t most_queued_records_;
  mutable std::mutex mutex_;
  std::vector<std::span<std::uint8_t>> free_;
  std::vector<Loan> loans_;
  std::array<Appetite, 64> appetites_{};  // Further threads share them.
  std::size_t newest_thread_ = 0;
  std::size_t free_bytes_ = 0;
  std::size_t lent_bytes_ = 0;
  std::vector<Batch> queue_;
  std::size_t queued_records_ = 0;
  bool has_lent_ = false;
};

}  // namespace whyidle::cupti
