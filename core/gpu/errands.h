#pragma once

#include <memory>

#include "bootstrap/mesh.h"
#include "gpu/background.h"

namespace weft::gpu {

// Runs a communicator's set-up in the background and in order, since a module's calls are too slow for the
// control thread. An errand can outlast the communicator, and then reaches nobody.
class Errands : public std::enable_shared_from_this<Errands> {
 public:
  explicit Errands(bootstrap::Mesh& mesh) : mesh_(&mesh) {}

  // Until `close`. An exception fails the communicator.
  template <typename Errand>
  void post(const Errand& errand) {
    post_when([] { return true; }, errand);
  }

  // Later errands pass it until it is due.
  template <typename Condition, typename Errand>
  void post_when(const Condition& is_due, const Errand& errand) {
    in_background(Chore::set_up, [self = shared_from_this(), is_due, errand] {
      try {
        if (!self->with_mesh([](bootstrap::Mesh&) {})) return true;
        if (!is_due()) return false;
        errand();
      } catch (const std::exception&) {
        self->fail_all(current_error());
      }
      return true;
    });
  }

  void send(int peer, bootstrap::Message message) {
    with_mesh([&](bootstrap::Mesh& mesh) { mesh.send(peer, std::move(message)); });
  }

  void fail_all(const Error& error) noexcept {
    with_mesh([&](bootstrap::Mesh& mesh) { mesh.fail_all(error); });
  }

  void close() {
    const bootstrap::ControlLock lock;
    mesh_ = nullptr;
  }

 private:
  template <typename Action>
  bool with_mesh(Action action) {
    const bootstrap::ControlLock lock;
    if (mesh_ != nullptr) action(*mesh_);
    return mesh_ != nullptr;
  }

  bootstrap::Mesh* mesh_;
};

}  // namespace weft::gpu
