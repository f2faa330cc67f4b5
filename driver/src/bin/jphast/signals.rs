//! Ending the process on a signal, whatever its other threads are blocked on.

use crate::outputs::{directories, temporary};
use crate::summary;
use signal_hook::low_level::emulate_default_handler;
use std::ffi::c_int;
use std::sync::Once;
use std::time::Duration;
use std::{io, thread};

/// Cleaning up can block on a hung file system, or on the reader of standard error.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(1);

/// Starts a thread that waits for a termination signal, cleans up, and lets the signal end the process.
pub fn install_handler() {
    install_handler_with(|_| {});
}

/// As [`install_handler`], but the thread first calls `on_signal`, which may block to let the process finish its work.
pub fn install_handler_with(on_signal: fn(c_int)) {
    static REGISTRATION: Once = Once::new();
    let end_registration = || REGISTRATION.call_once(|| {});
    // The thread registers the signals itself, so they keep their default actions if it cannot start.
    let has_started = spawn_thread(Box::new(move || match wait_for_signal(end_registration) {
        Ok(signal) => {
            on_signal(signal);
            clean_up_and_terminate(signal);
        }
        Err(_) => end_registration(),
    }));
    if has_started {
        REGISTRATION.wait();
    }
}

/// Removes temporary files and unused directories, prints the summary, and ends the process by `signal`. All of that
/// takes at most [`CLEANUP_TIMEOUT`].
pub fn clean_up_and_terminate(signal: c_int) {
    let has_started = spawn_thread(Box::new(move || {
        temporary::remove_all_before_exit();
        directories::remove_unused();
        summary::print_interrupted();
        _ = emulate_default_handler(signal);
    }));
    if has_started {
        thread::sleep(CLEANUP_TIMEOUT);
    }
    _ = emulate_default_handler(signal);
}

/// Returns whether the thread has started.
fn spawn_thread(work: Box<dyn FnOnce() + Send>) -> bool {
    thread::Builder::new().spawn(work).is_ok()
}

#[cfg(unix)]
fn wait_for_signal(on_registered: impl FnOnce()) -> io::Result<c_int> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU, SIGXFSZ};
    let handled_signals =
        [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU, SIGXFSZ].into_iter().filter(|&signal| !is_ignored(signal));
    let mut signals = signal_hook::iterator::Signals::new(handled_signals)?;
    on_registered();
    // With SIGXFSZ caught, the write fails with EFBIG, which fails only that file.
    signals.forever().find(|&signal| signal != SIGXFSZ).ok_or(io::ErrorKind::BrokenPipe.into())
}

/// A signal that the parent ignores, as `nohup` does SIGHUP, must stay ignored.
#[cfg(unix)]
fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and with a null action the call only writes to it.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// `signal_hook` has no blocking interface on Windows.
#[cfg(not(unix))]
fn wait_for_signal(on_registered: impl FnOnce()) -> io::Result<c_int> {
    use signal_hook::consts::SIGINT;
    use std::sync::atomic::{AtomicBool, Ordering};
    let has_arrived = std::sync::Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(SIGINT, has_arrived.clone())?;
    on_registered();
    while !has_arrived.load(Ordering::Relaxed) {
        thread::sleep(Duration::from_millis(50));
    }
    Ok(SIGINT)
}
