#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "schedule/step.h"

namespace weft::schedule {

// What can be chosen about a call.
enum class Parameter : uint8_t { algorithm, protocol, channels, chunk_bytes };
inline constexpr std::array kParameterNames{"algorithm", "protocol", "channels", "chunkBytes"};

// Who has chosen it. Each has the last word over those before it.
enum class Decider : uint8_t { model, tuner, setting, api };

// A message's size can be chosen in multiples of the first.
inline constexpr size_t kChunkUnit = 1024;
inline constexpr size_t kLargestChunk = 64 << 20;

// These read a name in any letter case, and throw ncclInvalidArgument with the valid ones.
Parameter parameter_named(std::string_view word);
Collective collective_named(std::string_view word);

// The pairs of an algorithm and a protocol that one call may use.
struct Selection {
  // In the grammar of NCCL's algSelection, such as "RING,TREE+^TREE_LL". Throws if it cannot be read.
  static Selection read(std::string_view text);

  static constexpr uint32_t cell(size_t algorithm, size_t protocol) {
    return 1U << (algorithm * kProtocols.size() + protocol);
  }
  bool allows(Algorithm algorithm, Protocol protocol) const {
    return (cells & cell(static_cast<size_t>(algorithm), static_cast<size_t>(protocol))) != 0;
  }
  bool operator==(const Selection&) const = default;

  uint32_t cells = ~0U;
};

// What a user has asked of schedules: by NCCL_ALGO and NCCL_PROTO, and over those through the API.
class Steering {
 public:
  struct Wish {
    uint32_t value = 0;           // For algorithms and protocols, a bit for each that is allowed.
    Decider by = Decider::model;  // Which means that there is no wish.

    explicit operator bool() const { return by != Decider::model; }
    bool allows(auto choice) const { return !*this || (value >> static_cast<unsigned>(choice) & 1) != 0; }
  };

  // Replaces all that a setting or the API has said about the parameter. The text is in NCCL's grammar, such
  // as "Tree,Ring;AllGather:^PAT". If it cannot be read, this throws and changes nothing.
  void set(Decider by, Parameter parameter, std::string_view text, int most_channels = kMostChannels);

  Wish wish(Collective collective, Parameter parameter) const {
    if (!is_steerable(collective)) return {};
    const auto in = [&](const Layer& layer) {
      return layer[static_cast<size_t>(parameter)][static_cast<size_t>(collective)];
    };
    return in(api_) ? in(api_) : in(settings_);
  }

  // Such as "NCCL_ALGO", for messages.
  static const char* source(Decider by, Parameter parameter);

 private:
  using Layer = std::array<std::array<Wish, kSteerableCollectives>, kParameterNames.size()>;

  Layer settings_;
  Layer api_;
};

}  // namespace weft::schedule
