#include "team.h"

#include <algorithm>
#include <utility>

#include "dispatch.h"

namespace s2s {
namespace {

constexpr Size MOST_THREADS = 16;  // More would only wait for the memory and for each other.

thread_local Team* led = nullptr;

// Spins until the condition holds, and now and then lets another thread have the core.
template <class Condition>
void spin_until(Condition condition) {
  for (unsigned spins = 1; !condition(); ++spins) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
    if (spins % 1024 == 0) std::this_thread::yield();
  }
}

}  // namespace

Team::Team(Size threads) : size_(std::min(threads, MOST_THREADS)) {
  if (size_ > 1) led = this;
}

void Team::start_helpers() {
  parts_ = std::make_unique<Part[]>(size_);
  try {
    for (Size part = 1; part < size_; ++part) threads_.emplace_back(&Team::help, this, part);
  } catch (const std::exception&) {  // The leader takes the parts of those that the system does not allow.
  }
}

Team::~Team() {
  if (led == this) led = nullptr;
  for (Size part = 1; parts_ && part < size_; ++part) parts_[part].state = DISMISSED;
  for (std::thread& thread : threads_) thread.join();
}

Team* Team::current() { return led; }

void Team::run(Size parts) {
  if (!parts_) start_helpers();
  for (Size part = 0; part < parts; ++part) parts_[part].state.store(OFFERED, std::memory_order_release);
  // The leader also takes the part of a helper that has not begun, so a busy machine does not hold it up.
  for (Size part = 0; part < parts; ++part) try_part(part);
  for (Size part = 0; part < parts; ++part) spin_until([&] { return parts_[part].state == IDLE; });
  std::exception_ptr failure;
  for (Size part = 0; part < parts; ++part)
    if (parts_[part].failure) failure = std::exchange(parts_[part].failure, nullptr);
  if (failure) std::rethrow_exception(failure);
}

void Team::help(Size part) {
  const FlushDenormals flushed;
  while (true) {
    State state;
    spin_until([&] { return (state = parts_[part].state) == OFFERED || state == DISMISSED; });
    if (state == DISMISSED) return;
    try_part(part);
  }
}

void Team::try_part(Size part) {
  State offered = OFFERED;
  if (!parts_[part].state.compare_exchange_strong(offered, TAKEN)) return;
  try {
    call_(work_, part);
  } catch (...) {
    parts_[part].failure = std::current_exception();
  }
  parts_[part].state.store(IDLE, std::memory_order_release);
}

}  // namespace s2s
