//! The UDP socket, and the thread that reads it.

use super::frame::Frame;
use super::session::{Limits, Session, SessionCounts};
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// The interval at which timeouts are checked while nothing arrives.
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// The most that one iteration adds to the session's clock. While this thread is stalled, a missing datagram may be
/// waiting in the socket, so that time must not count.
const MAX_CLOCK_STEP: Duration = Duration::from_millis(30);
/// The time for which the socket is still read after an interruption, so that what has already arrived is stored.
const DRAIN_TIME: Duration = Duration::from_millis(100);
/// Linux reduces this to `net.core.rmem_max`. macOS rejects sizes from about 7 MiB.
const SOCKET_BUFFER_LEN: usize = if cfg!(target_os = "linux") { 32 << 20 } else { 4 << 20 };

pub struct Listener {
    socket: UdpSocket,
}

#[derive(Default)]
struct SharedState {
    /// The memory of the frames in the channel.
    queued_len: AtomicUsize,
    is_closed: AtomicBool,
}

/// The main thread's end of the queue of frames.
pub struct FrameSource {
    frames: Receiver<Frame>,
    shared: Arc<SharedState>,
    thread: JoinHandle<(SessionCounts, io::Result<()>)>,
}

struct ReceiveLoop {
    socket: UdpSocket,
    session: Session,
    frames: Sender<Frame>,
    shared: Arc<SharedState>,
    max_queued_len: usize,
}

impl Listener {
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = UdpSocket::bind(address)?;
        socket.set_read_timeout(Some(POLL_INTERVAL))?;
        socket2::SockRef::from(&socket).set_recv_buffer_size(SOCKET_BUFFER_LEN)?;
        Ok(Self { socket })
    }

    pub fn get_address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// Starts a thread that receives until the stream has been idle for `timeout`, or `is_interrupted` returns true.
    pub fn start(
        self,
        limits: Limits,
        timeout: Option<Duration>,
        is_interrupted: fn() -> bool,
    ) -> io::Result<FrameSource> {
        let (sender, frames) = channel();
        let shared = Arc::<SharedState>::default();
        let mut receive_loop = ReceiveLoop {
            socket: self.socket,
            session: Session::new(limits),
            frames: sender,
            shared: shared.clone(),
            max_queued_len: limits.max_len,
        };
        let thread = thread::Builder::new().spawn(move || {
            let result = receive_loop.read_socket(timeout.unwrap_or(Duration::MAX), is_interrupted);
            receive_loop.session.finish();
            receive_loop.send_frames();
            (receive_loop.session.counts, result)
        })?;
        Ok(FrameSource { frames, shared, thread })
    }
}

impl ReceiveLoop {
    fn read_socket(&mut self, timeout: Duration, is_interrupted: fn() -> bool) -> io::Result<()> {
        let mut buffer = vec![0; u16::MAX.into()];
        let mut now = Duration::ZERO;
        let mut deadline = Duration::MAX;
        let mut previous_instant = Instant::now();
        while now < deadline && now - self.session.last_arrival() < timeout && !self.shared.is_closed.load(Relaxed) {
            let result = self.socket.recv_from(&mut buffer);
            let instant = Instant::now();
            now += (instant - previous_instant).min(MAX_CLOCK_STEP);
            previous_instant = instant;
            match result.map_err(|error| (error.kind(), error)) {
                Ok((len, sender)) => self.session.add_datagram(&buffer[..len], sender, now),
                Err((ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted, _)) => {}
                Err((_, error)) => return Err(error),
            }
            self.session.advance_to(now);
            self.send_frames();
            if is_interrupted() {
                deadline = deadline.min(now + DRAIN_TIME);
            }
        }
        Ok(())
    }

    /// Blocks while the queue is full. The datagrams that the system drops meanwhile are then reported as lost.
    fn send_frames(&mut self) {
        while let Some(frame) = self.session.frames.pop_front() {
            while self.shared.queued_len.load(Relaxed) > self.max_queued_len && !self.shared.is_closed.load(Relaxed) {
                thread::sleep(POLL_INTERVAL / 10);
            }
            self.shared.queued_len.fetch_add(frame.memory_len(), Relaxed);
            // The main thread closes the channel when it needs no more frames.
            _ = self.frames.send(frame);
        }
    }
}

impl FrameSource {
    /// Waits for the next frame. Returns `None` after the last.
    pub fn receive_frame(&mut self) -> Option<Frame> {
        self.frames.recv().ok().inspect(|frame| _ = self.shared.queued_len.fetch_sub(frame.memory_len(), Relaxed))
    }

    /// Ends the thread, and returns its counts and the socket's error, if any.
    pub fn stop(self) -> (SessionCounts, io::Result<()>) {
        self.shared.is_closed.store(true, Relaxed);
        drop(self.frames);
        self.thread.join().unwrap_or_else(|payload| std::panic::resume_unwind(payload))
    }
}
