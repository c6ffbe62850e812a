#pragma once

#include <deque>
#include <unordered_map>

#include "comm/report.h"
#include "comm/status_socket.h"

namespace weft::comm {

struct Question {
  enum class Concern : uint32_t {
    everything,  // For `weft status`. It passes from one communicator to the next.
    late_collective,
    overdue_collective,
    transfers,  // With the asking rank. It goes only to the peers concerned.
  };

  uint64_t id = 0;
  Concern concern = Concern::everything;
  int32_t rank = 0;  // That asks, and its communicator and call.
  uint64_t communicator = 0;
  uint64_t sequence = 0;
};

// Gathers the reports of other processes. A question floods the control connections, so it gets round stopped
// ranks and needs no new connection, and each answer goes back the way that it came. Nobody waits for
// anybody, and no error here fails a communicator. Requires the control lock.
class Census final : bootstrap::LoopClient {
 public:
  class Member {
   public:
    virtual bootstrap::Mesh& mesh() = 0;
    virtual uint64_t communicator() const = 0;
    virtual bool admits(const Question& question) = 0;  // False stops it here.
    virtual RankReport report(const Question& question) = 0;

   protected:
    ~Member() = default;
  };

  // The process's one census, which lasts as long as somebody holds it.
  static std::shared_ptr<Census> of_this_process();
  static uint64_t process_id();

  Census();

  void add(Member& member) { members_.push_back(&member); }
  void remove(Member& member) { std::erase(members_, &member); }

  // The sink gets this process's report at once, and those of others for the next few seconds.
  void ask(const Question& question, const StatusSocket::Sink& sink) { spread({question, 0, sink}); }
  static bootstrap::Message as_message(const Question& question, uint32_t hops = 1);

  void on_message(bootstrap::Mesh& mesh, int peer, bootstrap::Message& message) noexcept;

 private:
  struct Trail {
    Question question;
    uint32_t hops;  // From the asker.
    StatusSocket::Sink sink;
    Clock::time_point began = Clock::now();
  };

  void tick(Clock::time_point now) noexcept override;
  void spread(const Trail& trail);

  Process process_;
  std::vector<Member*> members_;
  std::unordered_map<uint64_t, Trail> trails_;
  std::deque<Trail> waiting_;  // For the next tick.
  StatusSocket socket_;
};

}  // namespace weft::comm
