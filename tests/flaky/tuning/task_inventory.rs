// Kind: tokio tasks
// Package: tokio
// Two orders each read the stock under the lock, and write back what is left under a second hold.
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::RwLock;

async fn order(stock: Arc<RwLock<u32>>, amount: u32, delay: u64) {
    tokio::time::sleep(Duration::from_millis(delay)).await;
    if cfg!(feature = "corrected") {
        *stock.write().await -= amount;
    } else {
        let left = *stock.read().await - amount; // FAULT
        *stock.write().await = left; // FAULT
    }
}

fn main() {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.worker_threads(2).enable_time().build().unwrap().block_on(async {
        let stock = Arc::new(RwLock::new(10));
        let orders = [(3, 0), (4, 2)]
            .map(|(amount, delay)| tokio::spawn(order(Arc::clone(&stock), amount, delay)));
        for order in orders {
            order.await.unwrap();
        }
        assert_eq!(*stock.read().await, 3);
    });
}
