#include "host/engine.h"

namespace weft::host {

// Other ranks may have let the call go ahead. So it takes its place in the order, where the call check shows
// them what happened. Behind running calls it cannot, and the communicator fails instead.
void Engine::forgo(const Call& call, const Error& error) {
  const uint64_t sequence = collectives_.issued;
  if (collectives_.completed != sequence) return links_.fail_all(error);
  if (sequence != forgone_until_) forgone_from_ = sequence;
  forgone_until_ = sequence + 1;
  // A long run of them must not push its first out of the history, since a peer may be waiting there.
  if (sequence - forgone_from_ < kMostForgone) history_.record(sequence, identify_forgone(call));
  collectives_.issued = sequence + 1;
  collectives_.completed = sequence + 1;
}

}  // namespace weft::host
