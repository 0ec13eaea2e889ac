// Kind: lock inversion
// An insertion logs while it holds the cache. A flush reads the cache while it holds the log.
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::thread;

#[derive(Default)]
struct Store {
    cache: Mutex<BTreeMap<u32, u32>>,
    log: Mutex<Vec<usize>>,
}

impl Store {
    fn insert(&self, key: u32, value: u32) {
        let mut cache = self.cache.lock().unwrap(); // FAULT
        self.log.lock().unwrap().push(cache.len()); // FAULT
        cache.insert(key, value);
    }

    fn flush(&self) {
        let early = cfg!(corrected).then(|| self.cache.lock().unwrap().len());
        let mut log = self.log.lock().unwrap(); // FAULT
        let size = early.unwrap_or_else(|| self.cache.lock().unwrap().len()); // FAULT
        log.push(size);
    }
}

fn main() {
    let store = Store::default();
    thread::scope(|scope| {
        scope.spawn(|| store.flush());
        store.insert(1, 10);
    });
    assert_eq!(store.log.lock().unwrap().len(), 2);
}
