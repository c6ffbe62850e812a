#include "gpu/strands.h"

#include <algorithm>

namespace weft::gpu {

void Strands::add(const Work& work) {
  const schedule::Shape& shape = work.shape;
  const bool is_transfer = schedule::is_point_to_point(shape.collective);
  strands_[is_transfer ? Key{work.rank, shape.collective, shape.root} : Key{work.rank, {}, 0}].push_back(
      work);
}

Launch Strands::lay_out(int blocks, PinnedPool& pool, std::vector<Owned>& held) const {
  Launch launch;
  std::vector<Work> works(strands_.size());
  for (const auto& [key, strand] : strands_) {
    uint32_t last = launch.strands++;
    works[last] = strand.front();
    for (const Work& work : std::span(strand).subspan(1)) {
      works[last].next = works.size();
      last = works.size();
      works.push_back(work);
    }
  }
  for (const Work& work : works) launch.channels = std::max<uint32_t>(launch.channels, work.shape.channels);
  launch.teams = std::clamp<uint32_t>(blocks / launch.channels,
                                      schedule::pieces(launch.strands, kMostStrandsOfTeam), launch.strands);
  std::copy_n(works.begin(), std::min<size_t>(works.size(), kInlineWorks), launch.works);
  if (works.size() > kInlineWorks) launch.more = pool.copy(std::span(works).subspan(kInlineWorks), held);
  return launch;
}

}  // namespace weft::gpu
