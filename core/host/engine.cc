#include "host/engine.h"

namespace weft::host {

// Other ranks' tuners may have let the call go ahead. So it takes its place in the order, where the call
// check shows them what happened. Where it could not, behind running calls or further on than the history
// reaches, the communicator fails instead.
void Engine::forgo(const Call& call, const Error& error) {
  const uint64_t sequence = collectives_.issued;
  if (sequence != forgone_until_) forgone_from_ = sequence;
  forgone_until_ = sequence + 1;
  if (collectives_.completed != sequence || forgone_until_ - forgone_from_ > kMostForgone)
    return links_.fail_all(error);
  history_.record(sequence, identify_forgone(call));
  collectives_.issued = sequence + 1;
  collectives_.completed = sequence + 1;
}

}  // namespace weft::host
