#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "analysis/ranks/channels.hpp"

namespace whyidle {

/// One member's kernel in a collective.
struct Seat {
  std::uint32_t member = 0;
  std::uint32_t record = 0;
};

/// A collective that was found on all of its members, and ended on them together.
struct Match {
  Nanos end_ns = 0;       ///< On the common clock.
  Nanos exchange_ns = 0;  ///< Its shortest duration: that of the last to arrive.
  std::size_t first_seat = 0;
  std::uint32_t seats = 0;
  std::uint32_t last = 0;  ///< The seat of the last to arrive, counted from the first.
};

struct Matching {
  std::vector<SharedChannel> channels;
  std::vector<Match> matches;  ///< By their end.
  std::vector<Seat> seats;
  std::vector<Nanos> offsets_ns;  ///< For each member: from its own clock to the common one.
  /// For each record of each member, its match's exchange time, or kUnmatched.
  std::vector<std::vector<Nanos>> exchanges_ns;

  static constexpr Nanos kUnmatched = -1;

  [[nodiscard]] std::span<const Seat> seats_of(const Match& match) const {
    return std::span(seats).subspan(match.first_seat, match.seats);
  }
};

/// Matches collectives by channel and order. It needs no agreement between the clocks: a collective
/// ends at nearly one moment everywhere, which gives their offsets, and checks each match.
Matching match_collectives(const Roster& roster);

/// Whether one member's kernel can end while another's has not begun.
constexpr bool may_end_apart(Exchange exchange) {
  return exchange == Exchange::broadcast || exchange == Exchange::reduce ||
         exchange == Exchange::send || exchange == Exchange::receive;
}

}  // namespace whyidle
