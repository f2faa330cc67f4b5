//! Turns a panic into an error of one line, so that it fails one file and not the run.

use anyhow::{Result, anyhow};
use std::panic::{self, AssertUnwindSafe};

/// Prevents the default hook from printing the message that [`catch_panic`] returns.
pub fn silence_hook() {
    panic::set_hook(Box::new(|_| {}));
}

/// Runs `operation`. After a panic, the caller must not rely on any state that `operation` was changing.
pub fn catch_panic<T>(operation: impl FnOnce() -> T) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(operation)).map_err(|payload| {
        let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        anyhow!("internal error: {}", message.unwrap_or("a panic without a message"))
    })
}
