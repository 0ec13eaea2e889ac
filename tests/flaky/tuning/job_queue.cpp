// Kind: check-then-act
// Each method of the queue is thread-safe. Asking whether it is empty and then popping is not.
#include <atomic>
#include <cassert>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <vector>

class Jobs {
  public:
    explicit Jobs(std::vector<int> sizes) : sizes_(std::move(sizes)) {}
    bool empty() {
        std::lock_guard<std::mutex> hold(lock_); // FAULT
        return sizes_.empty();                   // FAULT
    }
    int pop() {
        std::lock_guard<std::mutex> hold(lock_); // FAULT
        if (sizes_.empty())                      // FAULT
            throw std::logic_error("pop from an empty queue");
        int size = sizes_.back();
        sizes_.pop_back(); // FAULT
        return size;
    }

  private:
    std::mutex lock_;
    std::vector<int> sizes_;
};

static std::atomic<int> done;

static void work(Jobs &jobs) {
    for (;;) {
#ifdef CORRECTED
        static std::mutex taking;
        std::lock_guard<std::mutex> hold(taking);
#endif
        if (jobs.empty()) // FAULT
            return;
        done += jobs.pop(); // FAULT
    }
}

int main() {
    Jobs jobs({3, 5, 8});
    std::thread first(work, std::ref(jobs));
    std::this_thread::sleep_for(std::chrono::microseconds(500));
    std::thread second(work, std::ref(jobs));
    first.join();
    second.join();
    assert(done == 16);
}
