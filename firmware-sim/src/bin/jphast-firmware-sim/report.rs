//! Formats the results of a simulation as JSON or as a table.

use jphast_firmware_sim::board::{FrameReport, ResourceUsage, SimulationConfig};
use jphast_firmware_sim::firmware::{FrameStatus, log};
use serde_json::{Value, json};

pub struct SimulationResult {
    /// The contents of the store.
    pub store: Vec<u8>,
    pub frames: Vec<FrameReport>,
    pub usage: ResourceUsage,
}

/// Returns the value of the JSON key `fate`. Scripts depend on these strings.
pub fn describe_status(status: FrameStatus) -> &'static str {
    match status {
        FrameStatus::Lossless => "lossless",
        FrameStatus::Lossy => "lossy",
        FrameStatus::Unconfirmed => "unconfirmed: store failed after the seal",
        FrameStatus::Overrun => "dropped: line overrun",
        FrameStatus::SensorTimeout => "dropped: sensor silent",
        FrameStatus::SampleOutOfRange => "dropped: sample out of range",
        FrameStatus::StoreTimeout => "dropped: store stalled",
        FrameStatus::StoreFull => "dropped: store full",
        FrameStatus::PowerLost => "dropped: power lost",
        FrameStatus::StoreWriteProtected => "dropped: store write-protected",
        FrameStatus::StoreBadPage => "dropped: bad page in the store",
    }
}

/// Builds the JSON report. The values that only QEMU can measure are null after a native run. `instructions_per_sample`
/// is also null if every frame was dropped.
pub fn build_report(config: &SimulationConfig, result: &SimulationResult) -> Value {
    let SimulationResult { frames, usage, .. } = result;
    let if_emulated = |value: Value| if usage.flash_bytes > 0 { value } else { Value::Null };
    let dropped_count = frames.iter().filter(|frame| frame.status.is_dropped()).count();
    let sample_count = config.samples_per_frame() as f64 * (frames.len() - dropped_count) as f64;
    let instructions_per_sample = (10.0 * usage.instruction_count as f64 / sample_count).round() / 10.0;
    let other_ram_bytes = usage.state_bytes.max(usage.stack_bytes + usage.static_bytes);
    json!({
        "bytes": frames.iter().map(|frame| u64::from(frame.byte_count)).sum::<u64>(),
        "lossless": frames.iter().all(|frame| frame.status == FrameStatus::Lossless),
        "dropped_frames": dropped_count,
        "erased_frames": (config.wraps != 0).then(|| {
            let stored_count = frames.iter().filter(|frame| frame.status.is_stored()).count();
            stored_count.saturating_sub(log::frames(&result.store).count())
        }),
        "latency_lines": frames.iter().map(|frame| frame.latency_lines).max(),
        "queue_peak": frames.iter().map(|frame| frame.queue_peak).max(),
        "line_us": config.line_us,
        "ram_bytes": (config.workspace_len() + config.line_buffers_len()) as u64 + other_ram_bytes,
        "workspace_bytes": config.workspace_len(),
        "queue_bytes": config.line_buffers_len(),
        "stack_bytes": if_emulated(usage.stack_bytes.into()),
        "static_bytes": if_emulated(usage.static_bytes.into()),
        "flash_bytes": if_emulated(usage.flash_bytes.into()),
        "instructions_per_sample": if_emulated(instructions_per_sample.into()),
        "longest_call_instructions": if_emulated(usage.longest_call_instructions.into()),
        "frames": frames.iter().map(build_frame_report).collect::<Value>(),
    })
}

fn build_frame_report(frame: &FrameReport) -> Value {
    json!({
        "frame": frame.frame_number,
        "bytes": frame.byte_count,
        "latency_lines": frame.latency_lines,
        "queue_peak": frame.queue_peak,
        "fate": describe_status(frame.status),
    })
}

/// Formats the result of [`build_report`] as a list of totals, followed by a row for each frame.
pub fn format_table(report: &Value) -> String {
    let mut lines = Vec::new();
    for (key, value) in report.as_object().into_iter().flatten() {
        if !value.is_null() && !value.is_array() {
            lines.push(format!("{:<27}{value}", key.replace('_', " ")));
        }
    }
    lines.push("\nframe      bytes  latency  queue  status".into());
    for frame in report["frames"].as_array().into_iter().flatten() {
        let format_cell = |key: &str| frame[key].to_string();
        lines.push(format!(
            "{:>5} {:>10} {:>8} {:>6}  {}",
            format_cell("frame"),
            format_cell("bytes"),
            format_cell("latency_lines"),
            format_cell("queue_peak"),
            frame["fate"].as_str().unwrap_or_default()
        ));
    }
    lines.join("\n")
}
