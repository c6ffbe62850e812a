#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <thread>

#include "base/error.h"

namespace weft::host {

// Runs work in order on a thread of its own.
class Stream {
 public:
  using Work = std::function<void()>;  // Throws its error.

  Stream();
  Stream(const Stream&) = delete;
  ~Stream();  // Waits for the queued work, unless that work is what destroys the stream.

  void enqueue(Work work);

  // The callback gets the first error since the previous callback.
  void enqueue_callback(std::function<void(ncclResult_t)> callback);

  // Returns false if the work queued so far outlasts the limit. Otherwise throws its first unreported error.
  bool synchronize(std::optional<std::chrono::milliseconds> limit);

  // Runs the work once, after all that the streams hold and before anything that they get later. A null
  // stream among them stands for the caller, who then waits for the work and gets its error too.
  // Until the work has begun, that wait keeps calling `give_up`, which can end it by throwing.
  static void enqueue_on_all(std::span<Stream* const> streams, Work work, const Work& give_up);

 private:
  struct State;
  std::shared_ptr<State> state_;
  std::thread thread_;
};

}  // namespace weft::host
