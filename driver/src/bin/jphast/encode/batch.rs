//! Encoding files through `Encoder::encode_all`, which can use a GPU.

use super::context::EncodeCommand;
use super::io_queue::{IoQueue, LoadedConversion};
use crate::conversions::FileConversion;
use crate::panics::catch_panic;
use crate::parallel::run_with_helpers;
use crate::raster::Raster;
use crate::summary;
use anyhow::Result;
use jphast::{Encoded, Encoder, Error};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::iter::once;
use std::sync::Arc;

type Images<'a> = &'a mut dyn Iterator<Item = Arc<Raster>>;
type Results<'a> = Box<dyn Iterator<Item = Result<Encoded, Error>> + 'a>;
/// `Encoder::encode_all`, or a test's replacement that panics.
type EncodeAll = for<'a> fn(&'a mut Encoder, Images<'a>) -> Results<'a>;

/// Records the outcome of each of `conversions` in the summary. Fails only if the requested GPU is unavailable.
pub fn encode_files(command: &EncodeCommand, conversions: &[FileConversion]) -> Result<()> {
    encode_files_with(command, conversions, |encoder, images| Box::new(encoder.encode_all(images)))
}

fn encode_files_with(command: &EncodeCommand, conversions: &[FileConversion], encode_all: EncodeAll) -> Result<()> {
    let queue = &IoQueue::new(command, conversions);
    let mut result = Ok(());
    run_with_helpers(queue.helper_count, &|| queue.run_helper(), &mut || {
        let batch = Batch { command, queue, encode_all, in_flight: RefCell::default() };
        // The helpers run until the queue is closed, so a panic must not skip that.
        result = catch_panic(|| batch.encode_queued_files()).flatten();
        queue.close();
    });
    result
}

struct Batch<'q, 'a> {
    command: &'a EncodeCommand<'a>,
    queue: &'q IoQueue<'a>,
    encode_all: EncodeAll,
    /// The files that the encoder has taken and has not returned results for, in order.
    in_flight: RefCell<VecDeque<LoadedConversion<'a>>>,
}

impl Batch<'_, '_> {
    fn encode_queued_files(&self) -> Result<()> {
        // Each iteration has at least one file in flight, so the loop ends even if every call of the encoder panics.
        for first_image in self {
            match catch_panic(|| self.encode_images(&mut once(first_image).chain(self))) {
                Ok(result) => result?,
                Err(_) => self.encode_individually(),
            }
        }
        Ok(())
    }

    /// Encodes `images`, which are those of the files in flight, and queues their results.
    fn encode_images(&self, images: Images) -> Result<()> {
        let mut encoder = self.command.create_encoder();
        let mut previous_route = None;
        for result in (self.encode_all)(&mut encoder, images) {
            let loaded = self.in_flight.borrow_mut().pop_front().expect("each image belongs to a file in flight");
            match &result {
                Ok(Encoded { route, .. }) => {
                    self.command.report_backend(loaded.conversion, route, previous_route.as_ref());
                    previous_route = Some(route.clone());
                }
                // Every other file would fail in the same way.
                Err(Error::Gpu(error)) if error.is_device_unavailable() => return Err(Error::Gpu(error.clone()).into()),
                Err(_) => {}
            }
            self.queue.push_result(loaded, result);
        }
        Ok(())
    }

    /// Encodes the files in flight one at a time after a panic, so that only the file that causes it fails.
    fn encode_individually(&self) {
        let mut encoder = self.command.create_encoder();
        for loaded in self.in_flight.take() {
            let result = loaded.conversion.run_isolated(|| {
                let mut images = once(Arc::clone(&loaded.raster));
                Ok((self.encode_all)(&mut encoder, &mut images).next().expect("each image has a result"))
            });
            match result {
                Ok(result) => self.queue.push_result(loaded, result),
                Err(panic_error) => {
                    // The panic may have left the encoder in an inconsistent state.
                    encoder = self.command.create_encoder();
                    summary::record_result(Err(panic_error));
                }
            }
        }
    }
}

/// Takes the queue's files, and adds them to those in flight.
impl Iterator for &Batch<'_, '_> {
    type Item = Arc<Raster>;

    fn next(&mut self) -> Option<Self::Item> {
        let loaded = self.queue.take_loaded()?;
        let raster = Arc::clone(&loaded.raster);
        self.in_flight.borrow_mut().push_back(loaded);
        Some(raster)
    }

    /// Assumes that every file is readable. The encoder uses the count only to decide whether to initialise CUDA.
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.queue.count_remaining(), None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arguments::EncodeArgs;
    use clap::{Args, Command, FromArgMatches};

    const PANICKING_WIDTH: u32 = 3;

    fn encode_all_or_panic<'a>(encoder: &'a mut Encoder, images: Images<'a>) -> Results<'a> {
        let check_width = |raster: &Arc<Raster>| assert_ne!(raster.format().width, PANICKING_WIDTH, "injected panic");
        Box::new(encoder.encode_all(images.inspect(check_width)))
    }

    #[test]
    fn encoder_panic_fails_only_its_file() {
        let directory = tempfile::tempdir().unwrap();
        let widths = [1, 2, PANICKING_WIDTH, 4, 5, 6];
        let conversions = widths.map(|width| {
            let input = directory.path().join(format!("{width}.pgm"));
            std::fs::write(&input, format!("P5 {width} 1 255\n{}", "x".repeat(width as usize))).unwrap();
            FileConversion::new(&input, &input.with_extension("jph"))
        });
        let command_line = ["encode", "--threads", "2", "unused.pgm", "unused.jph"];
        let matches = EncodeArgs::augment_args(Command::new("encode")).try_get_matches_from(command_line).unwrap();
        let arguments = EncodeArgs::from_arg_matches(&matches).unwrap();
        let command = EncodeCommand::new(&arguments, jphast::Container::Jph).unwrap();
        encode_files_with(&command, &conversions, encode_all_or_panic).unwrap();
        for (width, conversion) in widths.into_iter().zip(&conversions) {
            let file = std::fs::read(&conversion.output).ok();
            let decoded_width = file.map(|file| jphast::decode::<u8>(&file).unwrap().format().width);
            assert_eq!(decoded_width, (width != PANICKING_WIDTH).then_some(width), "width {width}");
        }
    }
}
