#pragma once

#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/error.h"
#include "base/memory.h"

namespace weft::bootstrap {

// Changes whenever ranks of two builds could misunderstand each other, on the control channel or on a link.
inline constexpr uint32_t kWireVersion = 5;

enum class Kind : uint8_t {
  // Between a rank and the root.
  join,
  roster,
  ready,  // A rank's report that it has started its plugins, and the root's that all have.
  referral,
  moved,  // Whether the rank now waits with its sponsor.
  follower_lost,
  // Between ranks.
  hello,
  failure,  // Also the root's refusal.
  goodbye,
  latest_call,
  link_wanted,
  shm_offer,
  shm_accept,
  shm_confirm,
  net_handle,
  net_connecting,
  region_offer,
  region_accept,
  region_withdrawn,
  receipt_wanted,
  receipt,
  gpu_offer,
  gpu_verdict,
  window_wanted,
  window_offer,
  window_withdrawn,
  attending,
  attendance_wanted,
  assembled,
  halted,  // A goodbye from a rank that stays to make children.
  // For a census, which is heard after a failure too.
  question,
  answer,
  // Between ranks that make a child. These come last, and are heard after a failure too.
  place_wanted,
  division_begun,
  place_unwanted,
  place,
  place_refused,
  member_gone,
  invitation,
};

// A control message: fields are taken in the order in which they were put, and never from past the end.
class Message {
 public:
  template <typename... Fields>
  explicit Message(Kind kind, const Fields&... fields) : kind_(kind) {
    (put(fields), ...);
  }

  static Message received(Kind kind, std::string_view body, std::vector<Fd> descriptors = {}) {
    Message message(kind);
    message.body_ = body;
    message.descriptors_ = std::move(descriptors);

    return message;
  }

  // Without the descriptors.
  Message copy() const { return received(kind_, body_); }

  Kind kind() const { return kind_; }
  const std::string& body() const { return body_; }

  template <typename T>
  void put(const T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      body_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      put(static_cast<uint32_t>(value.size()));
      for (const auto& item : value) put(item);
    }
  }

  template <typename T>
  T take() {
    T value{};
    if constexpr (std::is_same_v<T, bool>) {
      value = take<uint8_t>() != 0;
    } else if constexpr (std::is_trivially_copyable_v<T>) {
      need(sizeof value);
      std::memcpy(static_cast<void*>(&value), body_.data() + taken_, sizeof value);
      taken_ += sizeof value;
    } else {
      const auto count = take<uint32_t>();
      need(count);
      for (uint32_t i = 0; i < count; ++i) value.push_back(take<typename T::value_type>());
    }
    return value;
  }

  // Descriptors arrive only over a Unix socket, and only while the receiver has room for them.
  Message&& attach(const Fd& descriptor) && {
    descriptors_.push_back(descriptor.duplicate());
    return std::move(*this);
  }
  std::vector<Fd>& descriptors() { return descriptors_; }
  const Fd& descriptor(size_t i) const {
    if (i >= descriptors_.size())
      fail(ncclSystemError, "a peer's descriptor did not arrive; check ulimit -n");
    return descriptors_[i];
  }

 private:
  void need(size_t bytes) const {
    if (bytes > body_.size() - taken_) fail(ncclInternalError, "a control message is cut short");
  }

  Kind kind_;
  std::string body_;
  size_t taken_ = 0;
  std::vector<Fd> descriptors_;
};

inline void put_error(Message& message, const Error& error) {
  message.put(static_cast<uint8_t>(error.code()));
  message.put(std::string(error.what()));
}

inline Message failure_message(const Error& error) {
  Message message(Kind::failure);
  put_error(message, error);
  return message;
}

inline Error take_error(Message& message) {
  const auto code = message.take<uint8_t>();
  const bool is_error = code != ncclSuccess && code != ncclInProgress && code < ncclNumResults;
  return {is_error ? static_cast<ncclResult_t>(code) : ncclRemoteError, message.take<std::string>()};
}

}  // namespace weft::bootstrap
