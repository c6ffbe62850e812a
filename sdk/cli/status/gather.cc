#include "status/gather.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cinttypes>
#include <fstream>
#include <set>

#include "output.h"

namespace weft::cli::status {
namespace {

struct Line {
  SilentProcess process;
  Fd socket;
  std::string unread;
};

// Abstract sockets vanish with their process, and the kernel lists them.
std::set<std::string> status_sockets() {
  std::ifstream table("/proc/net/unix");
  if (!table) fail_system("read /proc/net/unix");
  const std::string mark = fmt::format(" @{}", comm::kStatusSocketPrefix);
  std::set<std::string> names;
  for (std::string row; std::getline(table, row);) {
    if (const size_t at = row.find(mark); at != std::string::npos) names.insert(row.substr(at + 2));
  }
  return names;
}

bool is_stopped(int pid) {
  std::string row;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid)), row);
  const size_t name_end = row.rfind(") ");
  return name_end != std::string::npos && (row[name_end + 2] == 'T' || row[name_end + 2] == 't');
}

std::vector<Line> call_all(int pid, Answers& answers) {
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  const uint64_t question = bootstrap::first_word(bootstrap::random_secret());
  std::vector<Line> lines;
  int of_others = 0;
  for (const std::string& name : status_sockets()) {
    Line line;
    if (std::sscanf(&name[comm::kStatusSocketPrefix.size()], "%9d-%16" SCNx64, &line.process.pid,
                    &line.process.id) != 2) {
      continue;
    }
    line.socket = bootstrap::dial_local(name);
    if (!line.socket && errno == ECONNREFUSED) continue;  // It has just ended.
    if (!line.socket && errno != EAGAIN) fail_system("call " + printable(name));
    ucred owner{.pid = line.process.pid, .uid = geteuid()};
    socklen_t size = sizeof owner;
    getsockopt(line.socket.get(), SOL_SOCKET, SO_PEERCRED, &owner, &size);
    if (owner.pid != 0) line.process.pid = owner.pid;  // As we see it, which it may not.
    if (pid != 0 && pid != line.process.pid) continue;
    if (owner.uid != geteuid()) {
      ++of_others;
      continue;
    }
    send(line.socket.get(), &question, sizeof question, MSG_NOSIGNAL);
    lines.push_back(std::move(line));
  }
  if (of_others > 0)
    answers.unasked.push_back(fmt::format("processes of other users were not asked: {}", of_others));
  return lines;
}

void take_reports(Line& line, Answers& answers) {
  std::string_view rest = line.unread;
  for (comm::ReportFrame frame; rest.size() >= sizeof frame; rest.remove_prefix(sizeof frame + frame.bytes)) {
    std::memcpy(static_cast<void*>(&frame), rest.data(), sizeof frame);
    if (frame.version != bootstrap::kWireVersion) {
      fail(ncclInvalidUsage, "it speaks wire version {}, and this command {}", frame.version,
           bootstrap::kWireVersion);
    }
    if (rest.size() - sizeof frame < frame.bytes) break;
    auto report = comm::ProcessReport::decode(rest.substr(sizeof frame, frame.bytes));
    for (const comm::RankReport& rank : report.ranks) {
      if (rank.rank < 0 || rank.rank >= rank.ranks || rank.ranks > host::kMostRanks)
        fail(ncclInternalError, "it speaks of rank {} of {}", rank.rank, rank.ranks);
    }
    answers.reports[report.process.id] = std::move(report);
  }
  line.unread.erase(0, line.unread.size() - rest.size());
}

// Returns whether there may be more.
bool listen_to(Line& line, Answers& answers) {
  std::array<char, 1 << 16> buffer;
  const ssize_t received = recv(line.socket.get(), buffer.data(), buffer.size(), 0);
  if (received <= 0) return received < 0 && errno == EAGAIN;
  line.unread.append(buffer.data(), received);
  try {
    take_reports(line, answers);
    return true;
  } catch (const Error& error) {
    answers.unasked.push_back(fmt::format("cannot understand pid {}: {}", line.process.pid, error.what()));
    return false;
  }
}

bool has_every_rank(const Answers& answers) {
  std::map<uint64_t, std::pair<int, std::set<int>>>
      communicators;  // Their sizes, and the ranks that are known.
  for (const auto& [process, report] : answers.reports) {
    for (const comm::RankReport& rank : report.ranks) {
      if (rank.neighbours.empty()) continue;  // Nobody is connected to it.
      auto& [size, known] = communicators[rank.communicator];
      size = rank.ranks;
      for (const comm::Neighbour& neighbour : rank.neighbours) {
        if (neighbour.presence != bootstrap::Mesh::Presence::connected) known.insert(neighbour.rank);
      }
    }
  }
  for (const auto& [process, report] : answers.reports) {
    for (const comm::RankReport& rank : report.ranks)
      communicators[rank.communicator].second.insert(rank.rank);
  }
  return std::all_of(communicators.begin(), communicators.end(),
                     [](const auto& one) { return std::ssize(one.second.second) >= one.second.first; });
}

}  // namespace

Answers gather(int pid, Clock::time_point deadline) {
  constexpr int kLullMilliseconds = 20;
  Answers answers;
  std::vector<Line> lines = call_all(pid, answers);
  std::vector<pollfd> open;
  open.reserve(lines.size());
  for (const Line& line : lines) open.push_back({line.socket.get(), POLLIN});
  const auto is_settled = [&](const Line& line) { return answers.reports.contains(line.process.id); };
  while (Clock::now() < deadline) {
    const bool is_lull = poll(open.data(), open.size(), kLullMilliseconds) <= 0;
    if (is_lull && std::all_of(lines.begin(), lines.end(), is_settled) && has_every_rank(answers)) break;
    for (size_t i = lines.size(); i-- > 0 && !is_lull;) {
      if (open[i].revents == 0 || listen_to(lines[i], answers)) continue;
      answers.was_cut_short |= !is_settled(lines[i]);
      lines.erase(lines.begin() + i);
      open.erase(open.begin() + i);
    }
  }
  for (const Line& line : lines) {
    if (!is_settled(line))
      answers.silent.push_back({line.process.id, line.process.pid, is_stopped(line.process.pid)});
  }
  return answers;
}

bool is_conclusive(const Answers& answers) {
  const auto is_young = [](const comm::Strand& strand) {
    return strand.is_in_a_call() && strand.waited_ms < kStuckAfter.count();
  };
  for (const auto& [process, report] : answers.reports) {
    for (const comm::RankReport& rank : report.ranks) {
      if (rank.phase != comm::RankReport::Phase::ready) continue;
      if (is_young(rank.collectives) || std::any_of(rank.transfers.begin(), rank.transfers.end(), is_young))
        return false;
    }
  }
  return !answers.was_cut_short && answers.silent.empty() && has_every_rank(answers);
}

}  // namespace weft::cli::status
