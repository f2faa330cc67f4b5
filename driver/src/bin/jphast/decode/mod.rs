//! `jphast decode`, of one file or of many.

mod conversion;
mod decimation;
mod display;
mod file;
mod pixels;
mod preview;
mod rendering;
mod resume;
mod sequence;

use crate::arguments::{DecodeArgs, ThreadBudget};
use crate::conversions::{ExtensionRules, find_sequence, plan_conversions};
use crate::errors::UsageError;
use crate::formats::{self, OutputFormat};
use crate::parallel::CodecPool;
use crate::summary::Outcome;
use anyhow::Result;
use jphast::{Backend, Decoder};

/// Each worker's decoder has separate buffers on the GPU. This many saturate it while others read and write files.
const MAX_GPU_WORKERS: usize = 8;

pub fn run(arguments: &DecodeArgs) -> Result<()> {
    let rules = ExtensionRules {
        inputs: formats::JPEG2000_EXTENSIONS,
        outputs: &OutputFormat::list_extensions(),
        directory_default: "png",
        stdout_default: "pnm",
    };
    if let Some(sequence) = find_sequence(&arguments.files, &rules, OutputFormat::SEQUENCE_EXTENSIONS)? {
        return sequence::decode_sequence(&sequence, select_format(sequence.output_extension, arguments)?, arguments);
    }
    let plan = plan_conversions(&arguments.files, &rules)?;
    let output_format = select_format(plan.output_extension, arguments)?;
    let decoders = CodecPool::new();
    plan.run_conversions(divide_threads(arguments, plan.conversions.len()), &|file_conversion, thread_count| {
        if resume::can_skip(file_conversion, 1, output_format, arguments) {
            return Ok(Outcome::Skipped);
        }
        let decode_file = |decoder: &mut Decoder| {
            decoder.set_threads(thread_count);
            file::decode_file(file_conversion, output_format, decoder, arguments)
        };
        decoders.with_codec(|| arguments.create_decoder(), decode_file).map(|()| Outcome::Converted)
    })
}

/// Returns the format with `extension`, and checks that the options in `arguments` apply to it.
fn select_format(extension: &str, arguments: &DecodeArgs) -> Result<OutputFormat, UsageError> {
    match OutputFormat::from_extension(extension).expect("it is one of `rules.outputs`") {
        format if arguments.quality.is_some() && format != OutputFormat::Jpeg => {
            Err(UsageError(format!("--quality applies only to a JPEG output, not to {extension}")))
        }
        format if arguments.frame_rate.is_some() && format != OutputFormat::Y4m => {
            Err(UsageError(format!("--frame-rate applies only to a Y4M output, not to {extension}")))
        }
        format => Ok(format),
    }
}

fn divide_threads(arguments: &DecodeArgs, file_count: usize) -> ThreadBudget {
    let mut budget = arguments.execution.divide_threads(file_count);
    if arguments.execution.backend == Backend::Cuda {
        budget.worker_count = budget.worker_count.min(MAX_GPU_WORKERS);
    }
    budget
}
