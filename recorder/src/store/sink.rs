//! The trace file, as the threads that write it share it.

use std::fs::File;
use std::io::{self, BufWriter};
use std::sync::{Mutex, MutexGuard, PoisonError};

use backspool_trace_format::ImageId;
use backspool_trace_format::file::{Description, Outcome, Writer};

use crate::credentials::Secrets;

type TraceWriter = Writer<BufWriter<File>>;

struct State {
    /// None after the first failed write, since a chunk cannot follow a part of one.
    writer: Option<TraceWriter>,
    /// The first reason why the trace is not whole.
    gap: Option<String>,
}

pub(crate) struct Sink {
    state: Mutex<State>,
    secrets: Secrets,
}

impl Sink {
    /// Writes the description. A failure is reported at the end, since the command runs regardless.
    pub fn new(file: File, description: &Description, secrets: Secrets) -> Self {
        let state = match Writer::new(BufWriter::with_capacity(64 << 10, file), description) {
            Ok(writer) => State { writer: Some(writer), gap: None },
            Err(error) => State { writer: None, gap: Some(error.to_string()) },
        };
        let sink = Self { state: Mutex::new(state), secrets };
        sink.write(Writer::flush);
        sink
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn write(&self, action: impl FnOnce(&mut TraceWriter) -> io::Result<()>) {
        let mut state = self.lock();
        if let Some(Err(error)) = state.writer.as_mut().map(action) {
            state.gap = Some(error.to_string());
            state.writer = None;
        }
    }

    /// Notes in the trace any masked value that is among these bytes.
    pub fn look_for_secrets(&self, bytes: &[u8], image: Option<ImageId>) {
        for exposure in self.secrets.newly_exposed(bytes, image) {
            self.write(|writer| writer.exposure(&exposure));
        }
    }

    pub fn is_open(&self) -> bool {
        self.lock().writer.is_some()
    }

    pub fn note_gap(&self, cause: String) {
        if self.lock().gap.is_none() {
            self.write(|writer| writer.warning(&cause));
            self.lock().gap.get_or_insert(cause);
        }
    }

    /// A trace with a gap gets no last chunk, so that it never passes for a whole one.
    pub fn finish(&self, outcome: Outcome) -> Result<(), String> {
        let mut state = self.lock();
        let outcome = state.gap.is_none().then_some(outcome);
        match state.writer.take().map(|writer| writer.finish(outcome)) {
            Some(Err(error)) => Err(error.to_string()),
            _ => state.gap.take().map_or(Ok(()), Err),
        }
    }

    pub fn abandon(&self) {
        self.lock().writer = None;
    }
}
