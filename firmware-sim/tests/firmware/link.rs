//! The link on a byte stream that accepts a few bytes at a time.

use crate::nor_log::{build_frame, build_pages};
use embedded_io::{ErrorType, Write, WriteReady};
use jphast_firmware_sim::firmware::{Link, Store, StoreError, log};
use std::convert::Infallible;

#[derive(Default)]
struct MockUart {
    /// The bytes that the transmit buffer can still accept.
    free_len: usize,
    buffered: Vec<u8>,
    delivered: Vec<u8>,
}

impl ErrorType for MockUart {
    type Error = Infallible;
}

impl Write for MockUart {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, Infallible> {
        assert!(self.free_len > 0, "the write would block");
        let len = bytes.len().min(self.free_len).min(7);
        self.buffered.extend(&bytes[..len]);
        self.free_len -= len;
        Ok(len)
    }

    fn flush(&mut self) -> Result<(), Infallible> {
        self.delivered.append(&mut self.buffered);
        Ok(())
    }
}

impl WriteReady for MockUart {
    fn write_ready(&mut self) -> Result<bool, Infallible> {
        Ok(self.free_len > 0)
    }
}

fn send_frame(link: &mut Link<MockUart>, frame_number: u32) {
    for page in build_pages(frame_number) {
        link.stream.free_len += 1;
        link.append(&page).unwrap();
        while link.check_ready() == Err(StoreError::Busy) {
            link.stream.free_len += 30;
        }
    }
}

#[test]
fn delivers_frames_despite_partial_writes_and_restart() {
    let mut link = Link::new(MockUart::default());
    send_frame(&mut link, 1);
    assert_eq!(link.stream.delivered, build_pages(1).as_flattened());

    // The sender restarts after 100 bytes of a page.
    link.stream.free_len = 100;
    link.append(&build_pages(2)[0]).unwrap();
    assert_eq!(link.append(&build_pages(2)[1]), Err(StoreError::Busy));
    let mut link = Link::new(link.stream);
    send_frame(&mut link, 3);
    let frames: Vec<_> = log::frames_in_stream(&link.stream.delivered).collect();
    assert_eq!(frames, [(1, &build_frame(1)[..]), (3, &build_frame(3)[..])]);
}
