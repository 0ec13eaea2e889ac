// Kind: lost wake-up
// A pool tells its worker to stop through an atomic flag, without taking the queue's lock.
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Condvar, Mutex};
use std::thread;
use std::time::Duration;

#[derive(Default)]
struct Pool {
    jobs: Mutex<Vec<u32>>,
    wake: Condvar,
    stopping: AtomicBool,
}

impl Pool {
    fn work(&self) -> u32 {
        let (mut jobs, mut sum) = (self.jobs.lock().unwrap(), 0);
        loop {
            sum += jobs.drain(..).sum::<u32>();
            let stopping = self.stopping.load(SeqCst); // FAULT
            if stopping {
                return sum;
            }
            jobs = self.wake.wait(jobs).unwrap(); // FAULT
        }
    }

    fn submit(&self, job: u32) {
        self.jobs.lock().unwrap().push(job);
        self.wake.notify_one();
    }

    fn stop(&self) {
        let _hold = cfg!(corrected).then(|| self.jobs.lock());
        self.stopping.store(true, SeqCst); // FAULT
        self.wake.notify_all(); // FAULT
    }
}

fn main() {
    let pool = Pool::default();
    thread::scope(|scope| {
        let worker = scope.spawn(|| pool.work());
        pool.submit(20);
        pool.submit(22);
        thread::sleep(Duration::from_millis(1));
        pool.stop();
        assert_eq!(worker.join().unwrap(), 42);
    });
}
