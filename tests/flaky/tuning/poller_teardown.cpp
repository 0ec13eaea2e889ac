// Kind: use after free at shutdown
// Flags: -O1
// The destructor releases the sensor before it joins the thread that polls it.
#include <atomic>
#include <chrono>
#include <memory>
#include <thread>

using namespace std::chrono_literals;

struct Sensor {
    virtual ~Sensor() = default; // FAULT
    virtual int read() { return 21; }
};

class Poller {
  public:
    explicit Poller(Sensor *sensor) : sensor_(sensor), thread_([this] { poll(); }) {}
    ~Poller() {
        running_ = false; // FAULT
#ifdef CORRECTED
        thread_.join();
        delete sensor_;
#else
        delete sensor_; // FAULT
        thread_.join();
#endif
    }

  private:
    void poll() {
        while (running_) {             // FAULT
            latest_ = sensor_->read(); // FAULT
            std::this_thread::sleep_for(300us);
        }
    }

    Sensor *sensor_;
    std::atomic<bool> running_{true};
    std::atomic<int> latest_{0};
    std::thread thread_;
};

int main() {
    Poller poller(new Sensor);
    std::this_thread::sleep_for(1ms);
}
