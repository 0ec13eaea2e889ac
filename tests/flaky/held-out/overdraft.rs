// Kind: check-then-act
// The balance is checked under the lock and changed under the lock, but not under the same hold.
use std::sync::{Arc, Mutex};
use std::thread;

struct Account {
    balance: Mutex<i64>,
}

impl Account {
    fn withdraw(&self, amount: i64) -> bool {
        if cfg!(corrected) {
            let mut balance = self.balance.lock().unwrap();
            let covered = *balance >= amount;
            *balance -= if covered { amount } else { 0 };
            return covered;
        }
        let covered = *self.balance.lock().unwrap() >= amount; // FAULT
        if covered {
            *self.balance.lock().unwrap() -= amount; // FAULT
        }
        covered
    }
}

fn main() {
    let account = Arc::new(Account { balance: Mutex::new(100) });
    let customers = [70, 60].map(|amount| {
        thread::sleep(std::time::Duration::from_micros(500));
        let account = Arc::clone(&account);
        thread::spawn(move || account.withdraw(amount))
    });
    for customer in customers {
        customer.join().unwrap();
    }
    let balance = *account.balance.lock().unwrap();
    assert!(balance >= 0, "overdrawn: {balance}");
}
