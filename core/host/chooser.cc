#include "host/chooser.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/log.h"
#include "host/tuner_tables.h"

namespace weft::host {

using schedule::Demand;
using schedule::Parameter;
using schedule::Shape;

template <typename... Args>
void Chooser::overrule(fmt::format_string<Args...> format, Args&&... args) {
  if (!warned_.insert(fmt::string_view(format).data()).second) return;
  log::warn("tuner {} is overruled: {}", tuner_->name(), fmt::format(format, std::forward<Args>(args)...));
}

void Chooser::start_tuner(const plugin::Table& table, const plugin::TunerJob& job) {
  plugin::TunerConstants constants = own_constants(fabric_);
  tuner_ = plugin::open_tuner(table, job, constants);
  fabric_.corrections = corrections(fabric_, constants, [&](const char* constant, double value) {
    overrule("it set {} to {}, and Weft's own value stands", constant, value);
  });
}

void Chooser::steer(Parameter parameter, std::string_view text) {
  fabric_.steering.set(schedule::Decider::api, parameter, text,
                       fabric_.is_gpu() ? schedule::kMostBlocks : schedule::kMostChannels);
  for (Consultation& known : recent_) known.demand.count = 0;
}

size_t Chooser::slot(const Demand& demand) {
  constexpr uint64_t kOddMixer = 0x9e37'79b9'7f4a'7c15;
  return ((demand.count * 16 + demand.element_bytes) * 8 + static_cast<size_t>(demand.collective)) *
             kOddMixer >>
         (64 - kSlotBits);
}

Shape Chooser::choose(const Demand& demand) try {
  if (recent_.empty()) return with_wishes(demand, schedule::choose(fabric_, demand));
  Consultation& known = recent_[slot(demand)];
  const bool asks = asks_tuner(demand);
  if (known.demand != demand) [[unlikely]] {
    known = asks ? Consultation{demand, own_costs(fabric_, demand)}
                 : Consultation{.demand = demand,
                                .shape = with_wishes(demand, schedule::choose(fabric_, demand))};
  }
  return asks ? consult(known) : *known.shape;
} catch (const Error& error) {
  throw Refusal(error);
}

Shape Chooser::consult(Consultation& known) {
  const Demand& demand = known.demand;
  const auto function = static_cast<ncclFunc_t>(demand.collective);
  const size_t bytes = whole_bytes(demand, fabric_.ranks);
  plugin::CostTable answer = known.offered;
  const int channels = tuner_->adjust(function, bytes, answer, demand.in_windows);
  // Bit by bit, which is quick and lets a NaN equal itself.
  // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison)
  if (std::memcmp(&answer, &known.answer, sizeof answer) != 0 || channels != known.channels || !known.shape)
      [[unlikely]] {
    known = {demand, known.offered, answer, channels};
    known.shape = with_wishes(demand, judge(known));
  }
  const Shape& shape = *known.shape;
  const size_t chunk = shape.slice * demand.element_bytes;
  const size_t wanted = tuner_->resize(function, bytes, schedule::nccl_row(shape.algorithm),
                                       static_cast<int>(shape.protocol), shape.channels, chunk);
  known.resized = wanted != chunk && !fabric_.steering.wish(demand.collective, Parameter::chunk_bytes);
  return known.resized ? resize(demand, shape, wanted) : shape;
}

// The lowest cell wins, and the first wins a tie, as in NCCL.
Shape Chooser::judge(const Consultation& known) {
  const schedule::Collective collective = known.demand.collective;
  std::optional<Shape> best;
  float lowest = 0;
  for (int row = 0; row < NCCL_NUM_ALGORITHMS; ++row) {
    for (const schedule::Protocol protocol : schedule::kProtocols) {
      const float offered = known.offered[row][static_cast<size_t>(protocol)];
      float cost = known.answer[row][static_cast<size_t>(protocol)];
      if (offered < 0 && cost >= 0) {
        overrule("it revived {}/{} for {}, which is unavailable: {}", kRowNames[row], name(protocol),
                 name(collective), why_unavailable(fabric_, known.demand, row, protocol));
      } else if (std::isnan(cost)) {
        overrule("its cost of {}/{} for {} is NaN, and Weft's own stands", kRowNames[row], name(protocol),
                 name(collective));
        cost = offered;
      }
      if (offered < 0 || cost < 0 || (best && cost >= lowest)) continue;
      best = schedule::shape_for(fabric_, known.demand, *algorithm_in(row), protocol);
      lowest = cost;
    }
  }
  if (!best) {
    if (known.demand.selection == schedule::Selection() &&
        fabric_.steering.wish(collective, Parameter::algorithm).by != schedule::Decider::api &&
        fabric_.steering.wish(collective, Parameter::protocol).by != schedule::Decider::api) {
      fail(ncclInvalidUsage, "tuner {} leaves no algorithm to run {}", tuner_->name(), name(collective));
    }
    overrule("it rules out all that weftCommSetSchedule or algSelection allows for {}", name(collective));
    best = schedule::choose(fabric_, known.demand);
  }
  if (known.channels == 0) return *best;
  const int most = schedule::most_channels(fabric_);
  best->channels = std::clamp(known.channels, 1, most);
  if (known.channels != best->channels)
    overrule("it asks for {} channels, and gets {}; there can be 1 to {}", known.channels, best->channels,
             most);
  return *best;
}

Shape Chooser::resize(const Demand& demand, const Shape& shape, size_t chunk_bytes) {
  const Shape resized = chunk_bytes == 0 ? shape : schedule::with_chunk(fabric_, demand, shape, chunk_bytes);
  const size_t granted = resized.slice * demand.element_bytes;
  if (granted / schedule::kChunkUnit != chunk_bytes / schedule::kChunkUnit) {
    overrule("it asks for chunks of {} bytes, and gets {}; protocol {} takes {} to {}", chunk_bytes, granted,
             name(shape.protocol), schedule::kChunkUnit, schedule::largest_chunk(fabric_, shape.protocol));
  }
  return resized;
}

Shape Chooser::with_wishes(const Demand& demand, Shape shape) const {
  if (const auto channels = fabric_.steering.wish(demand.collective, Parameter::channels))
    shape.channels = std::min<int>(channels.value, schedule::most_channels(fabric_));
  const auto chunk = fabric_.steering.wish(demand.collective, Parameter::chunk_bytes);
  return chunk ? schedule::with_chunk(fabric_, demand, shape, chunk.value) : shape;
}

}  // namespace weft::host
