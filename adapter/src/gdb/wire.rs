//! Bytes to and from gdb, and the few packets that gdbstub has no word for.

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{mem, thread};

use backspool_debugger::session::Control;
use gdbstub::conn::Connection;

use super::PACKET_SIZE;

const INTERRUPT: u8 = 3;
/// The most bytes of console output in one packet.
const PRINT_SIZE: usize = 1024;

/// The way out to gdb. Clones share it.
#[derive(Clone)]
pub struct Wire(Arc<Mutex<BufWriter<Box<dyn Write + Send>>>>);

impl Wire {
    pub fn new(output: impl Write + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(BufWriter::with_capacity(PACKET_SIZE, Box::new(output)))))
    }

    fn output(&self) -> MutexGuard<'_, BufWriter<Box<dyn Write + Send>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sends a packet whose body needs no escapes. gdb skips an acknowledgement that it did not want.
    pub fn send(&self, acknowledgement: &str, body: &str) -> io::Result<()> {
        let checksum = body.bytes().fold(0, u8::wrapping_add);
        let mut output = self.output();
        write!(output, "{acknowledgement}${body}#{checksum:02x}")?;
        output.flush()
    }

    /// Prints on gdb's console. It listens only while it waits for a stop.
    pub fn print(&self, text: &[u8]) {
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
        self.output().write_all(&[byte])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output().flush()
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
