// Kind: published crate
// Package: releases
// In tokio 1.13.0 both ends of a closed `oneshot` channel can take the value. 1.13.1 fixed it.
// FAULT in tokio-1.13.0/src/sync/oneshot.rs: 489-503 838-859 887-902 968-981 1033-1039 1059-1064
use std::thread;

use tokio::sync::oneshot;

fn main() {
    let (sender, mut receiver) = oneshot::channel::<u32>();
    let replier = thread::spawn(move || sender.send(7).err());
    receiver.close();
    let received = receiver.try_recv().ok();
    let returned = replier.join().unwrap();
    assert!(received.is_some() != returned.is_some(), "{received:?} and {returned:?}");
}
