// Kind: lock inversion
// Two transfers in opposite directions each lock the payer first.
#include <cassert>
#include <mutex>
#include <thread>

struct Account {
    std::mutex lock;
    int balance = 100;
};

static void transfer(Account &from, Account &to, int amount) {
#ifdef CORRECTED
    std::scoped_lock both(from.lock, to.lock);
#else
    std::lock_guard<std::mutex> payer(from.lock); // FAULT
    std::lock_guard<std::mutex> payee(to.lock);   // FAULT
#endif
    from.balance -= amount;
    to.balance += amount;
}

int main() {
    Account current, savings;
    std::thread save([&] { transfer(current, savings, 30); });
    std::thread spend([&] { transfer(savings, current, 10); });
    save.join();
    spend.join();
    assert(current.balance == 80 && savings.balance == 120);
}
