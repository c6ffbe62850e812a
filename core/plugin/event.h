// One event, told to all of a communicator's profilers.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "plugin/profiler.h"

namespace weft::plugin {

using Profilers = std::vector<std::unique_ptr<Profiler>>;

// Starts those that it can, and warns of the others.
Profilers open_profilers(std::vector<Finding> found, const ProfilerJob& job);

// What each profiler asked for when a call was made, which holds for all of that call's events.
class Audience {
 public:
  Audience(const Profilers& profilers, int rank) : profilers_(&profilers), rank_(rank) {
    for (size_t i = 0; i < profilers.size(); ++i) any_ |= wanted_[i] = profilers[i]->wanted_events();
  }

  // Nobody.
  Audience() = default;

  bool wants(int events) const { return (any_ & events) != 0; }

 private:
  friend class Event;

  const Profilers* profilers_ = nullptr;
  int rank_ = 0;
  int any_ = 0;
  std::array<int, kMostProfilers> wanted_{};
};

// Each start gets one stop, at the latest on destruction. A stopped event can still be a parent.
class Event {
 public:
  // NOLINTNEXTLINE(modernize-use-equals-default): that would clear the handles, which start always writes.
  Event() {}
  Event(const Event&) = delete;
  ~Event() { stop(); }

  // The descriptor's parents and rank are filled in here. `group` is for Coll and P2p.
  void start(const Audience& audience, EventDescriptor& descriptor, const Event* parent,
             const Event* group = nullptr) noexcept {
    profilers_ = audience.profilers_;
    open_ = profilers_->size();
    descriptor.rank = audience.rank_;
    for (size_t i = 0; i < open_; ++i) {
      descriptor.parentObj = parent != nullptr ? parent->handle(i) : nullptr;
      if (group != nullptr)
        (descriptor.type == ncclProfileColl ? descriptor.coll.parentGroup : descriptor.p2p.parentGroup) =
            group->handle(i);
      handles_[i] =
          (audience.wanted_[i] & descriptor.type) != 0 ? (*profilers_)[i]->start(descriptor) : nullptr;
    }
  }

  void record(EventState state, StateArguments* arguments = nullptr) const noexcept {
    for (size_t i = 0; i < open_; ++i) {
      if (handles_[i] != nullptr) (*profilers_)[i]->record(handles_[i], state, arguments);
    }
  }

  void stop() noexcept {
    for (size_t i = 0; i < open_; ++i) {
      if (handles_[i] != nullptr) (*profilers_)[i]->stop(handles_[i]);
    }
    open_ = 0;
  }

 private:
  void* handle(size_t i) const { return profilers_ != nullptr ? handles_[i] : nullptr; }

  const Profilers* profilers_ = nullptr;
  size_t open_ = 0;
  std::array<void*, kMostProfilers> handles_;
};

// All zero but for the type. A copy, since GCC would clear it with a slow string instruction.
inline EventDescriptor blank_event(int type) {
  extern const EventDescriptor kBlankEvent;
  EventDescriptor descriptor = kBlankEvent;
  descriptor.type = type;
  return descriptor;
}

}  // namespace weft::plugin
