#pragma once

#include <map>
#include <string>
#include <vector>

#include "host/call_check.h"
#include "host/plan.h"
#include "host/slot_writer.h"
#include "link/links.h"

namespace weft::host {

// A step that only sends, and that could go out in the slot of the message which another step reads.
struct Refill {
  const Task& task;
  const schedule::Step& step;
};

// What a step is waiting for.
struct Obstacle {
  int peer = 0;
  link::Link* empty_link = nullptr;  // If that is a message, its link.
};

// Carries out the steps of one lane: takes their messages, folds, writes and sends. It never waits.
class Mover {
 public:
  struct Options {
    int rank = 0;
    int ranks = 1;
    std::string communicator;
    size_t scratch_bytes = 0;
    bool reads_in_place = false;  // Peers may read this rank's buffers.
    bool crowded = false;         // Ranks outnumber the cores here.
  };

  enum class Outcome { blocked, done, done_with_refill };

  Mover(link::Links& links, link::Lane lane, const Options& options, const CallCheck& check);

  // It is taken again when a step needs it.
  void release_scratch() {
    scratch_ = {};
    scratch_bytes_ = 0;
  }
  size_t scratch_bytes() const { return scratch_bytes_; }

  // Does all of the step, or none of it and says why.
  Outcome run(const Task& task, const schedule::Step& step, const Refill* refill, Obstacle& obstacle);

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
    std::byte* room;  // Null if the peer reads the result where it is, or where another entry has its room.
    std::optional<link::Loan> loan;
  };

  // A list that was given all the room it can need, so that adding to it checks nothing.
  template <typename T>
  class List {
   public:
    explicit List(size_t most) : items_(std::make_unique<T[]>(most)) {}
    T* begin() const { return items_.get(); }
    T* end() const { return begin() + size_; }
    size_t size() const { return size_; }
    T& operator[](size_t i) const { return items_[i]; }
    T& add() { return items_[size_++]; }
    void clear() { size_ = 0; }

   private:
    std::unique_ptr<T[]> items_;
    size_t size_ = 0;
  };

  // Where a step's result goes, besides its messages.
  struct Writes {
    std::byte* target;
    Store store;
    std::byte* refill_room;
    std::span<const std::byte> refill_data;
  };

  Outcome run_in_general(const Task& task, const schedule::Step& step, const Refill* refill,
                         Obstacle& obstacle);
  link::Incoming peek(link::Link* link, int peer, const Task& task, const schedule::Step& step) const;
  bool gather(const Task& task, const schedule::Step& step, Obstacle& obstacle);
  bool reserve(const Task& task, const schedule::Step& step, std::span<const std::byte> local,
               Obstacle& obstacle);
  bool reserve_on(Outbound& out, const Task& task, const schedule::Step& step,
                  std::span<const std::byte> local);
  std::optional<link::Loan> loan_for(const Task& task, const schedule::Step& step, const link::Link& link,
                                     int peer, std::span<const std::byte> local);
  void reserve_refill(const Refill& refill, Writes& writes);
  void fold(const Task& task, const schedule::Step& step, const Writes& writes);
  void fold_by_tiles(const Task& task, Fold fold, const Writes& writes);
  static bool is_one_way(const Outbound& out, size_t bytes);
  void prefetch_next_room(const Outbound& out, size_t bytes);
  void forward(std::span<const std::byte> data, const Writes& writes);
  void send(const Task& task, const schedule::Step& step, const Outbound& out,
            std::span<const std::byte> local);
  std::byte* address(const Task& task, schedule::Place place);
  std::byte* scratch();
  bool is_for_many(const schedule::Step& step, size_t bytes) const;

  link::Links& links_;
  link::Lane lane_;
  int rank_;
  int ranks_;
  const Options& options_;
  const CallCheck& check_;

  // The step in hand.
  bool uses_outbox_ = false;
  List<const std::byte*> operands_;
  List<Scalar> scales_;
  List<Inbound> inbound_;
  List<Outbound> outbound_;

  Mapping scratch_;
  std::atomic<size_t> scratch_bytes_ = 0;  // For any thread to read.
  std::map<int, SlotWriter> slot_writers_;
  std::vector<int> unsettled_;
  std::vector<bool> is_unsettled_;
};

}  // namespace weft::host
