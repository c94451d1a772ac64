#include "cupti_hooks/buffer_exchange.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>

#include "recorder/signal.hpp"

namespace whyidle::cupti {
namespace {

/// CUPTI 13 takes a buffer for each thread that calls CUDA. Pages never written cost nothing.
constexpr std::size_t kSpareBuffers = 16;

/// From calloc, since a tool that takes CUPTI over from us frees the buffers that it is handed.
std::uint8_t* allocate() {
  return static_cast<std::uint8_t*>(std::calloc(1, BufferExchange::kBufferBytes));
}

}  // namespace

BufferExchange::BufferExchange(std::size_t most_queued_records)
    : most_queued_records_(most_queued_records) {
  loans_.reserve(4 * kSpareBuffers);
  while (free_.size() < kSpareBuffers) {
    std::uint8_t* buffer = allocate();
    if (buffer == nullptr) {
      throw std::bad_alloc();
    }
    free_.push_back(buffer);
  }
}

BufferExchange::~BufferExchange() {
  for (std::uint8_t* buffer : free_) {
    std::free(buffer);
  }
}

std::uint8_t* BufferExchange::lend(Nanos now_ns) noexcept {
  try {
    const std::lock_guard lock(mutex_);
    Loan& loan = loans_.emplace_back(Loan{nullptr, now_ns});
    if (free_.empty()) {
      loan.buffer = allocate();
    } else {
      loan.buffer = free_.back();
      free_.pop_back();
    }
    has_lent_ = true;
    return loan.buffer;
  } catch (...) {
    return nullptr;
  }
}

void BufferExchange::take_back(std::uint8_t* buffer, std::size_t used_bytes, Batch batch) {
  const auto find_loan = [&] { return std::ranges::find(loans_, buffer, &Loan::buffer); };
  std::unique_lock lock(mutex_);
  if (find_loan() == loans_.end()) {
    return;
  }
  lock.unlock();
  // A forced flush may leave part of a record beyond the valid bytes.
  constexpr std::size_t kMarginBytes = 4096;
  std::memset(buffer, 0, std::min(used_bytes + kMarginBytes, kBufferBytes));
  lock.lock();

  const auto loan = find_loan();
  if (loan == loans_.end()) {
    return;
  }
  batch.requested_ns = loan->since_ns;
  loans_.erase(loan);
  free_.push_back(buffer);
  if (queued_records_ >= most_queued_records_) {
    Batch& last = queue_.back();
    last.lost += batch.lost + static_cast<std::int64_t>(batch.records.size());
    last.requested_ns = std::min(last.requested_ns, batch.requested_ns);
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
