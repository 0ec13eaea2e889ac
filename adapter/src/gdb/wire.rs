//! Bytes to and from gdb, and the few packets that gdbstub has no word for.

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{mem, thread};

use backspool_debugger::session::Control;
use gdbstub::conn::Connection;

use super::PACKET_SIZE;

const INTERRUPT: u8 = 3;
/// The most bytes of console output in one packet.
const PRINT_SIZE: usize = 1024;

/// gdb gives up on an answer after a few silences of 2 s.
const HEARTBEAT: Duration = Duration::from_millis(500);

struct Output {
    writer: BufWriter<Box<dyn Write + Send>>,
    is_in_packet: bool,
    /// Since when gdb has been waiting for an answer, if it is.
    asked: Option<Instant>,
}

impl Output {
    /// gdb skips an acknowledgement that it did not want, and then waits anew.
    fn keep_waiting(&mut self) -> io::Result<()> {
        if self.is_in_packet || self.asked.is_none_or(|asked| asked.elapsed() < HEARTBEAT) {
            return Ok(());
        }
        self.writer.write_all(b"+")?;
        self.writer.flush()
    }
}

/// The way out to gdb. It keeps gdb waiting for as long as an answer takes. Clones share it.
#[derive(Clone)]
pub struct Wire(Arc<Mutex<Output>>);

impl Wire {
    /// gdb is taken to have asked its first question, so make this before opening a trace.
    pub fn new(output: impl Write + Send + 'static) -> io::Result<Self> {
        let writer = BufWriter::with_capacity(PACKET_SIZE, Box::new(output) as _);
        let output = Output { writer, is_in_packet: false, asked: Some(Instant::now()) };
        let wire = Self(Arc::new(Mutex::new(output)));
        let weak = Arc::downgrade(&wire.0);
        thread::Builder::new().name("gdb-heartbeat".into()).spawn(move || {
            while weak.upgrade().is_some_and(|it| Self(it).output().keep_waiting().is_ok()) {
                thread::sleep(HEARTBEAT);
            }
        })?;
        Ok(wire)
    }

    fn output(&self) -> MutexGuard<'_, Output> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Says whether gdb is waiting for an answer. For a stop it waits with no limit.
    pub(super) fn set_asked(&self, is_asked: bool) {
        self.output().asked = is_asked.then(Instant::now);
    }

    /// Sends a packet whose body needs no escapes.
    pub(super) fn send(&self, acknowledgement: &str, body: &str) -> io::Result<()> {
        let checksum = body.bytes().fold(0, u8::wrapping_add);
        let output = &mut self.output().writer;
        write!(output, "{acknowledgement}${body}#{checksum:02x}")?;
        output.flush()
    }

    /// Prints on gdb's console. It listens only while it waits for a stop.
    pub(super) fn print(&self, text: &[u8]) {
        for part in text.chunks(PRINT_SIZE) {
            let digits: String = part.iter().map(|byte| format!("{byte:02x}")).collect();
            // The stop that follows will fail in the same way.
            let _ = self.send("", &format!("O{digits}"));
        }
    }
}

impl Connection for Wire {
    type Error = io::Error;

    fn write(&mut self, byte: u8) -> io::Result<()> {
        let mut output = self.output();
        output.is_in_packet |= byte == b'$';
        output.writer.write_all(&[byte])
    }

    fn flush(&mut self) -> io::Result<()> {
        let mut output = self.output();
        output.is_in_packet = false;
        output.writer.flush()
    }
}

/// What gdb sends, packet by packet. An interrupt, or the end of the input, cancels the motion.
pub fn packets(
    input: impl Read + Send + 'static,
    control: Control,
) -> io::Result<Receiver<Vec<u8>>> {
    let (sender, receiver) = mpsc::sync_channel(16);
    thread::Builder::new().name("gdb-input".into()).spawn(move || {
        let mut packet = Vec::new();
        for byte in BufReader::new(input).bytes().map_while(Result::ok) {
            if byte == INTERRUPT {
                control.cancel();
                continue;
            }
            packet.push(byte);
            let is_whole = packet[0] != b'$' || matches!(packet[..], [.., b'#', _, _]);
            if (is_whole || packet.len() > PACKET_SIZE)
                && sender.send(mem::take(&mut packet)).is_err()
            {
                break;
            }
        }
        control.cancel();
    })?;
    Ok(receiver)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_answer_is_preceded_by_acknowledgements_and_holds_none() {
        let (mut heard, output) = io::pipe().unwrap();
        let (mut wire, mut first) = (Wire::new(output).unwrap(), [0]);
        heard.read_exact(&mut first).unwrap();
        assert_eq!(&first, b"+");
        wire.write_all(b"$O").unwrap();
        wire.output().keep_waiting().unwrap();
        wire.write_all(b"K#9a").unwrap();
        wire.flush().unwrap();
        drop(wire);
        assert_eq!(io::read_to_string(heard).unwrap().trim_matches('+'), "$OK#9a");
    }
}
