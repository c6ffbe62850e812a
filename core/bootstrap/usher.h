#pragma once

#include <deque>
#include <map>

#include "bootstrap/mesh.h"
#include "bootstrap/tree.h"

namespace weft::bootstrap {

// The ranks of a parent that take no part in a division, in order. A split has none.
using Excluded = std::vector<int32_t>;

// Tells each rank of a division its child's members, and where they meet. The ushers of the ranks that take
// part form a tree. They pass the requests up and the seating down, whether or not their own rank has asked,
// and each watches those next to it. Divisions that exclude the same ranks are served in the order of each
// rank's calls.
class Usher {
 public:
  struct Wish {
    uint64_t ticket;  // The answer repeats it.
    int32_t color;
    int32_t key;
    int64_t patience_milliseconds;
  };

  class Client {
   public:
    virtual void on_placed(uint64_t ticket, const JobId& id, std::vector<int32_t> members) = 0;

    // Without a ticket it holds for every request that excludes those ranks.
    virtual void on_refused(const Excluded& excluded, std::optional<uint64_t> ticket, const Error& error) = 0;

   protected:
    ~Client() = default;
  };

  Usher(Mesh& mesh, int ranks, int rank, Client& client)
      : mesh_(mesh), ranks_(ranks), rank_(rank), client_(client) {}

  // The offer is a rendezvous in this process. A child takes that of its rank 0.
  void ask(const Excluded& excluded, const Wish& wish, const JobId& offer);
  void withdraw(const Excluded& excluded, uint64_t ticket);
  std::string describe_way(const Excluded& excluded);  // To the top.

  void on_message(int peer, Message& message);
  void on_gone(int peer, const Error& error);
  void tick(Clock::time_point now);

 private:
  struct Entry {
    Wish wish;
    ncclUniqueId offer;
    Clock::time_point deadline;
  };
  using Queues = std::map<int, std::deque<Entry>>;       // By rank. None is empty.
  using Tickets = std::vector<std::array<uint64_t, 2>>;  // Each follows its rank.

  struct Tree {
    Excluded excluded;
    Branch branch;
    bool is_in_use = false;  // A request may be waiting for this rank or one next to it.
    Queues queues{};         // Only at the top.
  };

  Tree& tree_without(const Excluded& excluded);
  void take_request(Tree& tree, int rank, const Wish& wish, const ncclUniqueId& offer);
  void take_withdrawal(Tree& tree, int rank, uint64_t ticket);
  void begin(Tree& tree);
  void seat(Tree& tree);
  void take_seating(Tree& tree, const std::vector<Wish>& wishes, const std::vector<ncclUniqueId>& offers);
  void refuse_some(Tree& tree, const Tickets& tickets, const Error& error);
  void refuse_all(Tree& tree, int source, const Error& error);
  Message refusal(const Tree& tree, const Tickets& tickets, const Error& error) const;
  void pass_down(int child, const Message& message);
  void or_refuse(Tree& tree, const std::function<void()>& action);

  Mesh& mesh_;
  int ranks_;
  int rank_;
  Client& client_;
  std::map<Excluded, Tree> trees_;
};

}  // namespace weft::bootstrap
