//! Sound traces, and files that are something else.

use std::io::{Cursor, Read, Write};

use backspool_trace_format::file::*;
use backspool_trace_format::frame::{ALIGNMENT, Stream};
use backspool_trace_format::*;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::sample::{self, events, facts, open, position};

#[test]
fn images_form_a_tree_with_their_ends() {
    let trace = open(&sample::trace()).unwrap();
    assert_eq!((trace.condition(), trace.outcome()), (Condition::Whole, Some(sample::OUTCOME)));
    let summary =
        |image: &Image| (image.children.clone(), image.ending, image.loss, image.last_position);
    assert_eq!(
        trace.images().map(summary).collect::<Vec<_>>(),
        [
            (vec![ImageId(2), ImageId(4)], Some(Ending::Exited(1)), None, position(30)),
            (vec![ImageId(3)], Some(Ending::Executed(ImageId(3))), None, position(6)),
            (vec![], Some(Ending::Exited(3)), None, position(9)),
            (vec![], None, Some(Loss::CutOff), position(20)),
        ]
    );
    assert!(matches!(trace.notes(ImageId(9)).next(), Some(Err(Error::NoSuchImage(_)))));
}

#[test]
fn batches_are_read_by_index() {
    fn shared_between_threads(_: &(impl Send + Sync)) {}
    let trace = open(&sample::trace()).unwrap();
    shared_between_threads(&trace);
    let shell = trace.image(ImageId::ROOT).unwrap();
    assert_eq!([0, 2, 3, 4].map(|frame| shell.batch_of(frame)), [Some(0), Some(0), Some(1), None]);
    let batch = trace.events(shell.id, 1).unwrap().unwrap();
    assert_eq!(batch[..], events([Effect::Fork(ImageId(4))]));
    assert!(batch.as_ptr().addr().is_multiple_of(ALIGNMENT));
    assert!(trace.events(shell.id, 2).unwrap().is_none());
}

#[test]
fn snapshots_share_their_pages_and_are_read_a_page_at_a_time() {
    let trace = open(&sample::trace()).unwrap();
    let snapshots = &trace.image(ImageId::ROOT).unwrap().snapshots;
    assert_eq!(
        Vec::from_iter(snapshots.iter().map(|it| (it.place.next_event, it.size))),
        [(1, 0x3000), (4, 0x3000)]
    );
    assert_eq!(trace.snapshot_pages().map(|pages| pages.unwrap().len()).sum::<usize>(), 0x3000);
    for (snapshot, own) in snapshots.iter().zip([2, 25]) {
        let snapshot = OpenSnapshot::new(&trace, snapshot).unwrap();
        let pages =
            [0, 1, 2, 3, 4, 5].map(|page| snapshot.page(&trace, Address(page << 12)).unwrap());
        assert_eq!(
            pages,
            [None, Some(0xee), Some(own), Some(0), Some(0xee), None]
                .map(|byte| Some(vec![byte?; 4096]))
        );
    }
}

#[test]
fn contents_are_stored_once_and_keep_their_holes() {
    let mut bytes = vec![0; 9 * PIECE_SIZE + 5];
    for piece in [1, 2, 3, 5, 6, 7] {
        let noise = blake3::Hasher::new().update(&[piece as u8]).finalize_xof();
        noise.take(100_000).read_exact(&mut bytes[piece * PIECE_SIZE + 9..][..100_000]).unwrap();
    }
    let mut writer = sample::writer();
    writer.file(Role::Mapped(FileId(1)), b"one", &bytes).unwrap();
    writer.file(Role::Mapped(FileId(2)), b"two", &bytes).unwrap();
    let trace = open(&writer.finish(None).unwrap()).unwrap();
    assert!((600_000..610_000).contains(&trace.sizes().mapped_files), "{:?}", trace.sizes());
    assert!(trace.sizes().total < 611_000);

    let file = trace.file(FileId(2)).unwrap();
    assert_eq!(file.contents.hash(), Contents::of(&bytes).hash());
    let (mut streamed, mut filled, mut out) =
        (Vec::new(), Vec::new(), tempfile::tempfile().unwrap());
    trace.write_file(file, &mut streamed).unwrap();
    trace.fill_file(file, &out).unwrap();
    out.read_to_end(&mut filled).unwrap();
    assert!(streamed == bytes && filled == bytes);
}

#[test]
fn other_files_and_later_versions_are_told_apart() {
    for other in [&b""[..], b"#!/bin/sh\n", &[0; 4096]] {
        assert!(matches!(open(other), Err(Error::NotATrace)));
    }
    assert!(matches!(Trace::open("/"), Err(Error::NotATrace)));
    let mut bytes = sample::trace();
    bytes[8..16].copy_from_slice([2, !2].map(u32::to_le_bytes).as_flattened());
    assert!(matches!(open(&bytes), Err(Error::NewerVersion(2))));
}

#[test]
fn only_whole_frames_of_the_right_stream_are_written() {
    let frames = events([Effect::SetFsBase(1)]);
    assert!(sample::writer().frames(ImageId::ROOT, Stream::Events, &frames[..16]).is_err());
    assert!(sample::writer().frames(ImageId::ROOT, Stream::Notes, &frames).is_err());
}

fn zipped(entries: &[(&str, &[u8])], method: CompressionMethod) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in entries {
        zip.start_file(*name, SimpleFileOptions::default().compression_method(method)).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[test]
fn a_zip_with_one_trace_opens() {
    let bytes = sample::trace();
    let expected = facts(&open(&bytes).unwrap());
    for method in [CompressionMethod::Stored, CompressionMethod::Deflated] {
        let zip = zipped(&[("log.txt", b"text"), ("../traces/é b.spool", &bytes)], method);
        assert_eq!(facts(&open(&zip).unwrap()), expected);
        assert!(matches!(open(&zip[..zip.len() / 2]), Err(Error::Zip(_))));
    }
    let open_zip = |entries| open(&zipped(entries, CompressionMethod::Deflated));
    assert!(matches!(open_zip(&[("log.txt", b"")]), Err(Error::NoTraceInZip)));
    let two: [(&str, &[u8]); 2] = [("a.spool", &bytes), ("b.spool", &bytes)];
    assert!(matches!(open_zip(&two), Err(Error::SeveralTracesInZip(_))));
    let zeros = vec![0; 100 << 20];
    let bomb = [("bomb.spool", &zeros[..])];
    assert!(matches!(open_zip(&bomb), Err(Error::Limit(_))));
}
