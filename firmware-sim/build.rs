//! Sets the simulator's defmt log level, and the linker scripts of the Cortex-M programs.

fn main() {
    println!("cargo::rerun-if-changed=cortex-m/memory.x");
    if cfg!(feature = "simulator") {
        println!("cargo::rustc-env=DEFMT_LOG=info");
    }
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "none") {
        // `rustc-link-search` would also apply to dependent crates, where it could shadow their own `memory.x`.
        println!("cargo::rustc-link-arg-examples=-L{}/cortex-m", env!("CARGO_MANIFEST_DIR"));
        println!("cargo::rustc-link-arg-examples=-Tlink.x");
        println!("cargo::rustc-link-arg-examples=-Tdefmt.x");
    }
}
