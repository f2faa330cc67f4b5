//! `jphast receive`: stores the frames of an RTP stream (RFC 9828) as codestreams.
//!
//! One thread receives, so that a slow write or repair does not overflow the socket's buffer:
//!
//! | Thread | Module | Purpose |
//! |---|---|---|
//! | Receiving | `listener` | Reads the socket, and decides when to stop |
//! | | `session` | Selects one stream among the datagrams, and follows a sender that restarts |
//! | | `reorder` | Sorts the datagrams, and detects losses and duplicates |
//! | | `frame` | Concatenates their payloads to frames |
//! | Main | `recovery` | Checks each frame, and provides what it lacks from other frames |
//! | | `repair`, `fragments` | Rebuild a valid codestream from the remains of a frame |
//! | | `recorder` | Writes the files, and reports |

mod datagram;
mod fragments;
mod frame;
mod listener;
mod recorder;
mod recovery;
mod reorder;
mod repair;
mod session;
#[cfg(test)]
mod tests;

use crate::arguments::ReceiveArgs;
use crate::signals;
use crate::terminal::print_message;
use anyhow::{Context, Result};
use listener::{FrameSource, Listener};
use recorder::Recorder;
use recovery::Recovery;
use session::Limits;
use std::ffi::c_int;
use std::sync::OnceLock;
use std::time::Duration;

/// The time for storing the remaining frames after a signal.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

static STOP_SIGNAL: OnceLock<c_int> = OnceLock::new();

pub fn run(arguments: &ReceiveArgs) -> Result<()> {
    let limits = Limits { latency: Duration::from_millis(arguments.latency), max_len: arguments.max_frame_size << 20 };
    signals::install_handler_with(|signal| {
        _ = STOP_SIGNAL.set(signal);
        std::thread::sleep(SHUTDOWN_TIMEOUT);
    });
    let address = arguments.address;
    let listener = Listener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
    let mut recorder = Recorder::new(arguments)?;
    print_message(&format!("listening on {}", listener.get_address()?));

    let mut source = listener.start(limits, arguments.timeout, || STOP_SIGNAL.get().is_some())?;
    let store_result = store_frames(&mut source, Recovery::new(arguments.fill, limits.max_len), &mut recorder);
    let (counts, receive_result) = source.stop();
    let loss_result = recorder.print_summary(counts);
    let result = store_result.and(receive_result.context("cannot receive"));
    if let Some(&signal) = STOP_SIGNAL.get().filter(|_| result.is_ok()) {
        signals::clean_up_and_terminate(signal);
    }
    result.and(loss_result)
}

fn store_frames(source: &mut FrameSource, mut recovery: Recovery, recorder: &mut Recorder) -> Result<()> {
    while recorder.needs_frames()
        && let Some(frame) = source.receive_frame()
    {
        recovery.add_frame(frame, &mut |frame, outcome| recorder.record_frame(frame, outcome))?;
    }
    recovery.abandon_waiting_frames(&mut |frame, outcome| recorder.record_frame(frame, outcome))
}
