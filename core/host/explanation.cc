#include "host/explanation.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "host/tuner_tables.h"

namespace weft::host {
namespace {

using schedule::Decider;
using schedule::Parameter;

class Explainer {
 public:
  Explainer(Chooser& chooser, const schedule::Demand& demand)
      : fabric_(chooser.fabric()),
        demand_(demand),
        shape_(chooser.choose(demand)),
        tuner_(chooser.tuner()),
        asked_(chooser.asks_tuner(demand) ? &chooser.consultation(demand) : nullptr) {}

  Explanation explain() const {
    std::string text = fmt::format("{} of {} bytes among {} ranks\n", name(demand_.collective),
                                   whole_bytes(demand_, fabric_.ranks), fabric_.ranks);
    text += decision(Parameter::algorithm, name(shape_.algorithm));
    text += decision(Parameter::protocol, name(shape_.protocol));
    text += decision(Parameter::channels, std::to_string(shape_.channels));
    text += decision(Parameter::chunk_bytes, std::to_string(shape_.slice * demand_.element_bytes));
    if (const schedule::Hierarchy* hierarchy = shape_.hierarchy) {
      text += fmt::format("across: {} among {} {}, on {} rails\n", name(shape_.across), hierarchy->machines,
                          fabric_.networked ? "machines" : "sockets", hierarchy->rails);
    }
    for (const schedule::Algorithm algorithm : schedule::kAlgorithms) text += estimates(algorithm);
    return {shape_, schedule::estimate_microseconds(fabric_, demand_, shape_), decider(Parameter::algorithm),
            text};
  }

 private:
  // The tuner's cost, if it has changed ours.
  std::optional<float> tuners_cost(schedule::Algorithm algorithm, schedule::Protocol protocol) const {
    const auto cell = [&](const plugin::CostTable& costs) {
      return costs[schedule::nccl_row(algorithm)][static_cast<size_t>(protocol)];
    };
    if (asked_ == nullptr || cell(asked_->answer) == cell(asked_->offered)) return std::nullopt;
    return cell(asked_->answer);
  }

  bool is_tuners(Parameter parameter) const {
    if (asked_ == nullptr) return false;
    if (parameter == Parameter::chunk_bytes) return asked_->resized;
    const auto wish = fabric_.steering.wish(demand_.collective, parameter);
    if (parameter == Parameter::channels) return !wish && asked_->channels > 0;

    const auto can_run = [&](schedule::Algorithm algorithm, schedule::Protocol protocol) {
      return schedule::shape_for(fabric_, demand_, algorithm, protocol).has_value();
    };
    int options = 0;
    if (parameter == Parameter::algorithm) {
      for (const auto algorithm : schedule::kAlgorithms)
        options += can_run(algorithm, shape_.protocol) ? 1 : 0;
    } else {
      for (const auto protocol : schedule::kProtocols) options += can_run(shape_.algorithm, protocol) ? 1 : 0;
    }
    if (options == 1) return false;
    if (tuners_cost(shape_.algorithm, shape_.protocol) >= 0) return true;
    schedule::Fabric untuned = fabric_;
    untuned.corrections.reset();
    const schedule::Shape own = schedule::choose(untuned, demand_);
    return parameter == Parameter::algorithm ? own.algorithm != shape_.algorithm
                                             : own.protocol != shape_.protocol;
  }

  Decider decider(Parameter parameter) const {
    if (fabric_.ranks == 1) return Decider::model;
    return is_tuners(parameter) ? Decider::tuner : fabric_.steering.wish(demand_.collective, parameter).by;
  }

  std::string decision(Parameter parameter, const std::string& value) const {
    const Decider by = decider(parameter);
    const std::string who = by == Decider::model   ? "the cost model"
                            : by == Decider::tuner ? "tuner " + tuner_->name()
                                                   : schedule::Steering::source(by, parameter);
    return fmt::format("{}: {}, by {}\n", schedule::kParameterNames[static_cast<size_t>(parameter)], value,
                       who);
  }

  std::string estimates(schedule::Algorithm algorithm) const {
    std::vector<std::string> cells;
    for (const schedule::Protocol protocol : schedule::kProtocols) {
      const auto shape = schedule::shape_for(fabric_, demand_, algorithm, protocol);
      if (!shape) continue;
      cells.push_back(fmt::format("{} {:.2f} us", name(protocol),
                                  schedule::estimate_microseconds(fabric_, demand_, *shape)));
      if (const auto cost = tuners_cost(algorithm, protocol))
        cells.back() += fmt::format(" (tuner: {:g})", *cost);
    }
    if (cells.empty()) {
      cells.push_back(schedule::why_not(fabric_, demand_, algorithm, shape_.protocol));
    } else if (const char* reservation = schedule::reservation_about(fabric_, algorithm)) {
      cells.push_back(fmt::format("but a last resort, as {}", reservation));
    }
    return fmt::format("{}: {}\n", name(algorithm), fmt::join(cells, ", "));
  }

  const schedule::Fabric& fabric_;
  schedule::Demand demand_;
  schedule::Shape shape_;
  const plugin::Tuner* tuner_;
  const Chooser::Consultation* asked_;
};

}  // namespace

Explanation explain(Chooser& chooser, const schedule::Demand& demand) {
  return Explainer(chooser, demand).explain();
}

}  // namespace weft::host
