//! The firmware and the simulated board on a Cortex-M, with 16-bit coefficients. `firmware-sim/on-qemu` runs it.

#![cfg_attr(target_os = "none", no_std, no_main)]

#[cfg(target_os = "none")]
type Coefficient = i16;
#[cfg(target_os = "none")]
mod counter;
#[cfg(target_os = "none")]
mod simulation;
#[cfg(target_os = "none")]
mod usage;

#[cfg(not(target_os = "none"))]
fn main() {
    panic!("this program is for a Cortex-M");
}
