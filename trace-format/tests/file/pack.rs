//! Cutting a trace down to one process.

use backspool_trace_format::file::*;
use backspool_trace_format::*;

use crate::sample::{self, events, facts, map, open};

fn packed(process: Option<u32>) -> Result<Trace, Error> {
    let mut bytes = Vec::new();
    pack(&open(&sample::trace())?, process.map(ImageId), &mut bytes)?;
    Trace::from_bytes(bytes)
}

fn paths(trace: &Trace) -> Vec<&str> {
    trace.files().iter().map(|file| str::from_utf8(&file.path).unwrap()).collect()
}

#[test]
fn a_whole_copy_says_the_same() {
    assert_eq!(facts(&packed(None).unwrap()), facts(&open(&sample::trace()).unwrap()));
}

#[test]
fn an_executed_image_stands_alone() {
    let trace = packed(Some(3)).unwrap();
    assert_eq!(trace.roots().map(|image| image.id).collect::<Vec<_>>(), [ImageId(3)]);
    assert_eq!((trace.images().len(), paths(&trace)), (1, vec!["test", "test.c"]));
    assert_eq!(trace.description().command, [b"test"]);
    assert_eq!(trace.outcome().unwrap().status, Status::Exited(3));
}

#[test]
fn a_forked_image_keeps_its_parent_up_to_the_fork() {
    let trace = packed(Some(2)).unwrap();
    assert_eq!((trace.images().len(), paths(&trace)), (3, vec!["sh", "test", "test.c"]));
    let shell = trace.image(ImageId::ROOT).unwrap();
    assert_eq!((shell.ending, shell.loss), (None, Some(Loss::Trimmed)));
    assert_eq!((shell.last_position, shell.snapshots.len()), (sample::position(5), 1));
    let kept = events([map(sample::SHELL), Effect::Fork(ImageId(2))]);
    assert_eq!(
        (shell.event_count(), &trace.events(shell.id, 0).unwrap().unwrap()[..]),
        (2, &kept[..])
    );
}

#[test]
fn an_unknown_process_is_refused() {
    assert!(matches!(packed(Some(9)), Err(Error::NoSuchImage(ImageId(9)))));
}
