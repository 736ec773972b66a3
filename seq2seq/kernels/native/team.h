// Threads that share one kernel's work, for a search with too few sentences to give each thread a batch.
#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <thread>
#include <vector>

#include "table.h"

namespace s2s {

// The thread that makes a team leads it for as long as it lives. A product takes microseconds, far less than it takes
// to wake a thread, so the helpers spin while they wait. A team should therefore live only while there is work.
class Team {
 public:
  explicit Team(Size threads);  // The helpers start when they are first needed.
  ~Team();
  Team(const Team&) = delete;

  static Team* current();  // the team that this thread leads, unless it is alone
  Size size() const { return size_; }

  // Calls work(0) to work(parts - 1), for at most size() parts.
  template <class Work>
  void share_out(Size parts, const Work& work) {
    work_ = &work, call_ = [](const void* erased, Size part) { (*static_cast<const Work*>(erased))(part); };
    run(parts);
  }

 private:
  enum State { IDLE, OFFERED, TAKEN, DISMISSED };
  // Each part goes to the same helper every time, whose cache may then still hold its weights.
  struct alignas(128) Part {
    std::atomic<State> state{IDLE};
    std::exception_ptr failure;
  };

  void start_helpers();
  void run(Size parts);
  void help(Size part);
  void try_part(Size part);

  const Size size_;
  std::unique_ptr<Part[]> parts_;
  std::vector<std::thread> threads_;
  const void* work_ = nullptr;
  void (*call_)(const void*, Size) = nullptr;
};

}  // namespace s2s
