// Streams, events and graphs, under the rules that HIP and CUDA document for them.
#pragma once

#include <future>
#include <map>
#include <thread>

#include "gpu/emulator/control.h"
#include "gpu/emulator/tasks.h"

namespace weft::test::emulator {

class Streams {
 public:
  explicit Streams(Scheduler& scheduler) : scheduler_(scheduler) {}

  gpu::Stream create_stream(int device);
  void destroy_stream(int device, gpu::Stream handle);
  void enqueue(int device, gpu::Stream handle, std::function<void()> body);
  void synchronize(int device, gpu::Stream handle);

  void hold(int device, gpu::Stream handle);
  void let_go(int device, gpu::Stream handle);

  gpu::Event create_event(int device);
  void destroy_event(gpu::Event handle);
  void record(int device, gpu::Event event, gpu::Stream handle);
  void wait(int device, gpu::Stream handle, gpu::Event event);
  bool has_passed(gpu::Event event);

  void begin_capture(int device, gpu::Stream handle);
  uint64_t capture_of(int device, gpu::Stream handle);
  void keep_with_graph(int device, gpu::Stream handle, std::shared_ptr<void> kept);
  void* end_capture(int device, gpu::Stream handle);
  void replay(int device, void* graph, gpu::Stream handle);
  void destroy_graph(void* graph);

  void count(Holdings& held);

 private:
  struct Node {
    int device;
    std::set<size_t> after;
    std::function<void()> body;
  };

  struct Graph {
    enum class State { capturing, spoiled, ended };

    uint64_t capture = 0;
    gpu::Stream origin = nullptr;
    State state = State::capturing;
    std::vector<Node> nodes;
    std::vector<std::shared_ptr<void>> kept;
    Tasks last_run;
  };

  // How far a stream has been filled, or was when an event was recorded.
  struct Position {
    int device = 0;
    Tasks tasks;
    std::shared_ptr<Graph> graph;  // In a capture, with the nodes that the next one follows.
    std::set<size_t> nodes;
  };

  Position& stream_at(int device, gpu::Stream handle);
  Position& event_at(gpu::Event handle);
  void* new_handle();
  static void check_capture(const Position& position, bool condition = true, const char* reason = "");

  Scheduler& scheduler_;
  std::mutex mutex_;
  uintptr_t handles_ = 0;
  std::map<std::pair<int, std::thread::id>, Position> default_streams_;
  std::map<gpu::Stream, Position> streams_;
  std::map<gpu::Event, Position> events_;
  std::map<void*, std::shared_ptr<Graph>> graphs_;
  std::multimap<std::pair<int, gpu::Stream>, std::promise<void>> holds_;  // Breaking the promise ends one.
};

}  // namespace weft::test::emulator
