//! `jphast transcode`: JPEG 2000 Part 1 to HTJ2K, with the same decoded samples.

mod notes;

use crate::arguments::TranscodeArgs;
use crate::conversions::{ExtensionRules, FileConversion, plan_conversions};
use crate::decode_errors::ErrorContext;
use crate::errors::PathContext;
use crate::formats::{self, losses};
use crate::input;
use crate::outputs::sync_and_evict;
use crate::summary::Outcome;
use crate::verify::compare_transcoded;
use anyhow::{Context, Result, ensure};
use jphast::{Backend, Container};
use std::io::Write;
use std::path::Path;

pub fn run(arguments: &TranscodeArgs) -> Result<()> {
    let rules = ExtensionRules {
        inputs: formats::JPEG2000_EXTENSIONS,
        outputs: formats::HTJ2K_EXTENSIONS,
        directory_default: "jph",
        stdout_default: "jph",
    };
    let plan = plan_conversions(&arguments.files, &rules)?;
    let execution = &arguments.execution;
    ensure!(execution.backend != Backend::Cuda, "cannot use the GPU: it does not transcode");
    let container = formats::select_container(plan.output_extension);
    plan.run_conversions(execution.divide_threads(plan.conversions.len()), &|conversion, thread_count| {
        transcode_file(conversion, container, thread_count, arguments)
    })
}

fn transcode_file(
    conversion: &FileConversion,
    container: Container,
    thread_count: usize,
    arguments: &TranscodeArgs,
) -> Result<Outcome> {
    let is_skipped = conversion.can_skip(&arguments.files);
    if is_skipped && !arguments.verify {
        return Ok(Outcome::Skipped);
    }
    let outputs = if is_skipped {
        None
    } else {
        Some(conversion.check_output_paths(vec![conversion.output.clone()], &arguments.files)?)
    };
    let create_decoder = || arguments.limits.create_decoder().threads(thread_count);
    let mut stream = input::open_stream(&conversion.input).with_path(&conversion.input)?;
    let original = input::read_remaining(&mut stream).with_path(&conversion.input)?;
    let error_context = ErrorContext { path: &conversion.input, source: &original, allows_truncation: false };
    let name_input = |error| error_context.explain(error);
    let mut transcoder = create_decoder();
    let transcoded = transcoder.transcode(&original, Some(container)).map_err(name_input)?;
    let mut verify_output = |path: &Path| {
        compare_transcoded(&original, &transcoded, path, &create_decoder)
            .with_context(|| format!("it does not match {}", conversion.input.display()))
    };

    let Some(outputs) = outputs else {
        sync_and_evict(&conversion.output).with_path(&conversion.output)?;
        verify_output(&conversion.output).with_path(&conversion.output)?;
        return Ok(Outcome::Skipped);
    };
    formats::note_sidecars(&conversion.input);
    if container == Container::Codestream && !arguments.drop_metadata {
        losses::check_codestream_preserves_boxes(&original).with_path(&conversion.input)?;
    }
    notes::note_changes(&conversion.input, &original, &transcoded, transcoder.irregularities()).map_err(name_input)?;
    let outputs = outputs.with_sync(arguments.verify);
    let pending = outputs.write_temporary(&mut |_, writer| Ok(writer.write_all(&transcoded)?))?;
    if arguments.verify {
        pending.verify(&mut verify_output)?;
    }
    pending.persist()?;
    Ok(Outcome::Converted)
}
