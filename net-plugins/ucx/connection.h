// Each of the host's messages is one tagged message.
//
// UCX reads whatever arrives, and keeps it until it is asked for. So that a slow receiver's memory does not
// grow without end, a sender stays within a window, which the receiver moves on with empty messages.
#pragma once

#include <deque>
#include <weft/sdk/net.hpp>

#include "endpoint.h"

namespace weft::ucx {

class Connection : public sdk::NetConnection {
 public:
  Connection(std::shared_ptr<Worker> worker, std::unique_ptr<Endpoint>&& endpoint, const Token& token)
      : worker_(std::move(worker)), token_(token), endpoint_(std::move(endpoint)) {}
  ~Connection() override;

  void transfer(sdk::NetQueue& queue) final;
  void* register_memory(std::span<std::byte> memory) final { return worker_->register_memory(memory); }
  void deregister_memory(void* registration) final {
    worker_->deregister_memory(static_cast<ucp_mem_h>(registration));
  }

 protected:
  // Hands the message to UCX, unless it has to wait.
  virtual std::optional<Request> post(const sdk::NetMessage& message) = 0;

  // The size that the message turned out to have, once it is through.
  virtual std::optional<size_t> outcome(const Request& request, const sdk::NetMessage& message) = 0;

  [[noreturn]] virtual void fail(const std::string& cause) const = 0;

  std::shared_ptr<Worker> worker_;
  Token token_;
  std::deque<Request> requests_;  // For the start of the host's queue.
  std::unique_ptr<Endpoint> endpoint_;

 private:
  bool advance(sdk::NetQueue& queue);
};

class Sender final : public Connection {
 public:
  using Connection::Connection;

 private:
  std::optional<Request> post(const sdk::NetMessage& message) override;
  std::optional<size_t> outcome(const Request& request, const sdk::NetMessage& message) override;
  [[noreturn]] void fail(const std::string& cause) const override;

  size_t uncredited_ = 0;
};

class Receiver final : public Connection {
 public:
  using Connection::Connection;

 private:
  std::optional<Request> post(const sdk::NetMessage& message) override;
  std::optional<size_t> outcome(const Request& request, const sdk::NetMessage& message) override;
  [[noreturn]] void fail(const std::string& cause) const override;

  size_t uncredited_ = 0;
};

}  // namespace weft::ucx
