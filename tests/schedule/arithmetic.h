// What a step computes, by the rules that the engine derives from the marks:
// - An operand is multiplied by its rank's scalar if it arrives in a raw message, or is read from the input
//   by a step whose result is not raw.
// - An average is divided in the step that folds and has a final result.
// - A step with one message and no source is a plain copy to its target.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "schedule/contract.h"
#include "schedule/folds.h"

namespace weft::schedule::proof {

struct Operand {
  const Run* run;
  bool scaled;      // Whether this step multiplies it.
  size_t done = 0;  // Elements of `run` that are folded already.

  Content content() const { return scaled ? Content::partial : run->content; }
};

class Arithmetic {
 public:
  Arithmetic(const Shape& shape, const Contract& contract)
      : shape_(shape), contract_(contract), folds_(shape.ranks) {}

  void compute(const Step& step, std::span<Operand> operands, Value& result) {
    if (step.result == Content::raw && (operands.size() > 1 || step.source.buffer != Buffer::input)) {
      reject("is marked raw, but is not the rank's own input");
    }
    if (!reduces(shape_.collective) && (operands.size() > 1 || step.result == Content::partial)) {
      reject("folds or is marked partial, but {} does not reduce", name(shape_.collective));
    }
    if (operands.size() == 1 && !step.source) {
      if (!step.target) reject("receives one message, and has neither source nor target");
      if (operands[0].scaled) reject("copies a raw message, which leaves it unscaled");
    }
    result.clear();
    for (size_t left = step.count; left > 0; left -= result.back().count) {
      result.push_back(operands.size() == 1 ? copy(step, operands[0]) : fold(step, operands));
    }
  }

 private:
  static const char* word(Content content) {
    return std::array{"raw", "partial", "final"}[static_cast<size_t>(content)];
  }

  Run copy(const Step& step, Operand& operand) const {
    Run run = *operand.run;
    run.content = operand.content();
    ++operand.run;
    // A lone rank has nothing to fold and divides by one.
    if (shape_.ranks == 1 && run.content == Content::partial) run.content = step.result;
    if (reduces(shape_.collective) && run.content != step.result) {
      reject("is marked {}, but is {}", word(step.result), word(run.content));
    }
    return run;
  }

  // Folds as many elements as lie within one run of every operand.
  Run fold(const Step& step, std::span<Operand> operands) {
    Run folded{.count = step.count, .content = step.result};
    terms_.clear();
    for (const Operand& operand : operands) {
      if (operand.content() == Content::raw) reject("folds an operand that was never scaled");
      if (operand.content() == Content::final) reject("folds an operand that is already final");
      const Run run = operand.run->part(operand.done, folded.count);
      const size_t element = contract_.element(run);
      if (!terms_.empty() && element != folded.origin) {
        reject("folds input[{}] with input[{}]", folded.origin, element);
      }
      folded.origin = element;
      folded.count = std::min(run.count, contract_.elements_left(run));
      terms_.push_back(run.expression == kUnfolded ? contract_.owner(run) : run.expression);
    }
    for (Operand& operand : operands) {
      operand.done += folded.count;
      if (operand.done == operand.run->count) operand = {operand.run + 1, operand.scaled};
    }
    const bool at_once = step.result == Content::final && std::is_sorted(terms_.begin(), terms_.end()) &&
                         terms_.back() < shape_.ranks;
    folded.expression = folds_.intern(terms_);
    if (step.result == Content::final) folds_.require_every_rank_once(folded.expression);
    if (folds_at_once(shape_) && !at_once) reject("does not fold all ranks at once in ascending order");
    return folded;
  }

  const Shape& shape_;
  const Contract& contract_;
  Folds folds_;
  Folds::Operands terms_;
};

}  // namespace weft::schedule::proof
