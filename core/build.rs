//! Sets a `cfg` for each property of the build that stable Rust does not expose.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(unoptimised, arm_dsp, arm_helium)");
    if env::var("OPT_LEVEL").is_ok_and(|level| level == "0") {
        println!("cargo::rustc-cfg=unoptimised");
    }
    detect_cortex_m_features();
}

fn detect_cortex_m_features() {
    let target = env::var("TARGET").unwrap_or_default();
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let has_any_flag =
        |names: &[&str]| target.starts_with("thumbv8m.main") && names.iter().any(|name| flags.contains(name));
    let has_helium = has_any_flag(&["cortex-m52", "cortex-m55", "cortex-m85", "+mve"]) && !flags.contains("-mve");
    if has_helium {
        println!("cargo::rustc-cfg=arm_helium");
    }
    // The DSP instructions are mandatory in Armv7E-M and with Helium, and optional in the Cortex-M33.
    if target.starts_with("thumbv7em") || has_helium || has_any_flag(&["+dsp"]) {
        println!("cargo::rustc-cfg=arm_dsp");
    }
}
