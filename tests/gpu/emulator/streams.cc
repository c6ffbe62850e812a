#include "gpu/emulator/streams.h"

#include <algorithm>
#include <utility>

#include "gpu/emulator/refusal.h"

namespace weft::test::emulator {

gpu::Stream Streams::create_stream(int device) {
  const std::lock_guard lock(mutex_);
  return streams_.emplace(new_handle(), Position{device}).first->first;
}

void Streams::destroy_stream(int device, gpu::Stream handle) {
  const std::lock_guard lock(mutex_);
  require(handle != nullptr, "the default stream cannot be destroyed");
  check_capture(stream_at(device, handle), false, "the stream is capturing");
  streams_.erase(handle);
}

void Streams::enqueue(int device, gpu::Stream handle, std::function<void()> body) {
  const std::lock_guard lock(mutex_);
  Position& stream = stream_at(device, handle);
  check_capture(stream);
  if (stream.graph != nullptr) {
    stream.graph->nodes.push_back({device, stream.nodes, std::move(body)});
    stream.nodes = {stream.graph->nodes.size() - 1};
  } else {
    stream.tasks = {scheduler_.submit(device, stream.tasks, std::move(body))};
  }
}

void Streams::synchronize(int device, gpu::Stream handle) {
  std::unique_lock lock(mutex_);
  const Position& stream = stream_at(device, handle);
  check_capture(stream, false, "a capturing stream cannot be synchronized");
  const Tasks tasks = stream.tasks;
  lock.unlock();
  scheduler_.await(tasks);
}

void Streams::hold(int device, gpu::Stream handle) {
  std::promise<void> end;
  enqueue(device, handle, [ended = end.get_future().share()] { ended.wait(); });
  const std::lock_guard lock(mutex_);
  holds_.emplace(std::pair(device, handle), std::move(end));
}

void Streams::let_go(int device, gpu::Stream handle) {
  const std::lock_guard lock(mutex_);
  if (holds_.erase({device, handle}) == 0) crash("the stream is not held");
}

gpu::Event Streams::create_event(int device) {
  const std::lock_guard lock(mutex_);
  return events_.emplace(new_handle(), Position{device}).first->first;
}

void Streams::destroy_event(gpu::Event handle) {
  const std::lock_guard lock(mutex_);
  require(events_.erase(handle) == 1, "there is no such event");
}

void Streams::record(int device, gpu::Event event, gpu::Stream handle) {
  const std::lock_guard lock(mutex_);
  const Position& stream = stream_at(device, handle);
  check_capture(stream);
  require(event_at(event).device == device, "the event belongs to another device");
  event_at(event) = stream;
}

void Streams::wait(int device, gpu::Stream handle, gpu::Event event) {
  const std::lock_guard lock(mutex_);
  Position& stream = stream_at(device, handle);
  const Position& awaited = event_at(event);
  check_capture(awaited);
  check_capture(stream, awaited.graph == stream.graph, "the event was recorded outside the capture");
  if (awaited.graph != nullptr) {
    check_capture(awaited, handle != nullptr, "the default stream cannot join a capture");
    stream.graph = awaited.graph;
    stream.nodes.insert(awaited.nodes.begin(), awaited.nodes.end());
  } else {
    for (const auto& task : awaited.tasks) {
      if (std::count(stream.tasks.begin(), stream.tasks.end(), task) == 0) stream.tasks.push_back(task);
    }
  }
}

bool Streams::has_passed(gpu::Event event) {
  const std::lock_guard lock(mutex_);
  const Position& position = event_at(event);
  check_capture(position, false, "an event of a capture cannot be queried");
  return scheduler_.have_ended(position.tasks);
}

void Streams::begin_capture(int device, gpu::Stream handle) {
  const std::lock_guard lock(mutex_);
  Position& stream = stream_at(device, handle);
  require(handle != nullptr, "the default stream cannot be captured");
  require(stream.graph == nullptr, "the stream is already capturing");
  stream.graph = std::make_shared<Graph>(Graph{.capture = ++handles_, .origin = handle});
}

uint64_t Streams::capture_of(int device, gpu::Stream handle) {
  const std::lock_guard lock(mutex_);
  const Position& stream = stream_at(device, handle);
  check_capture(stream);
  return stream.graph != nullptr ? stream.graph->capture : 0;
}

void Streams::keep_with_graph(int device, gpu::Stream handle, std::shared_ptr<void> kept) {
  const std::lock_guard lock(mutex_);
  const Position& stream = stream_at(device, handle);
  require(stream.graph != nullptr, "the stream is not capturing");
  stream.graph->kept.push_back(std::move(kept));
}

void* Streams::end_capture(int device, gpu::Stream handle) {
  const std::lock_guard lock(mutex_);
  const Position origin = stream_at(device, handle);
  require(origin.graph != nullptr, "the stream is not capturing");
  check_capture({.graph = origin.graph->origin == handle ? nullptr : origin.graph}, false,
                "the capture began on another stream");
  for (auto& [other, stream] : streams_) {
    if (stream.graph == origin.graph) stream = {stream.device, stream.tasks};
  }
  // Events may outlive the graph, and keep only the news that their capture has ended.
  const auto graph = std::make_shared<Graph>(std::exchange(*origin.graph, {.state = Graph::State::ended}));
  require(graph->state == Graph::State::capturing, "an earlier error has spoiled the capture");

  std::set<size_t> followed = origin.nodes;
  for (const Node& node : graph->nodes) followed.insert(node.after.begin(), node.after.end());
  require(followed.size() == graph->nodes.size(), "a stream has not rejoined the capture's first");
  return graphs_.emplace(new_handle(), graph).first->first;
}

// Branches run side by side, and the runs of one graph one after another.
void Streams::replay(int device, void* graph, gpu::Stream handle) {
  const std::lock_guard lock(mutex_);
  Position& stream = stream_at(device, handle);
  check_capture(stream, false, "a graph cannot be replayed in a capture");
  require(graphs_.contains(graph), "there is no such graph");
  Graph& replayed = *graphs_[graph];
  Tasks before = stream.tasks;
  before.insert(before.end(), replayed.last_run.begin(), replayed.last_run.end());
  Tasks run;
  for (const Node& node : replayed.nodes) {
    Tasks after = before;
    for (const size_t earlier : node.after) after.push_back(run[earlier]);
    run.push_back(scheduler_.submit(node.device, after, node.body));
  }
  run.insert(run.end(), before.begin(), before.end());
  stream.tasks = replayed.last_run = {scheduler_.submit(device, run, [kept = replayed.kept] {})};
}

void Streams::destroy_graph(void* graph) {
  const std::lock_guard lock(mutex_);
  require(graphs_.erase(graph) == 1, "there is no such graph");
}

void Streams::count(Holdings& held) {
  const std::lock_guard lock(mutex_);
  held.streams = std::ssize(streams_);
  held.events = std::ssize(events_);
  held.graphs = std::ssize(graphs_);
}

Streams::Position& Streams::stream_at(int device, gpu::Stream handle) {
  if (handle == nullptr || gpu::is_per_thread(handle)) {
    const std::thread::id owner = handle == nullptr ? std::thread::id() : std::this_thread::get_id();
    return default_streams_.try_emplace({device, owner}, Position{device}).first->second;
  }
  const auto found = streams_.find(handle);
  require(found != streams_.end(), "there is no such stream");
  require(found->second.device == device, "the stream belongs to another device");
  return found->second;
}

Streams::Position& Streams::event_at(gpu::Event handle) {
  const auto found = events_.find(handle);
  require(found != events_.end(), "there is no such event");
  return found->second;
}

// None comes twice, so a stale one is always refused.
void* Streams::new_handle() { return reinterpret_cast<void*>(++handles_ << 4); }

// In a capture, the condition must hold, or else the capture is lost too.
void Streams::check_capture(const Position& position, bool condition, const char* reason) {
  if (position.graph == nullptr) return;
  Graph::State& state = position.graph->state;
  require(state != Graph::State::ended, "the event's capture has ended");
  require(state != Graph::State::spoiled, "an earlier error has spoiled the capture");
  if (!condition) state = Graph::State::spoiled;
  require(condition, reason);
}

}  // namespace weft::test::emulator
