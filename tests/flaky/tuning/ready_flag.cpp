// Kind: order violation
// A download is marked complete just before its size is filled in.
#include <atomic>
#include <cassert>
#include <chrono>
#include <string>
#include <thread>

struct Download {
    std::atomic<bool> complete{false};
    std::string body;
    size_t size = 0;
};

static void fetch(Download &download) {
    download.body = std::string(200, 'x');
#ifdef CORRECTED
    download.size = download.body.size();
    download.complete = true;
#else
    download.complete = true;             // FAULT
    download.size = download.body.size(); // FAULT
#endif
}

int main() {
    Download download;
    std::thread fetcher(fetch, std::ref(download));
    while (!download.complete) // FAULT
        std::this_thread::sleep_for(std::chrono::microseconds(200));
    size_t size = download.size; // FAULT
    fetcher.join();
    assert(size == 200);
}
