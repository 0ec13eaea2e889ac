//! Shares translated code with other processes, through the supervisor.

use alloc::vec::Vec;

use backspool_runtime::Source;

use crate::image::Image;
use crate::kernel::File;
use crate::protocol::Message;

impl Image {
    /// Tells the supervisor what had to be translated. Only speed is lost if it cannot be told.
    pub fn report_new_code(&mut self) {
        let Some(channel) = self.journal.channel() else { return };
        for (Source { span, place, fast_loop }, starts) in self.machine.take_new_starts() {
            let starts: Vec<u8> = starts.iter().flat_map(|start| start.0.to_le_bytes()).collect();
            if let Ok(file) = File::holding(c"backspool-starts", &starts) {
                let _ = channel.send(&Message::NewCode { span, place, fast_loop }, &[file.0]);
            }
        }
    }
}
