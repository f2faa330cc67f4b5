//! What the samples of a TIFF pixel mean, and how they map to the components of a JPH image.

use super::photometric::*;
use super::sample_format::{FLOAT, SIGNED, UNSIGNED, parse_sample_formats, parse_sample_type};
use crate::formats::alpha::has_declared_alpha;
use crate::formats::ifd::{Directory, Field, field_type, tag};
use crate::formats::palette::Palette;
use crate::formats::writer::select_stored_depth;
use anyhow::{Result, ensure};
use jphast::{Colour, Component, Format, LabEncoding, Metadata};

/// Values of ExtraSamples.
const UNSPECIFIED: u16 = 0;
const ASSOCIATED_ALPHA: u16 = 1;
const UNASSOCIATED_ALPHA: u16 = 2;

#[derive(PartialEq)]
pub struct PixelFormat {
    pub photometric: u16,
    /// The type of each stored sample.
    pub sample: Component,
    /// SampleFormat, for each sample.
    sample_formats: Vec<u16>,
    /// ExtraSamples, for each sample that follows the colour samples.
    extra_samples: Vec<u16>,
    /// ColorMap: all red, then all green, then all blue values. It is empty without a palette.
    colour_map: Vec<u16>,
}

impl PixelFormat {
    pub fn parse(directory: &Directory) -> Result<Self> {
        let sample_count = usize::from(directory.get_integer::<u16>(tag::SAMPLES_PER_PIXEL)?.unwrap_or(1));
        let default_photometric = if sample_count >= 3 { RGB } else { BLACK_IS_ZERO };
        let photometric = directory.get_integer(tag::PHOTOMETRIC)?.unwrap_or(default_photometric);
        let colour_count = count_colour_samples(photometric)?;
        ensure!(
            sample_count >= colour_count,
            "SamplesPerPixel is {sample_count}, but PhotometricInterpretation {photometric} requires {colour_count}"
        );
        let sample_formats = parse_sample_formats(directory, sample_count)?;
        // CIELab's a* and b* are signed regardless of SampleFormat, and become unsigned components.
        let is_integer_lab = photometric == CIE_LAB && !sample_formats.contains(&FLOAT);
        let sample =
            parse_sample_type(directory, if is_integer_lab { &[UNSIGNED] } else { &sample_formats }, sample_count)?;
        let extra_samples = parse_extra_samples(directory, photometric, sample_count - colour_count)?;
        let colour_map = if photometric == PALETTE { directory.get_integers(tag::COLOR_MAP)? } else { Vec::new() };
        let pixel_format = Self { photometric, sample, sample_formats, extra_samples, colour_map };
        pixel_format.check_colour_space(directory)?;
        Ok(pixel_format)
    }

    fn check_colour_space(&self, directory: &Directory) -> Result<()> {
        let Component { depth, signed, .. } = self.sample;
        let photometric = self.photometric;
        ensure!(
            !signed || matches!(photometric, WHITE_IS_ZERO | BLACK_IS_ZERO | RGB | SEPARATED),
            "PhotometricInterpretation {photometric} is supported only for unsigned integer samples"
        );
        match photometric {
            WHITE_IS_ZERO => ensure!(!self.is_premultiplied(), "WhiteIsZero with associated alpha is not supported"),
            PALETTE => {
                let count = self.colour_map.len();
                ensure!(depth <= 16, "a palette index of {depth} bits is not supported, expected at most 16");
                // tifffile writes an entry for each value of the 8- or 16-bit type of an index.
                ensure!(
                    count == 3 << depth || count == 3 << depth.next_multiple_of(8),
                    "ColorMap has {count} values, expected {}",
                    3 << depth
                );
                ensure!(
                    self.extra_samples.is_empty()
                        || self.make_palette().is_some_and(|palette| palette.channel == self.sample),
                    "a palette with extra samples is supported only if its colours have the samples' {depth} bits"
                );
            }
            SEPARATED => {
                let ink_set = directory.get_integer::<u16>(tag::INK_SET)?.unwrap_or(1);
                ensure!(ink_set == 1, "InkSet {ink_set} is not supported, expected 1 (CMYK)");
            }
            YCBCR => check_sycc(directory, depth)?,
            CIE_LAB | ICC_LAB => ensure!(matches!(depth, 8 | 16), "Lab has {depth} bits, expected 8 or 16"),
            ITU_LAB => ensure!(!directory.contains(tag::DECODE), "ITULab with a Decode tag is not supported"),
            _ => {}
        }
        Ok(())
    }

    /// Returns the pixel format that represents `format` most directly, or `None` if TIFF has none.
    pub fn default_for(format: &Format, metadata: &Metadata) -> Option<Self> {
        let component = format.components[0];
        let sample = Component { depth: select_default_depth(format, metadata), subsampling: [1, 1], ..component };
        let is_exact_unsigned = !sample.signed && sample.depth == component.depth;
        let lab_encoding = metadata.lab_encoding.unwrap_or(LabEncoding::default_for(sample.depth));
        let photometric = match format.colour {
            Colour::Srgb => RGB,
            Colour::Cmyk => SEPARATED,
            Colour::Sycc if is_exact_unsigned => YCBCR,
            Colour::Lab if is_exact_unsigned && sample.depth <= 16 => match lab_encoding {
                encoding if encoding == LabEncoding::for_tiff(sample.depth) => CIE_LAB,
                encoding if encoding == LabEncoding::default_for(sample.depth) => ITU_LAB,
                _ => return None,
            },
            Colour::Grey | Colour::Bayer(_) | Colour::Unknown => BLACK_IS_ZERO,
            _ => return None,
        };
        let mut extra_samples =
            vec![UNSPECIFIED; format.components.len().checked_sub(count_colour_samples(photometric).ok()?)?];
        if let Some(last) = extra_samples.last_mut().filter(|_| has_declared_alpha(format, metadata)) {
            *last = if format.alpha { UNASSOCIATED_ALPHA } else { ASSOCIATED_ALPHA };
        }
        let sample_format = match sample {
            Component { float: true, .. } => FLOAT,
            Component { signed: true, .. } => SIGNED,
            _ => UNSIGNED,
        };
        let sample_formats = vec![sample_format; format.components.len()];
        Some(Self { photometric, sample, sample_formats, extra_samples, colour_map: Vec::new() })
    }

    /// The inverse of [`Self::parse`].
    pub fn write_tags(&self, directory: &mut Directory) {
        let depths = vec![u16::from(self.sample.depth); self.sample_count()];
        let fields = [
            (tag::PHOTOMETRIC, &[self.photometric][..]),
            (tag::SAMPLES_PER_PIXEL, &[self.sample_count() as u16]),
            (tag::BITS_PER_SAMPLE, &depths),
            (tag::SAMPLE_FORMAT, &self.sample_formats),
            (tag::EXTRA_SAMPLES, &self.extra_samples),
            (tag::COLOR_MAP, &self.colour_map),
        ];
        for (tag, values) in fields.into_iter().filter(|(_, values)| !values.is_empty()) {
            directory.insert(tag, Field::from_shorts(values));
        }
        if self.photometric == YCBCR {
            let range: Vec<_> =
                compute_full_range(self.sample.depth).into_iter().flat_map(|value| [value, 1]).collect();
            directory.insert(tag::REFERENCE_BLACK_WHITE, Field::from_longs(field_type::RATIONAL, &range));
            directory.insert(tag::YCBCR_SUBSAMPLING, Field::from_shorts(&[1, 1]));
        }
    }

    pub fn sample_count(&self) -> usize {
        self.sample_formats.len()
    }

    /// Returns the index within `extra_samples` of the first alpha.
    fn find_alpha(&self) -> Option<usize> {
        self.extra_samples.iter().position(|meaning| matches!(*meaning, ASSOCIATED_ALPHA | UNASSOCIATED_ALPHA))
    }

    /// Returns the number of samples from the first alpha to the end of a pixel; 0 without alpha.
    pub fn count_samples_from_alpha(&self) -> usize {
        self.find_alpha().map_or(0, |index| self.extra_samples.len() - index)
    }

    pub fn count_alphas(&self) -> usize {
        self.extra_samples.iter().filter(|meaning| matches!(**meaning, ASSOCIATED_ALPHA | UNASSOCIATED_ALPHA)).count()
    }

    pub fn is_premultiplied(&self) -> bool {
        self.find_alpha().is_some_and(|index| self.extra_samples[index] == ASSOCIATED_ALPHA)
    }

    /// Returns `None` if it is not Lab, or has the default encoding of JPH.
    pub fn lab_encoding(&self) -> Option<LabEncoding> {
        matches!(self.photometric, CIE_LAB | ICC_LAB).then(|| LabEncoding::for_tiff(self.sample.depth))
    }

    /// Returns the format of the JPH image.
    pub fn to_format(&self, width: u32, height: u32) -> Format {
        let palette_components = self.make_palette().map(|palette| palette.list_components());
        let components = palette_components.unwrap_or_else(|| vec![self.sample; self.sample_count()]);
        let colour = match self.photometric {
            RGB | PALETTE => Colour::Srgb,
            SEPARATED => Colour::Cmyk,
            YCBCR => Colour::Sycc,
            CIE_LAB | ICC_LAB | ITU_LAB => Colour::Lab,
            _ => Colour::Grey,
        };
        let alpha = self.find_alpha().is_some() && !self.is_premultiplied();
        Format { colour, alpha, ..Format::new(width, height, components) }
    }

    /// Returns the palette, if there is one. Its colours have 8 bits if the ColorMap has scaled 8-bit values.
    pub fn make_palette(&self) -> Option<Palette> {
        let entry_count = Some(self.colour_map.len() / 3).filter(|&count| count > 0)?;
        let values = &self.colour_map;
        // Like libtiff, assume that a map without any value above 255 was not scaled to 16 bits.
        let is_unscaled = values.iter().all(|&value| value < 256);
        let is_scaled = values.iter().all(|value| value % 256 == 0) || values.iter().all(|value| value % 257 == 0);
        let values = (0..entry_count).flat_map(|index| values[index..].iter().step_by(entry_count));
        let entries: Vec<_> = match (is_unscaled, is_scaled) {
            (true, _) => values.map(|&value| value as u8).collect(),
            (_, true) => values.map(|&value| (value >> 8) as u8).collect(),
            _ => values.flat_map(|value| value.to_ne_bytes()).collect(),
        };
        let channel = Component::unsigned(if is_unscaled || is_scaled { 8 } else { 16 });
        let extra_sample_count = self.extra_samples.len();
        Some(Palette { entries, channel_count: 3, channel, index: self.sample, extra_sample_count })
    }
}

/// Returns BitsPerSample for `format`. An image with alpha is packed, as opaque is the largest value of those bits.
pub fn select_default_depth(format: &Format, metadata: &Metadata) -> u8 {
    if has_declared_alpha(format, metadata) { format.components[0].depth } else { select_stored_depth(format) }
}

/// Returns the meaning of each of the `count` samples that follow the colour samples.
fn parse_extra_samples(directory: &Directory, photometric: u16, count: usize) -> Result<Vec<u16>> {
    let mut meanings = directory.get_integers(tag::EXTRA_SAMPLES)?;
    if meanings.is_empty() && count == 1 {
        if directory.get_integer::<u16>(tag::MATTEING)? == Some(1) {
            meanings.push(ASSOCIATED_ALPHA);
        } else if photometric == RGB {
            meanings.push(UNASSOCIATED_ALPHA);
        }
    }
    // The listed samples are the last ones of a pixel.
    meanings.truncate(count);
    Ok(std::iter::repeat_n(UNSPECIFIED, count - meanings.len()).chain(meanings).collect())
}
