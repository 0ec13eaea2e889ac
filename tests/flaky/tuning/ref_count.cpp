// Kind: lost update
// Flags: -O2
// An intrusive reference count, written for one thread, is shared by two.
#include <atomic>
#include <cstdio>
#include <thread>

static std::atomic<int> live_textures;

class Texture {
  public:
    Texture() { ++live_textures; }
    ~Texture() { --live_textures; }
    void retain() { ++references_; } // FAULT
    void release() {
        if (--references_ == 0) // FAULT
            delete this;
    }

  private:
#ifdef CORRECTED
    std::atomic<int> references_{1};
#else
    int references_ = 1;
#endif
};

int main() {
    auto *texture = new Texture;
    texture->retain();
    texture->retain();
    std::thread renderer([=] { texture->release(); });
    std::thread uploader([=] { texture->release(); });
    renderer.join();
    uploader.join();
    texture->release();
    if (live_textures != 0) {
        std::fprintf(stderr, "%d texture leaked\n", live_textures.load());
        return 1;
    }
}
