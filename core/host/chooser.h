#pragma once

#include <memory>
#include <set>
#include <vector>

#include "base/error.h"
#include "plugin/tuner.h"
#include "schedule/cost_model.h"

namespace weft::host {

// Chooses each call's shape: by the cost model, then the tuner's say, within what the user has asked for.
// One thread at a time uses it, as one issues the collectives.
class Chooser {
 public:
  // A tuner has failed, or it or the steering has left nothing to run. On another rank the call may go ahead.
  struct Refusal : Error {
    explicit Refusal(const Error& cause) : Error(cause) {}
  };

  // What came of a demand the last time, and what a tuner had to do with it.
  struct Consultation {
    schedule::Demand demand;  // With a count of 0 if there has been none.
    plugin::CostTable offered;
    plugin::CostTable answer;
    int channels = 0;
    std::optional<schedule::Shape> shape;  // From those two.
    bool resized = false;
  };

  explicit Chooser(const schedule::Fabric& fabric)
      : fabric_(fabric), recent_(fabric.ranks > 1 ? 1 << kSlotBits : 0) {}

  const schedule::Fabric& fabric() const { return fabric_; }
  const plugin::Tuner* tuner() const { return tuner_.get(); }

  // Starts the tuner, and takes its constants into the cost model.
  void start_tuner(const plugin::Table& table, const plugin::TunerJob& job);

  // As weftCommSetSchedule does.
  void steer(schedule::Parameter parameter, std::string_view text);

  // If so, the same demand may get another shape each time.
  bool asks_tuner(const schedule::Demand& demand) const {
    return tuner_ && fabric_.ranks > 1 && demand.count > 0 && schedule::is_steerable(demand.collective);
  }

  // Throws a Refusal if there is none.
  schedule::Shape choose(const schedule::Demand& demand);

  // The one that `choose` has just held.
  const Consultation& consultation(const schedule::Demand& demand) const { return recent_[slot(demand)]; }

 private:
  static constexpr int kSlotBits = 7;
  static size_t slot(const schedule::Demand& demand);

  schedule::Shape consult(Consultation& known);
  schedule::Shape judge(const Consultation& known);
  schedule::Shape resize(const schedule::Demand& demand, const schedule::Shape& shape, size_t chunk_bytes);
  schedule::Shape with_wishes(const schedule::Demand& demand, schedule::Shape shape) const;

  // Warns once for each format, so that a tuner's habit does not fill the log.
  template <typename... Args>
  void overrule(fmt::format_string<Args...> format, Args&&... args);

  schedule::Fabric fabric_;
  std::unique_ptr<plugin::Tuner> tuner_;
  std::vector<Consultation> recent_;  // Programs repeat their calls, and tuners their answers.
  std::set<const char*> warned_;
};

}  // namespace weft::host
