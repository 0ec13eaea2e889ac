//! The base protocol: JSON texts, each after a `Content-Length` header.

use std::io;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// The largest message that is read. A longer one is skipped without being stored.
pub const MAX_MESSAGE_SIZE: u64 = 16 << 20;
const MAX_HEADER_LINE: u64 = 1024;
const LENGTH_FIELD: &str = "content-length:";

/// A frame that carries no usable message. The frames after it can still be read.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadFrame {
    #[error("the header has no valid Content-Length")]
    NoLength,
    #[error("a message of {0} bytes is over the limit of {MAX_MESSAGE_SIZE}")]
    TooLarge(u64),
}

/// Reads frames from a client.
pub struct FrameReader<R> {
    input: R,
    /// What is left of an oversized message, which is reported before it is skipped.
    bytes_to_skip: u64,
}

impl<R: AsyncBufRead + Unpin> FrameReader<R> {
    pub fn new(input: R) -> Self {
        Self { input, bytes_to_skip: 0 }
    }

    /// The next frame's content, or `None` once the client has gone.
    pub async fn next(&mut self) -> io::Result<Option<Result<Vec<u8>, BadFrame>>> {
        let mut skipped = (&mut self.input).take(std::mem::take(&mut self.bytes_to_skip));
        tokio::io::copy(&mut skipped, &mut tokio::io::sink()).await?;

        let mut length = None;
        let mut in_header = false;
        loop {
            let mut line = Vec::new();
            if (&mut self.input).take(MAX_HEADER_LINE).read_until(b'\n', &mut line).await? == 0 {
                return Ok(None);
            }
            let line = String::from_utf8_lossy(&line).to_ascii_lowercase();
            if line.trim().is_empty() && in_header {
                break;
            }
            in_header |= !line.trim().is_empty();
            // The content of a frame that had no length runs into the next frame's header.
            if let Some((_, value)) = line.rsplit_once(LENGTH_FIELD) {
                length = value.trim().parse::<u64>().ok();
            }
        }
        let Some(length) = length else { return Ok(Some(Err(BadFrame::NoLength))) };
        if length > MAX_MESSAGE_SIZE {
            self.bytes_to_skip = length;
            return Ok(Some(Err(BadFrame::TooLarge(length))));
        }
        let mut content = Vec::new();
        (&mut self.input).take(length).read_to_end(&mut content).await?;
        Ok((content.len() as u64 == length).then_some(Ok(content)))
    }
}

/// Sends one frame.
pub async fn write_frame(output: &mut (impl AsyncWrite + Unpin), content: &str) -> io::Result<()> {
    let frame = format!("Content-Length: {}\r\n\r\n{content}", content.len());
    output.write_all(frame.as_bytes()).await?;
    output.flush().await
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn frames(input: &[u8]) -> Vec<Result<Vec<u8>, BadFrame>> {
        let mut reader = FrameReader::new(input);
        let mut frames = Vec::new();
        while let Some(frame) = reader.next().await.unwrap() {
            frames.push(frame);
        }
        frames
    }

    #[tokio::test]
    async fn other_header_fields_are_ignored() {
        let input = b"content-length: 2\r\nContent-Type: text\r\n\r\n{}Content-Length: 1\r\n\r\n7";
        assert_eq!(frames(input).await, [Ok(b"{}".to_vec()), Ok(b"7".to_vec())]);
    }

    #[tokio::test]
    async fn reading_goes_on_after_a_frame_without_a_length() {
        let input = b"Content-Length: many\r\n\r\n{\"a\":1}Content-Length: 2\r\n\r\n{}";
        assert_eq!(frames(input).await, [Err(BadFrame::NoLength), Ok(b"{}".to_vec())]);
    }

    #[tokio::test]
    async fn an_oversized_frame_is_skipped() {
        let size = MAX_MESSAGE_SIZE + 1;
        let mut input = format!("Content-Length: {size}\r\n\r\n").into_bytes();
        input.resize(input.len() + size as usize, b'x');
        input.extend(b"Content-Length: 2\r\n\r\n{}");
        assert_eq!(frames(&input).await, [Err(BadFrame::TooLarge(size)), Ok(b"{}".to_vec())]);
    }

    #[tokio::test]
    async fn a_frame_cut_short_is_the_end() {
        assert_eq!(frames(b"Content-Length: 9\r\n\r\n{}").await, []);
    }
}
