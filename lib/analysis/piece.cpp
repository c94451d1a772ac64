#include "analysis/piece.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "analysis/median.hpp"

namespace whyidle {
namespace {

constexpr std::size_t kMostSites = 8192;

void drop_smaller_half(std::vector<Site>& sites) {
  std::vector<Nanos> gaps_ns(sites.size());
  std::ranges::transform(sites, gaps_ns.begin(), &Site::gap_ns);
  const Nanos middle_ns = median(std::move(gaps_ns));
  std::erase_if(sites, [&](const Site& site) { return site.gap_ns <= middle_ns; });
}

}  // namespace

void add_site(std::vector<Site>& sites, const Site& site) {
  if (site.location == 0) {
    return;
  }
  const auto key = [](const Site& entry) {
    return std::tuple(entry.reason, entry.location, entry.scope);
  };
  const auto place = std::ranges::lower_bound(sites, key(site), {}, key);
  if (place == sites.end() || key(*place) != key(site)) {
    sites.insert(place, site);
    if (sites.size() > kMostSites) {
      drop_smaller_half(sites);
    }
  } else {
    place->gap_ns += site.gap_ns;
    place->count += site.count;
  }
}

void add_sites(std::vector<Site>& sites, const std::vector<Site>& more) {
  for (const Site& site : more) {
    add_site(sites, site);
  }
}

void Share::book(const Stretch& stretch) {
  const Nanos duration_ns = stretch.duration_ns();
  time.wall_ns += duration_ns;
  if (!stretch.reason) {
    time.compute_ns += duration_ns;
    return;
  }
  time.reasons_ns[static_cast<std::size_t>(*stretch.reason)] += duration_ns;
  if (stretch.maybe_loader) {
    // An operator at its very end does not name the whole silence.
    const NameId location = duration_ns > silence.gap_ns ? stretch.location : silence.location;
    silence = {Reason::host_code, location, silence.gap_ns + duration_ns, 1};
  } else if (stretch.location != 0) {
    add_site(sites, {*stretch.reason, stretch.location, duration_ns, 1, stretch.scope});
  }
}

void Piece::absorb(const Piece& next) {
  operations += next.operations;
  kernels += next.kernels;
  signature += next.signature;
  for (const Share& later : next.shares.unpacked()) {
    Share& share = share_of(later.device);
    share.end_ns = later.end_ns;
    share.time += later.time;
    share.tally += later.tally;
    share.complete &= later.complete;
    add_sites(share.sites, later.sites);
    if (share.has_input || share.silence.gap_ns > 0) {
      add_site(share.sites, later.silence);
    } else {
      share.silence = later.silence;
    }
    share.has_input |= later.has_input;
  }
}

}  // namespace whyidle
