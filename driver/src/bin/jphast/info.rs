//! `jphast info`: prints the format, metadata and coding parameters of a JPEG 2000 file or codestream.

use crate::arguments::InfoArgs;
use crate::errors::PathContext;
use crate::input;
use crate::report::{Member, Object, print_file_report, print_report};
use crate::summary::AlreadyReported;
use crate::terminal::{print_message, print_note};
use anyhow::Result;
use jphast::{Bayer, BlockCoderType, Component, Container, Source};
use nojson::DisplayJson;
use std::path::Path;

/// A file that fails is reported, and the others continue.
pub fn run(arguments: &InfoArgs) -> Result<()> {
    let has_many_inputs = arguments.inputs.len() > 1;
    let mut result = Ok(());
    for path in &arguments.inputs {
        if let Err(error) = print_info(path, has_many_inputs, arguments.json) {
            print_message(&format!("{error:#}"));
            result = Err(AlreadyReported.into());
        }
    }
    result
}

fn print_info(path: &Path, has_many_inputs: bool, as_json: bool) -> Result<()> {
    let input = &input::open_compressed(path).with_path(path)?;
    let info = jphast::info(input).with_path(path)?;
    // The headers are still worth printing if the packets or the metadata are invalid.
    let note_error = |error: &jphast::Error| print_note(path, &error.to_string());
    let resolution_ends = jphast::resolution_ends(input).inspect_err(note_error).ok().map(describe_resolution_ends);
    let metadata = jphast::metadata(input).inspect_err(note_error).unwrap_or_default();
    // This can fail only with the error that has just been printed.
    let frame_metadata = jphast::frame_metadata(input).unwrap_or_default();
    let bayer_pattern = info.format.colour.bayer_pattern();
    let container = match (info.container, info.coders) {
        (Container::Codestream, _) => "codestream",
        (_, BlockCoderType::Part1) => "jp2",
        _ => "jph",
    };
    let components: Vec<_> = info.format.components.iter().map(describe_component).collect();
    let report: &[Member] = &[
        ("container", &container),
        ("block_coder", &info.coders.name()),
        ("bytes", &Source::size(&input)),
        ("width", &info.format.width),
        ("height", &info.format.height),
        ("origin", &info.format.origin),
        ("components", &components),
        ("colour", &if bayer_pattern.is_some() { "bayer" } else { info.format.colour.name() }),
        ("bayer", &bayer_pattern.map(Bayer::name)),
        ("alpha", &info.format.alpha),
        ("premultiplied_alpha", &info.is_premultiplied),
        ("palette", &info.has_palette),
        ("icc_profile", &info.has_profile),
        ("exif", &!metadata.exif.is_empty()),
        ("xmp", &!metadata.xmp.is_empty()),
        ("geojp2", &!metadata.geotiff.is_empty()),
        ("pixels_per_metre", &metadata.resolution),
        ("timestamp_us", &frame_metadata.timestamp_us),
        ("black_level", &frame_metadata.black_level),
        ("white_balance", &frame_metadata.white_balance.map(|gains| gains.map(|gain| f64::from(gain) / 1000.0))),
        ("wavelet", &if info.reversible { "5/3" } else { "9/7" }),
        ("colour_transform", &info.colour_transform),
        ("levels", &info.levels),
        ("layers", &info.layers),
        ("order", &info.order.name()),
        ("block", &info.block),
        ("tile", &info.tile),
        ("tiles", &info.tiles),
        ("precincts", &&info.precincts[..]),
        ("resolution_ends", &resolution_ends),
    ];
    if has_many_inputs { print_file_report(path, report, as_json) } else { print_report(report, as_json) }
}

fn describe_component(component: &Component) -> impl DisplayJson {
    let Component { depth, signed, float, subsampling } = component;
    nojson::json(move |formatter| {
        Object(&[("depth", depth), ("signed", signed), ("float", float), ("subsampling", subsampling)]).fmt(formatter)
    })
}

/// `prefix_lens[reduce]` is the number of bytes from the start of the file that `--reduce reduce` needs.
fn describe_resolution_ends(prefix_lens: Vec<u64>) -> Vec<impl DisplayJson> {
    let describe_end = |(reduce, bytes): (u64, u64)| {
        nojson::json(move |formatter| Object(&[("reduce", &reduce), ("bytes", &bytes)]).fmt(formatter))
    };
    (0..).zip(prefix_lens).map(describe_end).collect()
}
