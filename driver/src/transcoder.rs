//! The public interface for transcoding from Part 1 to HTJ2K.

use crate::cpu::transcode::TranscodeContext;
use crate::dispatch::Dispatcher;
use crate::parse::find_tile_parts;
use crate::{Completeness, Container, Decoder, Error};
use jphast_core::Codestream;

impl Decoder {
    /// Transcodes a JPEG 2000 Part 1 file to HTJ2K that decodes to exactly the same samples, lossy or not. Tiles,
    /// quantisation steps and boxes are preserved, quality layers are merged into one, and
    /// [irregularities](Self::irregularities) are corrected. If `container` is `None`, the output has boxes if `file`
    /// has.
    ///
    /// It transcodes the complete image on the CPU, whatever the region, the reduction and the backend are.
    ///
    /// ```
    /// # use jphast::{Component, Decoder, Format, Image, Settings};
    /// # let grey = Image::interleaved(Format::new(320, 240, vec![Component::unsigned(8)]), vec![7u8; 320 * 240])?;
    /// # let jp2 = jphast::encode(&grey, &Settings::default())?;
    /// let jph = Decoder::new().transcode(&jp2, None)?;
    /// assert_eq!(jphast::decode::<u8>(&jph)?, jphast::decode::<u8>(&jp2)?);
    /// # Ok::<(), jphast::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `file` is invalid, unsupported or truncated, or exceeds a limit; or if `container` is a bare codestream and
    /// dropping the boxes would change the meaning of the samples.
    pub fn transcode(&mut self, file: &[u8], container: Option<Container>) -> Result<Vec<u8>, Error> {
        let Dispatcher { parameters: parser, cpu_context, .. } = &mut self.dispatcher;
        let codestream = &Codestream::open(file)?;
        let window = codestream.resolve_request(0)?;
        let component_sizes = codestream.components().map(|component| component.within(window.area).area());
        parser.limits.check_samples(component_sizes.fold(0, u64::saturating_add))?;
        let scan = find_tile_parts(&file, codestream, &window, parser.limits, &mut self.tile_parts)?;
        self.completeness = Completeness::Complete;
        parser.irregularities = Default::default();
        parser.irregularities.add(codestream.irregularities());
        parser.irregularities.add(scan.irregularities);
        let context = TranscodeContext {
            input: file,
            codestream,
            view: window,
            tile_parts: &self.tile_parts,
            codestream_end: scan.end_offset,
            irregularities: &parser.irregularities,
            limits: parser.limits,
            simd: cpu_context.simd()?,
            workspaces: Default::default(),
        };
        context.transcode(container.unwrap_or(codestream.container()), cpu_context)
    }
}
