//! Encodes an image in memory with the core's camera encoder, which applies a stream limit exactly as firmware does.

use crate::backend::EncodeParameters;
use crate::image::ImageView;
use crate::memory::ensure_len;
use crate::parallel::PlaneReader;
use crate::{Colour, EncodeError, Error, Format, Quantisation, Settings, Simd};
use jphast_core::Config;
use jphast_core::block::Coefficient;
use jphast_core::camera::{Encoder, Packing, Pixels, Setup, Status};
use jphast_core::internal::pipeline::RowSource;

/// The number of bytes that one call of the camera encoder may output.
const OUTPUT_CHUNK_LEN: usize = 1 << 14;

/// A sample in [`Packing::U16`].
type PackedSample = [u8; 2];

/// Returns the setup for `image` if `parameters` have a stream limit, or are the camera settings with a target size.
/// With both, the lower limit applies.
pub(super) fn select_camera_setup(image: ImageView, parameters: &EncodeParameters) -> Result<Option<Setup>, Error> {
    let settings = &parameters.settings;
    let has_target_size = is_camera_with_target_size(settings);
    let target_size = if has_target_size { Config::new(image.format.as_ref(), settings)?.max_bytes() } else { None };
    let Some(limit) = target_size.into_iter().chain(parameters.stream_limit).min() else { return Ok(None) };
    if image.metadata.is_some() {
        return Err(Error::StreamLimit("an image without metadata"));
    }
    let setup = find_setup_for_format(image.format)
        .ok_or(Error::StreamLimit("grey, RGB, Bayer or 4:2:2 of up to 16 bits, unsigned and without alpha"))?;
    let setup = Setup { container: settings.container, ..setup };
    if !has_target_size && setup.settings() != *settings {
        return Err(Error::StreamLimit("the camera's settings"));
    }
    Ok(Some(setup.with_limit(limit)))
}

fn is_camera_with_target_size(settings: &Settings) -> bool {
    let Settings { quantisation, container, .. } = *settings;
    matches!(quantisation, Quantisation::Bytes(_) | Quantisation::BitsPerPixel(_))
        && *settings == Settings { quantisation, container, ..Settings::camera() }
}

/// Returns the default setup whose frames decode to `format`, if there is one.
fn find_setup_for_format(format: &Format) -> Option<Setup> {
    let depth = format.components[0].depth;
    if depth > Packing::U16.bits() {
        return None;
    }
    let bayer = format.colour.bayer_pattern().map(Pixels::Bayer);
    let pixel_formats = [Pixels::Grey, Pixels::Rgb, Pixels::Yuyv].into_iter().chain(bayer);
    pixel_formats
        .map(|pixels| Setup { depth, ..Setup::new(format.width, format.height, pixels, Packing::U16) })
        .find(|setup| setup.image_info().as_ref() == format.as_ref())
}

/// Encodes `image` with a `setup` from [`select_camera_setup`] into the empty `output`.
pub(super) fn encode_frame(
    image: ImageView,
    setup: &Setup,
    simd: Simd,
    workspace: &mut Vec<u8>,
    output: &mut Vec<u8>,
) -> Result<(), Error> {
    let workspace = ensure_len(workspace, setup.workspace_len(simd) as u64)?;
    let encode = if setup.has_i16_coefficients() { encode_lines::<i16> } else { encode_lines::<i32> };
    encode(image, setup, simd, workspace, output)
}

fn encode_lines<T: Coefficient>(
    image: ImageView,
    setup: &Setup,
    simd: Simd,
    workspace: &mut [u8],
    output: &mut Vec<u8>,
) -> Result<(), Error> {
    let mut encoder = Encoder::<T>::new(setup, simd, workspace)?;
    let mut line = vec![PackedSample::default(); setup.line_len() / size_of::<PackedSample>()];
    let mut chunk = [0; OUTPUT_CHUNK_LEN];
    image.with_reader(|reader| {
        for y in 0..setup.height {
            pack_line(image, reader, y, &mut line)?;
            let mut remaining = line.as_flattened();
            let mut status = Status::OutputFull;
            while status == Status::OutputFull {
                let progress = encoder.encode(remaining, &mut chunk)?;
                output.extend_from_slice(&chunk[..progress.written]);
                remaining = &remaining[progress.consumed..];
                status = progress.status;
            }
        }
        Ok(())
    })?
}

/// Fills `line` with row `y` of `image`, whose samples `reader` has, as a sensor would send it.
fn pack_line(image: ImageView, reader: &PlaneReader, y: u32, line: &mut [PackedSample]) -> Result<(), EncodeError> {
    // The first position of Y, Cb and Cr in a YUYV line, and the distance between their samples.
    const YUYV_OFFSETS: [usize; 3] = [0, 1, 3];
    const YUYV_PERIODS: [usize; 3] = [2, 4, 4];
    let components = &image.format.components;
    let components_per_plane = components.len() / image.planes.len();
    let sample_type = image.layout.sample;
    let is_yuyv = image.format.colour == Colour::Sycc;
    for (index, component) in components.iter().enumerate() {
        let line_offset = if is_yuyv { YUYV_OFFSETS[index] } else { index };
        let period = if is_yuyv { YUYV_PERIODS[index] } else { components.len() };
        let targets = line[line_offset..].iter_mut().step_by(period);
        let pixel_len = sample_type.bytes() * components_per_plane;
        let [width, _] = image.format.size_of(*component);
        let row = reader.row(index / components_per_plane, y, 0..width as usize * pixel_len);
        let sources = row[index % components_per_plane * sample_type.bytes()..].chunks(pixel_len);
        let (min, max) = component.range();
        for (x, (target, source)) in (0..).zip(targets.zip(sources)) {
            let value = sample_type.read_sample(source);
            if !(min..=max).contains(&value) {
                return Err(EncodeError::SampleOutOfRange { component: index as u16, x, y, value, min, max });
            }
            *target = (value as u16).to_le_bytes();
        }
    }
    Ok(())
}
