#include "analysis/ranks/matching.hpp"

#include <algorithm>
#include <optional>
#include <queue>
#include <tuple>

namespace whyidle {
namespace {

/// Ends count as together within this, or within a quarter of the exchange if that is more.
constexpr Nanos kTogether = 200 * kMicrosecond;
constexpr std::size_t kOffsetSample = 255;

const CollectiveRecord& record_of(const Roster& roster, const Seat& seat) {
  return roster.members[seat.member].collectives->records[seat.record];
}

/// What is known of the distance between two members' clocks.
struct Link {
  std::size_t worth = 0;
  std::uint32_t to = 0;
  Nanos offset_ns = 0;  // Added to a time of `to`.

  bool operator<(const Link& other) const {
    return std::tie(worth, other.to) < std::tie(other.worth, to);
  }
};

std::vector<std::vector<Link>> link_clocks(const Roster& roster,
                                           const std::vector<SharedChannel>& channels) {
  std::vector<std::vector<Link>> links(roster.members.size());
  for (const SharedChannel& channel : channels) {
    const Strand& first = channel.strands[0];
    const std::size_t step = (first.records.size() / kOffsetSample) + 1;
    for (const Strand& other : std::span(channel.strands).subspan(1)) {
      std::vector<Nanos> distances_ns;
      for (std::size_t place = 0; place < first.records.size(); place += step) {
        const CollectiveRecord& record = record_of(roster, {first.member, first.records[place]});
        if (const CollectiveRecord* twin = record_at(roster, other, record.ordinal)) {
          distances_ns.push_back(record.end_ns - twin->end_ns);
        }
      }
      if (distances_ns.empty()) {
        continue;
      }
      std::ranges::sort(distances_ns);
      const Nanos usual_ns = distances_ns[distances_ns.size() / 2];
      const auto agreeing = static_cast<std::size_t>(std::ranges::count_if(
          distances_ns, [&](Nanos ns) { return std::abs(ns - usual_ns) <= kTogether; }));
      const std::size_t worth =
          agreeing + (may_end_apart(channel.note.exchange) ? 0 : kOffsetSample);
      links[first.member].push_back({worth, other.member, usual_ns});
      links[other.member].push_back({worth, first.member, -usual_ns});
    }
  }
  return links;
}

/// Follows the best links out from the first member of each connected set.
std::vector<Nanos> find_offsets(const Roster& roster, const std::vector<SharedChannel>& channels) {
  const std::vector<std::vector<Link>> links = link_clocks(roster, channels);
  std::vector<Nanos> offsets_ns(links.size());
  std::vector<bool> known(links.size());
  for (std::uint32_t root = 0; root < links.size(); ++root) {
    std::priority_queue<Link> open;
    open.push({.to = root});
    while (!open.empty()) {
      const Link reached = open.top();
      open.pop();
      if (known[reached.to]) {
        continue;
      }
      known[reached.to] = true;
      offsets_ns[reached.to] = reached.offset_ns;
      for (const Link& link : links[reached.to]) {
        open.push({link.worth, link.to, reached.offset_ns + link.offset_ns});
      }
    }
  }
  return offsets_ns;
}

/// The kernels that have one ordinal, with their ends on the common clock.
struct Candidate {
  std::vector<Seat> seats;
  std::vector<Nanos> ends_ns;
  Nanos shortest_ns = kNever;
  std::uint32_t last = 0;
};

std::optional<Candidate> gather(const Roster& roster, const SharedChannel& channel,
                                std::int64_t ordinal, const std::vector<Nanos>& offsets_ns) {
  Candidate candidate;
  for (const Strand& strand : channel.strands) {
    const CollectiveRecord* const record = record_at(roster, strand, ordinal);
    if (record == nullptr) {
      return std::nullopt;
    }
    if (record->end_ns - record->start_ns < candidate.shortest_ns) {
      candidate.shortest_ns = record->end_ns - record->start_ns;
      candidate.last = static_cast<std::uint32_t>(candidate.seats.size());
    }
    const CollectiveRecord* const base = roster.members[strand.member].collectives->records.data();
    candidate.seats.push_back({strand.member, static_cast<std::uint32_t>(record - base)});
    candidate.ends_ns.push_back(record->end_ns + offsets_ns[strand.member]);
  }
  return candidate;
}

/// With `before`, by the clocks as that collective left them: over hours they drift apart.
bool ends_together(const Candidate& candidate, const Candidate* before) {
  Nanos earliest_ns = kNever;
  Nanos latest_ns = kDawn;
  for (std::size_t i = 0; i < candidate.ends_ns.size(); ++i) {
    const Nanos end_ns = candidate.ends_ns[i] - (before != nullptr ? before->ends_ns[i] : 0);
    earliest_ns = std::min(earliest_ns, end_ns);
    latest_ns = std::max(latest_ns, end_ns);
  }
  return latest_ns - earliest_ns <= std::max(kTogether, candidate.shortest_ns / 4);
}

void match_channel(const Roster& roster, const SharedChannel& channel, Matching& matching) {
  const std::size_t first_match = matching.matches.size();
  const std::size_t first_seat = matching.seats.size();
  const Strand& first = channel.strands[0];
  std::optional<Candidate> before;
  std::size_t candidates = 0;
  for (const std::uint32_t index : first.records) {
    std::optional<Candidate> candidate = gather(
        roster, channel, record_of(roster, {first.member, index}).ordinal, matching.offsets_ns);
    if (!candidate) {
      continue;
    }
    ++candidates;
    if (ends_together(*candidate, nullptr) ||
        (before && !may_end_apart(channel.note.exchange) && ends_together(*candidate, &*before))) {
      matching.matches.push_back(
          {candidate->ends_ns[candidate->last], candidate->shortest_ns, matching.seats.size(),
           static_cast<std::uint32_t>(candidate->seats.size()), candidate->last});
      matching.seats.insert(matching.seats.end(), candidate->seats.begin(), candidate->seats.end());
    }
    before = std::move(candidate);
  }
  // The offset makes one collective of any set agree, and chance a few more.
  const std::size_t matched = matching.matches.size() - first_match;
  if (!may_end_apart(channel.note.exchange) && matched * 2 <= candidates) {
    matching.matches.resize(first_match);
    matching.seats.resize(first_seat);
  }
}

}  // namespace

Matching match_collectives(const Roster& roster) {
  Matching matching{.channels = share_channels(roster)};
  matching.offsets_ns = find_offsets(roster, matching.channels);
  for (const SharedChannel& channel : matching.channels) {
    if (channel.is_whole) {
      match_channel(roster, channel, matching);
    }
  }
  std::ranges::stable_sort(matching.matches, {}, &Match::end_ns);

  for (const Member& member : roster.members) {
    matching.exchanges_ns.emplace_back(
        member.collectives != nullptr ? member.collectives->records.size() : 0,
        Matching::kUnmatched);
  }
  for (const Match& match : matching.matches) {
    for (const Seat& seat : matching.seats_of(match)) {
      matching.exchanges_ns[seat.member][seat.record] = match.exchange_ns;
    }
  }
  return matching;
}

}  // namespace whyidle
