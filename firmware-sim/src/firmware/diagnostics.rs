//! The logging macros: defmt on a microcontroller, or else the `log` crate, if its feature is enabled. Format strings
//! must be valid for both, so they use only `{}` and `{:?}`.

core::cfg_select! {
    all(feature = "defmt", target_os = "none") => {
        pub use defmt::{info, warn};
    }
    feature = "log" => {
        pub use log::{info, warn};
    }
    _ => {
        macro_rules! discard_message {
            ($($argument:tt)*) => {{
                let _ = format_args!($($argument)*);
            }};
        }
        pub(super) use {discard_message as info, discard_message as warn};
    }
}
