#include "queue_pairs.h"

#include <random>
#include <system_error>

namespace weft::verbs {
namespace {

constexpr uint32_t kPacketNumbers = 1 << 24;
constexpr const char* kCheckThePath =
    "check that the peer is alive and that the two ports reach each other, "
    "or choose others with NCCL_IB_HCA and NCCL_IB_GID_INDEX";

}  // namespace

QueuePairs::QueuePairs(const std::shared_ptr<Adapter>& adapter, const Device& device, const Shape& shape)
    : QueuePairs(adapter, adapter->address_of(device.port, device.settings.gid_index),
                 device.settings.timeout, device.settings.retries, shape) {}

QueuePairs::QueuePairs(std::shared_ptr<Adapter> adapter, const PortAddress& address, uint8_t timeout,
                       uint8_t retries, const Shape& shape)
    : adapter_(std::move(adapter)), local_{address}, timeout_(timeout), retries_(retries) {
  // An overrun would be fatal, so there is room for every request.
  const int entries = shape.count * static_cast<int>(shape.sends + shape.receives);
  completions_ = own<ibv_destroy_cq>(ibv_create_cq(adapter_->context(), entries, nullptr, nullptr, 0), [&] {
    return "make a completion queue of " + std::to_string(entries) + " entries on " + adapter_->name();
  });
  // Stray packets for an earlier queue pair of the same number then miss.
  local_.first_packet = std::random_device()() % kPacketNumbers;
  while (local_.count < shape.count) {
    ibv_qp* const pair = pairs_.emplace_back(create(shape)).get();
    local_.numbers.at(local_.count++) = pair->qp_num;
    ibv_qp_attr start{
        .qp_state = IBV_QPS_INIT, .qp_access_flags = shape.remote_access, .port_num = address.port};
    if (const int reason =
            ibv_modify_qp(pair, &start, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS))
      fail_to("start a queue pair on " + address.label(), reason);
  }
}

// No verb tells how much a device takes inline, and too much is an error.
Owned<ibv_qp, ibv_destroy_qp> QueuePairs::create(const Shape& shape) {
  for (;; inline_bytes_ = inline_bytes_ > 32 ? inline_bytes_ / 2 : 0) {
    ibv_qp_init_attr wanted{.send_cq = completions_.get(),
                            .recv_cq = completions_.get(),
                            .cap = {shape.sends, shape.receives, 1, 1, inline_bytes_},
                            .qp_type = IBV_QPT_RC,
                            .sq_sig_all = 1};
    ibv_qp* const pair = ibv_create_qp(adapter_->domain(), &wanted);
    if (pair != nullptr || inline_bytes_ == 0)
      return own<ibv_destroy_qp>(pair, [&] { return "make a queue pair on " + adapter_->name(); });
  }
}

QueuePairs QueuePairs::loopback(const Shape& shape) const {
  QueuePairs pairs(adapter_, local_.address, timeout_, retries_, shape);
  pairs.connect(pairs.local_, local_.service, "this machine");
  return pairs;
}

void QueuePairs::connect(const Introduction& remote, Service service, const std::string& peer) {
  peer_ = remote.address.text() + " on " + peer;
  local_.service = service;
  ibv_qp_attr attributes{.path_mtu = static_cast<ibv_mtu>(std::min(local_.address.mtu, remote.address.mtu)),
                         .rq_psn = remote.first_packet % kPacketNumbers,
                         .sq_psn = local_.first_packet,
                         .ah_attr = path_between(local_.address, remote.address, service),
                         .max_rd_atomic = 1,
                         .max_dest_rd_atomic = 1,
                         .min_rnr_timer = 12,  // 0.64 ms
                         .timeout = timeout_,
                         .retry_cnt = retries_,
                         .rnr_retry = 6};  // Credits leave no receiver unready, and 7 would retry for ever.
  const auto move = [&](ibv_qp* pair, ibv_qp_state state, int mask) {
    attributes.qp_state = state;
    const int reason = ibv_modify_qp(pair, &attributes, IBV_QP_STATE | mask);
    if (reason == 0) return;
    const std::string action = "connect " + local_.address.text() + " to " + peer_;
    // On RoCE the kernel looks for the peer's Ethernet address now.
    if (reason != ETIMEDOUT && reason != ENETUNREACH && reason != EHOSTUNREACH) fail_to(action, reason);
    throw Error(ncclRemoteError,
                "cannot " + action + ": " + std::generic_category().message(reason) + "; " + kCheckThePath);
  };
  for (size_t i = 0; i < pairs_.size(); ++i) {
    attributes.dest_qp_num = remote.numbers[i];
    move(pairs_[i].get(), IBV_QPS_RTR,
         IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
             IBV_QP_MIN_RNR_TIMER);
    move(pairs_[i].get(), IBV_QPS_RTS,
         IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT);
  }

  // What the device took, which is not always what it was given. Soft-RoCE forgets the service level.
  const int level = attributes.ah_attr.sl;
  ibv_qp_init_attr created{};
  if (const int reason =
          ibv_query_qp(pairs_[0].get(), &attributes, IBV_QP_AV | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT, &created))
    fail_to("query a queue pair on " + adapter_->name(), reason);
  sdk::info(NCCL_NET, "connected " + local_.address.text() + " to " + peer_ + ": queue pairs " +
                          std::to_string(count()) + ", traffic class " +
                          std::to_string(attributes.ah_attr.grh.traffic_class) + ", service level " +
                          std::to_string(level) + ", timeout " + std::to_string(attributes.timeout) +
                          ", retries " + std::to_string(attributes.retry_cnt) + ", inline bytes " +
                          std::to_string(inline_bytes_));
}

void QueuePairs::send(size_t pair, ibv_send_wr request) {
  ibv_send_wr* refused = nullptr;
  if (const int reason = ibv_post_send(pairs_[pair].get(), &request, &refused))
    fail_request("post a send", reason);
}

void QueuePairs::receive(size_t pair, uint64_t id, ibv_sge* room) {
  ibv_recv_wr request{.wr_id = id, .sg_list = room, .num_sge = room != nullptr ? 1 : 0};
  ibv_recv_wr* refused = nullptr;
  if (const int reason = ibv_post_recv(pairs_[pair].get(), &request, &refused))
    fail_request("post a receive", reason);
}

void QueuePairs::break_down(const Error& error) {
  if (!failure_) failure_ = error;
}

void QueuePairs::fail_request(const char* action, int reason) {
  break_down({ncclSystemError, "cannot " + std::string(action) + " on " + local_.address.text() + " for " +
                                   peer_ + ": " + std::generic_category().message(std::abs(reason))});
}

// Of a failed completion only these fields and the id are valid.
void QueuePairs::fail_completion(const ibv_wc& completion) {
  const ibv_wc_status status = completion.status;
  const bool is_local = status == IBV_WC_LOC_LEN_ERR || status == IBV_WC_LOC_QP_OP_ERR ||
                        status == IBV_WC_LOC_PROT_ERR || status == IBV_WC_FATAL_ERR;
  break_down({is_local ? ncclSystemError : ncclRemoteError,
              "a request from " + local_.address.text() + " to " + peer_ + " failed with status " +
                  std::to_string(status) + ", " + ibv_wc_status_str(status) + " (vendor code " +
                  std::to_string(completion.vendor_err) + ")" + remedy_for(status)});
}

std::string QueuePairs::remedy_for(ibv_wc_status status) const {
  ibv_port_attr port{};
  if (ibv_query_port(adapter_->context(), local_.address.port, &port) == 0 && port.state != IBV_PORT_ACTIVE)
    return "; this port " + describe_inactive(port);
  if (status == IBV_WC_RETRY_EXC_ERR)
    return std::string("; ") + kCheckThePath + "; on a busy network, raise NCCL_IB_TIMEOUT";
  if (status == IBV_WC_REM_ACCESS_ERR) return "; the peer's buffer is no longer registered";
  if (status == IBV_WC_WR_FLUSH_ERR) return "; the queue pair had broken, and the peer may know why";
  return "";
}

}  // namespace weft::verbs
