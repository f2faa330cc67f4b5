//! Checks the GPU's speed against its targets, and measures the costs in `GpuOptions`.

use crate::device::{BenchResult, measure_min_seconds};
use crate::workload::{Location, Run, Workload, list_workloads};
use crate::{bandwidth, baseline, blocks};
use jphast::{Backend, Decoder, Encoder};
use jphast_tests::images::{draw_image, make_format};

/// The targets that have been missed.
#[derive(Default)]
struct MissedTargets {
    descriptions: Vec<String>,
}

impl MissedTargets {
    /// Prints `figure`, and records it unless it `is_met`.
    fn check(&mut self, title: &str, figure: String, is_met: bool) {
        println!("{title}: {figure}{}", if is_met { "" } else { " (missed)" });
        self.descriptions.extend((!is_met).then(|| format!("{title}: {figure}")));
    }
}

/// Prints the fixed costs that `Backend::Auto` assumes. Decoding runs second, so its start-up excludes `cuInit`.
pub fn measure_fixed_costs() -> BenchResult<()> {
    let tiny = draw_image(make_format(64, 64, 1, 8), |_, x, _| x.into());
    let mut encoder = Encoder::default().backend(Backend::Cuda);
    let mut decoder = Decoder::new().backend(Backend::Cuda);
    let mut file = Vec::new();
    let encoding =
        [1, 5].map(|repeat_count| measure_min_seconds(repeat_count, || Ok(encoder.encode_into(&tiny, &mut file)?)));
    let decoding =
        [1, 5].map(|repeat_count| measure_min_seconds(repeat_count, || Ok(decoder.decode::<u8>(&file).map(drop)?)));
    for (direction, [start_up, latency]) in [("encode", encoding), ("decode", decoding)] {
        println!("{direction} a tiny frame: first {:.3} s (start_up), later {:.6} s (latency)", start_up?, latency?);
    }
    Ok(())
}

/// Measures `workload` in both directions. `bus_rates` are the bytes per second, to and from the device.
fn check_workload(
    workload: &Workload,
    bus_rates: [f64; 2],
    repeat_count: u32,
    misses: &mut MissedTargets,
) -> BenchResult<()> {
    let on_device = workload.measure(workload.run_at(Location::Device, repeat_count))?;
    println!("{}: {:.1?} GS/s on the device", workload.name, on_device.map(|seconds| workload.sample_rate(seconds)));
    let baseline = baseline::time_nvjpeg2000(workload, repeat_count).inspect_err(|error| eprintln!("{error}")).ok();
    // Pinning memory is slow, and the bus needs fewer frames to be busy.
    let on_host =
        |location, frame_count| workload.measure(Run { frame_count, ..workload.run_at(location, repeat_count) });
    let pinned = on_host(Location::Pinned, workload.frame_count / 2)?;
    let pageable = on_host(Location::Pageable, workload.frame_count / 2)?;
    let one_pinned = on_host(Location::Pinned, 1)?;
    let one_pageable = on_host(Location::Pageable, 1)?;
    let frame_len = (workload.sample_count() * usize::from(workload.depth().div_ceil(8))) as f64;
    for (index, direction) in ["encode", "decode"].into_iter().enumerate() {
        let title = &format!("{direction} {}", workload.name);
        let rate = workload.sample_rate(on_device[index]);
        misses.check(title, format!("on the device {rate:.1} GS/s"), rate >= 50.0 || workload.is_tile);
        let ratio = baseline.map_or(f64::NAN, |seconds| seconds[index] / on_device[index]);
        misses.check(title, format!("{ratio:.2}x nvJPEG2000"), ratio >= 2.0);
        let percent = 100.0 * frame_len / pinned[index] / bus_rates[index];
        misses.check(title, format!("pinned {percent:.0}% of the bus"), percent >= 70.0);
        let milliseconds = [one_pinned[index], one_pageable[index]].map(|seconds| 1e3 * seconds);
        let figure = format!("one frame {:.2} ms pinned, {:.2} ms pageable", milliseconds[0], milliseconds[1]);
        misses.check(title, figure, milliseconds[0].max(milliseconds[1]) < 3.0);
        println!("{title}: pageable {:.1} GB/s (gpu_rate)", frame_len / pageable[index] / 1e9);
    }
    Ok(())
}

/// Fails if a target is missed, unless the work `is_quick`.
pub fn check_targets(is_quick: bool, repeat_count: u32) -> BenchResult<()> {
    let mut misses = MissedTargets::default();
    let bus_rates = bandwidth::measure_bandwidth(if is_quick { 1 << 12 } else { 1 << 28 }, repeat_count)?;
    let ratio = blocks::measure_speed_up(if is_quick { 2 } else { 1 << 13 }, repeat_count)?;
    misses.check("code blocks", format!("{ratio:.1}x the reference kernel"), ratio >= 30.0);
    for workload in list_workloads(is_quick) {
        check_workload(&workload, bus_rates, repeat_count, &mut misses)?;
    }
    if is_quick || misses.descriptions.is_empty() {
        Ok(())
    } else {
        Err(format!("{} targets are missed", misses.descriptions.len()).into())
    }
}
