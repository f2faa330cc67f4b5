//! Reuses what depends only on the image format. In a stream of small images, computing it for each would take a
//! significant part of the time.

use crate::memory::VecOutput;
use crate::{EncodeError, Format};
use jphast_core::Config;
use jphast_core::internal::writer::CodestreamWriter;

/// Identifies the images that have the same geometry and steps, as long as the encoder's settings do not change.
/// The default value matches no image.
#[derive(Default)]
pub(super) struct FormatCacheKey {
    format: Option<Format>,
    /// The steps also depend on these two fields, which the format does not determine.
    has_alpha: bool,
    used_depth: Option<u8>,
}

impl FormatCacheKey {
    /// Sets the key to that of `config`, and returns whether it had that value already.
    pub fn compare_and_update(&mut self, config: &Config) -> bool {
        let image_info = config.image_info();
        let has_same_format = self.format.as_ref().is_some_and(|format| format.as_ref() == *image_info);
        if !has_same_format {
            self.format = Some(image_info.with_components(image_info.components.to_vec()));
        }
        let has_same_steps = self.has_alpha == config.has_alpha() && self.used_depth == config.used_depth();
        self.has_alpha = config.has_alpha();
        self.used_depth = config.used_depth();
        has_same_format && has_same_steps
    }
}

/// The boxes and the main header of the most recent image without metadata.
#[derive(Default)]
pub(super) struct HeaderCache {
    key: FormatCacheKey,
    bytes: Vec<u8>,
    /// `None` unless `bytes` is the complete header for `key`.
    writer: Option<CodestreamWriter>,
}

impl HeaderCache {
    /// Has the effect of [`Config::start_codestream`].
    pub fn start_codestream(&mut self, config: &Config, output: &mut Vec<u8>) -> Result<CodestreamWriter, EncodeError> {
        if config.has_metadata() {
            return Ok(config.start_codestream(&mut VecOutput(output))?);
        }
        let is_hit = self.key.compare_and_update(config);
        let writer = match self.writer.take() {
            Some(writer) if is_hit => writer,
            _ => {
                self.bytes.clear();
                config.start_codestream(&mut VecOutput(&mut self.bytes))?
            }
        };
        self.writer = Some(writer);
        output.extend_from_slice(&self.bytes);
        Ok(writer)
    }
}
