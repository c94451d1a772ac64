#include "cupti_hooks/buffer_exchange.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>

#include "recorder/signal.hpp"

namespace whyidle::cupti {

BufferExchange::BufferExchange(bool may_decline, std::size_t most_queued_records)
    : may_decline_(may_decline), most_queued_records_(most_queued_records) {
  loans_.reserve(kMostBuffers);
  free_.reserve(kMostBuffers);
}

BufferExchange::~BufferExchange() {
  for (const std::span<std::uint8_t> buffer : free_) {
    std::free(buffer.data());
  }
}

std::span<std::uint8_t> BufferExchange::lend(Nanos now_ns) noexcept {
  try {
    const std::lock_guard lock(mutex_);
    if (may_decline_ && loans_.size() >= kMostBuffers) {
      return {};
    }
    const auto large = static_cast<std::size_t>(std::ranges::count_if(
        loans_, [](const Loan& loan) { return loan.buffer.size() == kBufferBytes; }));
    if (large >= kLargeBuffers / 2 && loans_.size() % kLargeBuffers == kLargeBuffers / 2) {
      collect_signal().raise();
    }
    const std::span<std::uint8_t> buffer =
        take_free(large < kLargeBuffers ? kBufferBytes : kSmallBufferBytes);
    loans_.push_back({buffer, now_ns});
    has_lent_ = true;
    return buffer;
  } catch (...) {
    return {};
  }
}

/// The one used last, so that few are ever resident.
std::span<std::uint8_t> BufferExchange::take_free(std::size_t bytes) {
  const auto found = std::find_if(free_.rbegin(), free_.rend(),
                                  [&](const auto& buffer) { return buffer.size() == bytes; });
  if (found != free_.rend()) {
    const std::span<std::uint8_t> buffer = *found;
    free_.erase(std::next(found).base());
    return buffer;
  }
  // From calloc, since a tool that takes CUPTI over from us may free the buffers that it is handed.
  auto* fresh = static_cast<std::uint8_t*>(std::calloc(1, bytes));
  if (fresh == nullptr) {
    throw std::bad_alloc();
  }
  return {fresh, bytes};
}

void BufferExchange::take_back(std::uint8_t* buffer, std::size_t used_bytes, Batch batch) {
  const auto find_loan = [&] {
    return std::ranges::find(loans_, buffer, [](const Loan& loan) { return loan.buffer.data(); });
  };
  std::unique_lock lock(mutex_);
  if (find_loan() == loans_.end()) {
    return;
  }
  const std::span<std::uint8_t> whole = find_loan()->buffer;
  lock.unlock();
  // A forced flush may leave part of a record beyond the valid bytes.
  constexpr std::size_t kMarginBytes = 4096;
  std::memset(buffer, 0, std::min(used_bytes + kMarginBytes, whole.size()));
  lock.lock();

  const auto loan = find_loan();
  if (loan == loans_.end()) {
    return;
  }
  batch.requested_ns = loan->since_ns;
  loans_.erase(loan);
  free_.push_back(whole);
  if (queued_records_ >= most_queued_records_) {
    Batch& last = queue_.back();
    last.lost += batch.lost + static_cast<std::int64_t>(batch.records.size());
    last.requested_ns = std::min(last.requested_ns, batch.requested_ns);
    last.completed_ns = std::max(last.completed_ns, batch.completed_ns);
    return;
  }
  queued_records_ += batch.records.size();
  queue_.push_back(std::move(batch));
  if (queued_records_ > most_queued_records_ / 8) {
    collect_signal().raise();
  }
}

BufferExchange::Delivery BufferExchange::collect() {
  const std::lock_guard lock(mutex_);
  Delivery delivery{.batches = std::exchange(queue_, {})};
  queued_records_ = 0;
  for (const Loan& loan : loans_) {
    delivery.on_loan_since_ns.push_back(loan.since_ns);
  }
  return delivery;
}

bool BufferExchange::has_lent() const {
  const std::lock_guard lock(mutex_);
  return has_lent_;
}

void BufferExchange::reset() {
  const std::lock_guard lock(mutex_);
  loans_.clear();
  queue_.clear();
  queued_records_ = 0;
}

}  // namespace whyidle::cupti
