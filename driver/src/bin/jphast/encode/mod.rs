//! `jphast encode`, of one file or of many.
//!
//! On the CPU, each worker thread reads, encodes and writes one file after another. If a GPU may be used, the files go
//! through the library's batch interface instead. A single or very large input is encoded on all threads.

mod batch;
mod context;
mod input;
mod io_queue;
mod single;

use crate::arguments::EncodeArgs;
use crate::conversions::{ExtensionRules, FileConversion, plan_encoding};
use crate::formats;
use crate::parallel::CodecPool;
use crate::summary::{self, Outcome};
use anyhow::Result;
use context::EncodeCommand;
use jphast::Backend;

/// An input file of more bytes than this is encoded on all threads, and not beside other files.
const MAX_CONCURRENT_FILE_LEN: u64 = 256 << 20;

pub fn run(arguments: &EncodeArgs) -> Result<()> {
    let EncodeArgs { files, coding, input_options, execution, .. } = arguments;
    let default_extension = if coding.has_preset("dicom") { "j2c" } else { "jph" };
    let rules = ExtensionRules {
        inputs: formats::list_input_extensions(input_options),
        outputs: formats::HTJ2K_EXTENSIONS,
        directory_default: default_extension,
        stdout_default: default_extension,
    };
    let mut plan = plan_encoding(arguments, &rules)?;
    let command = EncodeCommand::new(arguments, formats::select_container(plan.output_extension))?;
    let encoders = CodecPool::new();
    let run_conversion = |conversion: &FileConversion, thread_count| {
        encoders.with_codec(
            || command.create_encoder(),
            |encoder| {
                encoder.set_threads(thread_count);
                if conversion.can_skip(files) {
                    command.verify_existing_output(conversion, encoder, thread_count).map(|()| Outcome::Skipped)
                } else {
                    single::encode_file(&command, conversion, encoder, thread_count).map(|()| Outcome::Converted)
                }
            },
        )
    };

    // Without the feature, the constant condition also avoids compiling the batch interface.
    // All images of a batch have the same target size.
    let may_use_gpu = cfg!(feature = "cuda") && execution.backend != Backend::Cpu && !coding.needs_input_frame_rate();
    let is_single_file = plan.conversions.len() == 1;
    let mut batched_conversions = Vec::new();
    for conversion in std::mem::take(&mut plan.conversions) {
        // Without strips, a file can use the GPU only through the batch interface.
        let needs_batch = may_use_gpu && !command.allows_strips();
        if !needs_batch && (is_single_file || conversion.measure_input() > MAX_CONCURRENT_FILE_LEN) {
            summary::record_result(conversion.run_isolated(|| run_conversion(&conversion, execution.thread_count())));
        } else if may_use_gpu && !conversion.can_skip(files) {
            batched_conversions.push(conversion);
        } else {
            plan.conversions.push(conversion);
        }
    }
    if may_use_gpu {
        batch::encode_files(&command, &batched_conversions)?;
    }
    plan.run_conversions(execution.divide_threads(plan.count_conversions()), &run_conversion)
}
