//! Runs the reference codecs, OpenJPH and OpenJPEG, from the installation prefix that `JPHAST_PEERS` names.

use crate::data::{deinterleave_samples, load_image, resolve_workspace_path};
use crate::images::{TestImage, interleave_samples};
use jphast::{Colour, Component, Format, Quantisation, Settings};
use std::io::Cursor;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;
use tiff::decoder::DecodingResult;
use tiff::encoder::{TiffEncoder, colortype};

/// Returns the directory that contains the reference codecs' `bin`, `include` and `lib`.
pub fn reference_codec_prefix() -> PathBuf {
    let prefix = std::env::var_os("JPHAST_PEERS").expect("JPHAST_PEERS must name the prefix of OpenJPH and OpenJPEG");
    resolve_workspace_path(prefix)
}

/// Runs `command` and returns its standard output. Panics if it fails.
pub fn run_command(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    if !output.status.success() {
        panic!("{command:?}: {}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
    }
    output.stdout
}

/// A C++ program that links to the reference codecs, compiled in a temporary directory.
#[derive(Debug)]
pub struct CppProgram {
    directory: TempDir,
}

impl CppProgram {
    /// Compiles `source`, a path that is absolute or relative to this package, for this CPU.
    pub fn build(source: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(source);
        let prefix = reference_codec_prefix();
        let prefix = prefix.display();
        let paths = [format!("-I{prefix}/include"), format!("-L{prefix}/lib"), format!("-Wl,-rpath,{prefix}/lib")];
        let options = ["-std=c++17", "-O3", "-march=native", "-o", "program", "-lopenjph", "-lopenjp2"];
        run_command(Command::new("c++").current_dir(&directory).arg(source).args(options).args(paths));
        Self { directory }
    }

    /// Returns the path of the file `name` in the program's working directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Runs the program on `input` with the space-separated `arguments`, and returns its standard output.
    pub fn run(&self, input: &Path, arguments: &str) -> Vec<u8> {
        let mut command = Command::new(self.path("program"));
        run_command(command.current_dir(&self.directory).arg(input).args(arguments.split(' ')))
    }
}

/// Runs `tool` on `input` in a new temporary directory, and returns that directory.
fn run_tool(tool: &str, input_name: &str, input: &[u8], output_name: &str, options: &[String]) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join(input_name), input).unwrap();
    let mut command = Command::new(reference_codec_prefix().join("bin").join(tool));
    run_command(command.current_dir(&directory).args(["-i", input_name, "-o", output_name]).args(options));
    directory
}

#[derive(Clone, Copy)]
enum ByteOrder {
    BigEndian,
    LittleEndian,
}

/// Parses integers of `sample_len` bytes each.
fn parse_samples(bytes: &[u8], sample_len: usize, signed: bool, byte_order: ByteOrder) -> Vec<i32> {
    let unused_bits = 32 - 8 * sample_len;
    let append_byte = |value: i32, &byte: &u8| value << 8 | i32::from(byte);
    let parse_sample = |sample: &[u8]| {
        let value = match byte_order {
            ByteOrder::BigEndian => sample.iter().fold(0, append_byte),
            ByteOrder::LittleEndian => sample.iter().rfold(0, append_byte),
        };
        if signed { value << unused_bits >> unused_bits } else { value }
    };
    bytes.chunks(sample_len).map(parse_sample).collect()
}

/// Serialises `image` as little-endian planes, with the fewest bytes per sample that its depth allows.
fn write_raw_planes(image: &TestImage) -> Vec<u8> {
    let sample_len = usize::from(image.format().components[0].depth.div_ceil(8));
    image.samples().iter().flat_map(|sample| sample.to_le_bytes().into_iter().take(sample_len)).collect()
}

/// Returns the planar samples that OpenJPEG decodes from `data`.
pub fn openjpeg_decode(data: &[u8]) -> Vec<i32> {
    openjpeg_decode_with_format(data, &jphast::info(data).unwrap().format)
}

/// Returns the planar samples that OpenJPEG decodes from `data`, which must have `format`. jphast does not read `data`.
pub fn openjpeg_decode_with_format(data: &[u8], format: &Format) -> Vec<i32> {
    let input_name = if data[0] == 0xFF { "in.j2k" } else { "in.jph" };
    let directory = run_tool("opj_decompress", input_name, data, "out.pgx", &[]);
    let mut samples = Vec::new();
    for (index, component) in format.components.iter().enumerate() {
        let pgx = std::fs::read(directory.path().join(format!("out_{index}.pgx"))).unwrap();
        let (header, body) = pgx.split_at(pgx.iter().position(|&byte| byte == b'\n').unwrap() + 1);
        let [width, height] = format.size_of(*component);
        let sign = if component.signed { '-' } else { '+' };
        assert_eq!(String::from_utf8_lossy(header), format!("PG ML {sign} {} {width} {height}\n", component.depth));
        let sample_len = usize::from(component.depth.div_ceil(8)).next_power_of_two();
        samples.extend(parse_samples(body, sample_len, component.signed, ByteOrder::BigEndian));
    }
    samples
}

/// Encodes `image` to a Part 1 codestream with OpenJPEG: with the 9/7 wavelet at `bits_per_pixel`, or losslessly if that
/// is `None`. `extra_options` go to `opj_compress`.
pub fn openjpeg_encode(image: &TestImage, bits_per_pixel: Option<f32>, extra_options: &[&str]) -> Vec<u8> {
    let Format { width, height, components, .. } = image.format();
    let Component { depth, signed, .. } = components[0];
    let component_count = components.len();
    let sign = if signed { 's' } else { 'u' };
    let format_subsampling = |&Component { subsampling: [x, y], .. }| format!("{x}x{y}");
    let subsampling = components.iter().map(format_subsampling).collect::<Vec<_>>().join(":");
    let mut options = vec!["-F".into(), format!("{width},{height},{component_count},{depth},{sign}@{subsampling}")];
    if let Some(bits_per_pixel) = bits_per_pixel {
        let compression_ratio = component_count as f32 * f32::from(depth) / bits_per_pixel;
        options.extend(["-I".into(), "-r".into(), compression_ratio.to_string()]);
    }
    options.extend(extra_options.iter().map(ToString::to_string));
    let directory = run_tool("opj_compress", "in.rawl", &write_raw_planes(image), "out.j2k", &options);
    std::fs::read(directory.path().join("out.j2k")).unwrap()
}

/// Returns the extension of the only file format in which OpenJPH's tools support `components`.
fn select_openjph_extension(components: &[Component]) -> &'static str {
    match components {
        [grey] if grey.signed || grey.depth > 16 => "raw",
        [_] => "pgm",
        [first, second, _] if first == second => "ppm",
        [_, _, _] => "yuv",
        _ => "tif",
    }
}

/// Returns the planar samples that OpenJPH decodes from `data`.
pub fn openjph_decode(data: &[u8]) -> Vec<i32> {
    let format = jphast::info(data).unwrap().format;
    let Component { depth, signed, .. } = format.components[0];
    let extension = select_openjph_extension(&format.components);
    let output_name = format!("out.{extension}");
    let directory = run_tool("ojph_expand", "in.j2c", data, &output_name, &[]);
    let path = directory.path().join(output_name);
    match extension {
        "pgm" | "ppm" => load_image(&path).into_samples(),
        "tif" => deinterleave_samples(format, &read_tiff(&path)).into_samples(),
        _ => parse_samples(&std::fs::read(path).unwrap(), depth.div_ceil(8).into(), signed, ByteOrder::LittleEndian),
    }
}

/// Encodes `image` to a codestream with OpenJPH, with the options that are closest to `settings`.
pub fn openjph_encode(image: &TestImage, settings: &Settings) -> Vec<u8> {
    let format = image.format();
    let mut options = Vec::new();
    let mut add_option = |name: &str, value: String| options.extend([name.into(), value]);
    add_option("-num_decomps", settings.levels.to_string());
    add_option("-block_size", format_pair(settings.block));
    add_option("-prog_order", settings.order.name().into());
    add_option("-image_offset", format_pair(format.origin));
    add_option("-tile_offset", format_pair(settings.tile_origin));
    match settings.quantisation {
        Quantisation::Step(step) => add_option("-qstep", step.to_string()),
        Quantisation::Quality(quality) => add_option("-qfactor", quality.to_string()),
        _ => add_option("-reversible", "true".into()),
    }
    if let Some(tile_size) = settings.tile {
        add_option("-tile_size", format_pair(tile_size));
    }
    if !settings.precincts.is_empty() {
        add_option("-precincts", format_pairs(settings.precincts.iter().copied()));
    }

    let extension = select_openjph_extension(&format.components);
    let input = match extension {
        "pgm" | "ppm" => write_pnm(image),
        "tif" => write_rgba_tiff(image),
        _ => {
            let subsampling = format.components.iter().map(|component| component.subsampling.map(u32::from));
            add_option("-dims", format_pair([format.width, format.height]));
            add_option("-num_comps", format.components.len().to_string());
            add_option("-signed", format.components[0].signed.to_string());
            add_option("-bit_depth", format.components[0].depth.to_string());
            add_option("-downsamp", format_pairs(subsampling));
            write_raw_planes(image)
        }
    };
    let directory = run_tool("ojph_compress", &format!("in.{extension}"), &input, "out.j2c", &options);
    std::fs::read(directory.path().join("out.j2c")).unwrap()
}

fn format_pair([x, y]: [u32; 2]) -> String {
    format!("{{{x},{y}}}")
}

fn format_pairs(pairs: impl Iterator<Item = [u32; 2]>) -> String {
    pairs.map(format_pair).collect::<Vec<_>>().join(",")
}

fn write_pnm(image: &TestImage) -> Vec<u8> {
    let Format { width, height, components, .. } = image.format();
    let magic = if components.len() == 1 { "P5" } else { "P6" };
    let max_value = (1 << components[0].depth) - 1;
    let unused_bytes = usize::from(components[0].depth <= 8);
    let mut pnm = format!("{magic} {width} {height} {max_value}\n").into_bytes();
    for sample in interleave_samples::<u16>(image) {
        pnm.extend_from_slice(&sample.to_be_bytes()[unused_bytes..]);
    }
    pnm
}

fn write_rgba_tiff(image: &TestImage) -> Vec<u8> {
    let format = image.format();
    assert_eq!(format.colour, Colour::Srgb);
    assert_eq!(format.components, [Component::unsigned(8); 4]);
    let mut tiff = Cursor::new(Vec::new());
    let mut encoder = TiffEncoder::new(&mut tiff).unwrap();
    encoder.write_image::<colortype::RGBA8>(format.width, format.height, &interleave_samples(image)).unwrap();
    tiff.into_inner()
}

/// Returns the interleaved samples of an uncompressed TIFF file.
fn read_tiff(path: &Path) -> Vec<u16> {
    let mut decoder = tiff::decoder::Decoder::new(Cursor::new(std::fs::read(path).unwrap())).unwrap();
    match decoder.read_image().unwrap() {
        DecodingResult::U8(samples) => samples.into_iter().map(u16::from).collect(),
        DecodingResult::U16(samples) => samples,
        _ => panic!("{} has neither 8-bit nor 16-bit unsigned samples", path.display()),
    }
}
