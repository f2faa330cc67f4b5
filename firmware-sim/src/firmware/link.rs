//! A store that sends its pages to a receiver through embedded-io, and an SPI port with flow control for it.

use super::log;
use super::store::{PAGE_LEN, Page, Store, StoreError};
use embedded_hal::digital::InputPin;
use embedded_hal::spi::SpiDevice;
use embedded_io::{ErrorKind, ErrorType, Write, WriteReady};

/// A store that sends its pages to a byte stream, such as a UART, a USB endpoint or a socket.
///
/// It writes only while the stream is ready. It blocks only to flush the stream after a frame's commit record.
#[derive(Debug)]
pub struct Link<Stream> {
    /// The stream to the receiver.
    pub stream: Stream,
    page: Page,
    /// The number of bytes of `page` that the stream has accepted.
    sent_len: usize,
    needs_flush: bool,
}

impl<Stream: Write + WriteReady> Link<Stream> {
    /// Creates a link that has sent nothing.
    pub fn new(stream: Stream) -> Self {
        Self { stream, page: [0; PAGE_LEN], sent_len: PAGE_LEN, needs_flush: false }
    }

    /// Sends as much of the page as the stream accepts without blocking. Returns whether it is ready for more.
    fn send_page(&mut self) -> Result<bool, StoreError> {
        while self.stream.write_ready().or(Err(StoreError::Bus))? {
            if self.sent_len == PAGE_LEN {
                return Ok(true);
            }
            match self.stream.write(&self.page[self.sent_len..]) {
                Ok(0) | Err(_) => return Err(StoreError::Bus),
                Ok(len) => self.sent_len += len,
            }
        }
        Ok(false)
    }
}

impl<Stream: Write + WriteReady> Store for Link<Stream> {
    fn check_ready(&mut self) -> Result<(), StoreError> {
        if !self.send_page()? {
            return Err(StoreError::Busy);
        }
        if core::mem::take(&mut self.needs_flush) { self.stream.flush().or(Err(StoreError::Bus)) } else { Ok(()) }
    }

    fn append(&mut self, page: &Page) -> Result<(), StoreError> {
        self.check_ready()?;
        self.page = *page;
        self.sent_len = 0;
        self.needs_flush = log::has_commit_signature(page);
        self.send_page().map(drop)
    }
}

/// An SPI receiver with a ready pin, as a stream for [`Link`]. Each write is one transaction.
#[derive(Debug)]
pub struct SpiPort<Spi, Pin> {
    /// The bus to the receiver.
    pub spi: Spi,
    /// The receiver drives this low while it cannot accept a page.
    pub ready: Pin,
}

impl<Spi, Pin> ErrorType for SpiPort<Spi, Pin> {
    type Error = ErrorKind;
}

impl<Spi: SpiDevice, Pin: InputPin> Write for SpiPort<Spi, Pin> {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, ErrorKind> {
        let chunk = &bytes[..bytes.len().min(PAGE_LEN)];
        if !chunk.is_empty() {
            while !self.write_ready()? {}
            self.spi.write(chunk).or(Err(ErrorKind::Other))?;
        }
        Ok(chunk.len())
    }

    fn flush(&mut self) -> Result<(), ErrorKind> {
        Ok(())
    }
}

impl<Spi: SpiDevice, Pin: InputPin> WriteReady for SpiPort<Spi, Pin> {
    fn write_ready(&mut self) -> Result<bool, ErrorKind> {
        self.ready.is_high().or(Err(ErrorKind::Other))
    }
}
