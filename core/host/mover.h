#pragma once

#include <string>
#include <vector>

#include "host/kernels/fold.h"
#include "link/links.h"
#include "schedule/step.h"

namespace weft::host {

// What all the steps of one call share.
struct Task {
  link::CallId id;
  const std::byte* input = nullptr;
  std::byte* output = nullptr;
  size_t element_bytes = 1;
  const schedule::UnevenBlock* uneven = nullptr;
  Store output_store = Store::cached;
  bool may_lend = true;

  FoldKernel fold = nullptr;  // Null if the call reduces nothing.
  bool scaled = false;
  Scalar raw_scale{};  // The factor for this rank's input.
  Scalar unit_scale{};
  uint32_t divisor = 1;
};

// A step that only sends, and that could go out in the slot of the message which another step reads.
struct Refill {
  const Task& task;
  const schedule::Step& step;
};

// Carries out the steps of one lane: takes their messages, folds, writes and sends. It never waits.
class Mover {
 public:
  struct Options {
    int rank = 0;
    int ranks = 1;
    std::string communicator;
    size_t scratch_bytes = 0;
    bool lends_regions = false;   // Peers read registered memory in place.
    bool lends_anything = false;  // And copy other memory through the kernel.
  };

  enum class Outcome { blocked, done, done_with_refill };

  Mover(link::Links& links, link::Lane lane, const Options& options);

  // Does all of the step or none of it.
  Outcome run(const Task& task, const schedule::Step& step, const Refill* refill);

  // The peer that the last blocked step was waiting for.
  int obstacle() const { return obstacle_; }

  // Collective lane only: peers whose links still need this rank for what it has sent.
  const std::vector<int>& unsettled() const { return unsettled_; }
  bool settle();

 private:
  struct Inbound {
    link::Link* link;
    int peer;
  };
  struct Outbound {
    link::Link* link;
    int peer;
    std::byte* room;  // Null for a loan.
    link::Loan loan;
  };

  bool gather(const Task& task, const schedule::Step& step);
  bool reserve(const Task& task, const schedule::Step& step, std::span<const std::byte> local);
  std::optional<link::Loan> loan_for(const Task& task, const schedule::Step& step, const link::Link& link,
                                     int peer, std::span<const std::byte> local);
  std::byte* reserve_refill(const Refill& refill);
  void fold(const Task& task, const schedule::Step& step, std::byte* target, Store store,
            std::byte* refill_room, std::span<const std::byte> refill_data);
  void forward(std::span<const std::byte> data, std::byte* target, Store store, std::byte* refill_room,
               std::span<const std::byte> refill_data);
  void send(const Task& task, const schedule::Step& step, const Outbound& out,
            std::span<const std::byte> local);
  std::byte* address(const Task& task, schedule::Place place);
  template <typename Visit>
  void for_each(schedule::Peers peers, Visit visit) const;

  link::Links& links_;
  link::Lane lane_;
  const Options& options_;
  int obstacle_ = 0;
  Mapping scratch_;

  // The step in hand. These keep their capacity, so that a step allocates nothing.
  std::vector<const std::byte*> operands_;
  std::vector<Scalar> scales_;
  std::vector<Inbound> inbound_;
  std::vector<Outbound> outbound_;

  std::vector<int> unsettled_;
  std::vector<bool> is_unsettled_;
};

}  // namespace weft::host
