#include "door.h"

namespace weft::ucx {

Door::Door(Worker& worker, const SocketAddress& local) : worker_(worker) {
  const ucp_listener_params_t params{
      .field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
      .sockaddr = {local.get(), local.size()},
      .conn_handler = {
          [](ucp_conn_request_h request, void* self) { static_cast<Door*>(self)->answer(request); }, this}};
  ucp_listener_attr_t attributes{.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};
  ucs_status_t status = ucp().listener_create(worker_.get(), &params, &listener_);
  if (status == UCS_OK) {
    status = ucp().listener_query(listener_, &attributes);
    if (status != UCS_OK) ucp().listener_destroy(listener_);
  }
  if (status != UCS_OK)
    throw Error(ncclSystemError, "cannot listen on " + local.text() + ": " + explain(status));
  address_ = SocketAddress(reinterpret_cast<const sockaddr&>(attributes.sockaddr));
}

// On whichever thread progresses the worker.
void Door::answer(ucp_conn_request_h request) noexcept {
  constexpr size_t kMostStrangers = 64;
  if (!is_open_ || callers_.size() >= expected_.size() + kMostStrangers) {
    ucp().listener_reject(listener_, request);
    return;
  }
  sdk::guard([&] {
    std::list<Caller> room(1);  // First, since an endpoint cannot be destroyed in here.
    Endpoint& endpoint = *(room.front().endpoint = std::make_unique<Endpoint>(worker_, request));
    callers_.splice(callers_.end(), room);
    endpoint.receive_token();
    if (endpoint.has_failed())
      sdk::warn("cannot answer " + endpoint.peer() + ": " + endpoint.failure() + worker_.memory_advice());
  });
}

void Door::sort_callers() {
  for (auto caller = callers_.begin(); caller != callers_.end();) {
    const std::optional<Token> token = caller->endpoint->token();
    if (!token && !caller->endpoint->has_failed() && Clock::now() < caller->deadline) {
      ++caller;
      continue;
    }
    // Out of the list first: destroying an endpoint progresses the worker, which may add to it.
    std::unique_ptr<Endpoint> endpoint = std::move(caller->endpoint);
    caller = callers_.erase(caller);
    if (!token) continue;
    endpoint->own(data_tag(*token));
    if (const auto place = expected_.find(*token); place != expected_.end() && !place->second)
      place->second = std::move(endpoint);
  }
}

std::unique_ptr<Endpoint> Door::admit(const Token& token) {
  sort_callers();
  return std::move(expected_[token]);
}

void Door::forget(const Token& token) { const auto entry = expected_.extract(token); }

void Door::turn_all_away() {
  is_open_ = false;
  worker_.catch_up();
  std::exchange(callers_, {});
}

}  // namespace weft::ucx
