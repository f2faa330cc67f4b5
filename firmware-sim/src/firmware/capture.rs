//! Passes lines from the capture interrupt to the main loop. Buffers circulate between a queue of free buffers and a
//! queue of filled ones, so no line is copied.

use core::fmt;
use embedded_hal::digital::InputPin;
use heapless::spsc::{Consumer, Producer, Queue};
use jphast_core::camera::Setup;

/// The maximum number of line buffers.
pub const MAX_LINE_BUFFERS: usize = 32;

/// A heapless queue holds one element fewer than its size.
const QUEUE_SIZE: usize = MAX_LINE_BUFFERS + 1;

/// Returns the number of bytes that the [`PixelPort`] must receive for each line: its samples and any padding.
pub const fn compute_line_buffer_len(setup: &Setup) -> usize {
    if setup.line_stride == 0 { setup.line_len() } else { setup.line_stride as usize }
}

/// A captured line.
#[derive(Debug)]
pub struct Line<'buffer> {
    pub frame_number: u32,
    /// The index of the line in its frame.
    pub index: u32,
    /// The number of bytes received into `buffer`.
    pub len: usize,
    pub buffer: &'buffer mut [u8],
}

/// A parallel or CSI camera port with its DMA channel. embedded-hal has no trait for these.
pub trait PixelPort<'buffer> {
    /// Starts to transfer the next line into `buffer`.
    fn start(&mut self, buffer: &'buffer mut [u8]);
    /// Stops the transfer, and returns its buffer and the number of bytes received, or `None` if none was started.
    fn stop(&mut self) -> Option<(&'buffer mut [u8], usize)>;
}

/// The sensor's synchronisation signals, which are active high.
#[derive(Debug)]
pub struct SyncPins<Pin> {
    /// High during a frame.
    pub frame_valid: Pin,
    /// High during a line.
    pub line_valid: Pin,
}

/// The storage of the two queues. It must outlive the [`Capture`] and the [`LineReceiver`].
pub struct Queues<'buffer> {
    free: Queue<&'buffer mut [u8], QUEUE_SIZE>,
    filled: Queue<Line<'buffer>, QUEUE_SIZE>,
}

impl<'buffer> Queues<'buffer> {
    /// Divides `memory` into buffers of `line_len` bytes. At most [`MAX_LINE_BUFFERS`] are used.
    pub fn new(memory: &'buffer mut [u8], line_len: usize) -> Self {
        let mut free = Queue::new();
        let _ = memory.chunks_exact_mut(line_len.max(1)).try_for_each(|buffer| free.enqueue(buffer));
        Self { free, filled: Queue::new() }
    }

    /// Returns the interrupt's end and the main loop's end of the queues. The sensor's next frame gets
    /// `first_frame_number`.
    pub fn split<Pin, Port>(
        &mut self,
        pins: SyncPins<Pin>,
        port: Port,
        first_frame_number: u32,
    ) -> (Capture<'_, 'buffer, Pin, Port>, LineReceiver<'_, 'buffer>) {
        let (free_producer, free_consumer) = self.free.split();
        let (filled_producer, filled_consumer) = self.filled.split();
        let capture = Capture {
            pins,
            was_frame_valid: false,
            was_line_valid: false,
            port,
            free: free_consumer,
            filled: filled_producer,
            // The first rising edge of frame valid increments this.
            frame_number: first_frame_number.wrapping_sub(1),
            line_index: 0,
        };
        (capture, LineReceiver { free: free_producer, filled: filled_consumer, first_frame_number })
    }
}

/// The state of the capture interrupt. It assigns the frame numbers, one for each rising edge of frame valid.
pub struct Capture<'queue, 'buffer, Pin, Port> {
    pins: SyncPins<Pin>,
    was_frame_valid: bool,
    was_line_valid: bool,
    port: Port,
    free: Consumer<'queue, &'buffer mut [u8]>,
    filled: Producer<'queue, Line<'buffer>>,
    frame_number: u32,
    line_index: u32,
}

impl<'buffer, Pin: InputPin, Port: PixelPort<'buffer>> Capture<'_, 'buffer, Pin, Port> {
    /// Handles an edge. Call it on both edges of both [`SyncPins`]. A line is lost if no buffer is free, which the main
    /// loop detects from the gap in the line indices.
    pub fn on_edge(&mut self) {
        let is_frame_valid = self.pins.frame_valid.is_high().unwrap_or(false);
        let is_line_valid = self.pins.line_valid.is_high().unwrap_or(false);
        if is_frame_valid && !self.was_frame_valid {
            self.frame_number = self.frame_number.wrapping_add(1);
            self.line_index = 0;
        }
        if is_line_valid && !self.was_line_valid {
            self.start_line();
        } else if !is_line_valid && self.was_line_valid {
            self.finish_line();
        }
        self.was_frame_valid = is_frame_valid;
        self.was_line_valid = is_line_valid;
    }

    fn start_line(&mut self) {
        if let Some(buffer) = self.free.dequeue() {
            self.port.start(buffer);
        }
    }

    fn finish_line(&mut self) {
        if let Some((buffer, len)) = self.port.stop() {
            // This cannot fail, because the queue has capacity for every buffer.
            let _ = self.filled.enqueue(Line { frame_number: self.frame_number, index: self.line_index, len, buffer });
        }
        self.line_index += 1;
    }
}

/// The main loop's end of the queues.
pub struct LineReceiver<'queue, 'buffer> {
    free: Producer<'queue, &'buffer mut [u8]>,
    filled: Consumer<'queue, Line<'buffer>>,
    pub(super) first_frame_number: u32,
}

impl<'buffer> LineReceiver<'_, 'buffer> {
    /// Returns the number of buffers that are available to the interrupt.
    pub fn free_buffer_count(&self) -> usize {
        self.free.len()
    }

    pub(super) fn peek(&self) -> Option<&Line<'buffer>> {
        self.filled.peek()
    }

    pub(super) fn dequeue(&mut self) -> Option<Line<'buffer>> {
        self.filled.dequeue()
    }

    /// Returns the buffer of `line` to the interrupt.
    pub(super) fn release(&mut self, line: Line<'buffer>) {
        // This cannot fail, because the queue has capacity for every buffer.
        let _ = self.free.enqueue(line.buffer);
    }

    pub(super) fn discard_next(&mut self) {
        if let Some(line) = self.dequeue() {
            self.release(line);
        }
    }
}

impl fmt::Debug for Queues<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Queues").finish_non_exhaustive()
    }
}

impl<Pin, Port> fmt::Debug for Capture<'_, '_, Pin, Port> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Capture").field("frame_number", &self.frame_number).finish_non_exhaustive()
    }
}

impl fmt::Debug for LineReceiver<'_, '_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("LineReceiver").finish_non_exhaustive()
    }
}
