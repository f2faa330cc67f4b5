//! The timed stages of `tests/check-gpu`: `time_gpu STAGE [--quick]`.
//!
//! `--quick` makes the work small enough to simulate, and the times meaningless.

mod bandwidth;
mod baseline;
mod blocks;
mod device;
mod targets;
mod workload;

use device::BenchResult;
use jphast::Backend;
use jphast::cuda::cust;
use workload::{Location, Run, Workload, list_workloads};

fn print_rates(workload: &Workload, setting: &str, run: Run) -> BenchResult<()> {
    let [encode, decode] = workload.measure(run)?.map(|seconds| workload.sample_rate(seconds));
    println!("{}, {setting}: encode {encode:.2}, decode {decode:.2} GS/s", workload.name);
    Ok(())
}

/// Prints the rates at several batch sizes, of which 0 is the default.
fn sweep_batch_size(workload: &Workload, repeat_count: u32) -> BenchResult<()> {
    [0, 128, 256, 512, 1024, 2048].into_iter().try_for_each(|mebibytes: u32| {
        let run = Run { batch_bytes: mebibytes << 20, ..workload.run_at(Location::Device, repeat_count) };
        print_rates(workload, &format!("batches of {mebibytes} MiB"), run)
    })
}

/// Prints the CPU's rates on 1 to 16 threads, for one frame and for a batch. One thread gives `cpu_rate`.
fn measure_cpu_scaling(workload: &Workload, repeat_count: u32) -> BenchResult<()> {
    for thread_count in [1, 2, 4, 8, 16] {
        for frame_count in [1, workload.frame_count.min(2 * thread_count)] {
            let run = Run {
                backend: Backend::Cpu,
                thread_count,
                frame_count,
                ..workload.run_at(Location::Pageable, repeat_count)
            };
            print_rates(workload, &format!("{frame_count} frames on {thread_count} CPU threads"), run)?;
        }
    }
    Ok(())
}

/// Runs about a default batch at once in each direction, for a profiler.
fn run_one_batch(workload: &Workload) -> BenchResult<()> {
    let run = Run { frame_count: workload.frame_count.min(4), ..workload.run_at(Location::Device, 0) };
    workload.measure(run).map(drop)
}

fn main() -> BenchResult<()> {
    let stage = std::env::args().nth(1).unwrap_or_default();
    let is_quick = std::env::args().any(|argument| argument == "--quick");
    let repeat_count = if is_quick { 1 } else { 3 };
    if stage == "targets" {
        targets::measure_fixed_costs()?;
    }
    cust::init(cust::CudaFlags::empty())?;
    let _context = cust::context::Context::new(cust::device::Device::get_device(0)?)?;
    let eight_bit =
        std::iter::once_with(|| list_workloads(is_quick)).flatten().filter(|workload| workload.depth() == 8);
    match &stage[..] {
        "targets" => targets::check_targets(is_quick, repeat_count),
        "files" => baseline::check_files(),
        "sweep" => eight_bit.step_by(2).try_for_each(|workload| sweep_batch_size(&workload, repeat_count)),
        "scaling" => eight_bit.take(1).try_for_each(|workload| measure_cpu_scaling(&workload, repeat_count)),
        "profile" => eight_bit.take(2).try_for_each(|workload| run_one_batch(&workload)),
        _ => Err(format!("the stage must be targets, files, sweep, scaling or profile, got {stage:?}").into()),
    }
}
