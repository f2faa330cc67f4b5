//! The steps that individual and batch encoding share: opening, verifying and reporting.

use super::input::open_input;
use crate::arguments::EncodeArgs;
use crate::conversions::FileConversion;
use crate::errors::PathContext;
use crate::formats::InputImage;
use crate::outputs::{OutputSet, sync_and_evict};
use crate::terminal::{print_message, print_note};
use crate::verify::{ReferenceImage, compare_encoded};
use anyhow::{Context, Result, ensure};
use jphast::{Backend, Container, Encoder, Format, GpuError, Profile, Route, Settings};
use std::path::Path;

pub struct EncodeCommand<'a> {
    pub arguments: &'a EncodeArgs,
    settings: Settings,
}

impl<'a> EncodeCommand<'a> {
    /// Fails if the coding options are invalid for every image.
    pub fn new(arguments: &'a EncodeArgs, container: Container) -> Result<Self> {
        Ok(Self { arguments, settings: arguments.coding.make_settings(container)? })
    }

    pub fn create_encoder(&self) -> Encoder {
        self.arguments.execution.create_encoder(self.settings.clone())
    }

    /// Rate control and the GPU need the complete image.
    pub fn allows_strips(&self) -> bool {
        !self.arguments.coding.has_target_size() && self.arguments.execution.backend != Backend::Cuda
    }

    pub fn check_output_path(&self, conversion: &FileConversion) -> Result<OutputSet> {
        let outputs = conversion.check_output_paths(vec![conversion.output.clone()], &self.arguments.files)?;
        Ok(outputs.with_sync(self.arguments.verify))
    }

    /// Opens the input of `conversion`. If the target size depends on its frame rate, sets that in `encoder`.
    pub fn open_input(&self, conversion: &FileConversion, encoder: Option<&mut Encoder>) -> Result<InputImage> {
        let name = &conversion.name_input();
        let (image, frame_rate) = open_input(conversion, self.settings.container, self.arguments).with_path(name)?;
        let coding = &self.arguments.coding;
        if let Some(encoder) = encoder.filter(|_| coding.needs_input_frame_rate()) {
            encoder.set_settings(coding.apply_frame_rate(self.settings.clone(), frame_rate).with_path(name)?);
        }
        Ok(image)
    }

    /// With `--verify`, checks the output of an earlier run like a new one.
    pub fn verify_existing_output(
        &self,
        conversion: &FileConversion,
        encoder: &mut Encoder,
        thread_count: usize,
    ) -> Result<()> {
        if !self.arguments.verify {
            return Ok(());
        }
        sync_and_evict(&conversion.output).with_path(&conversion.output)?;
        let mut image = self.open_input(conversion, Some(encoder))?;
        if !self.arguments.coding.is_lossy() {
            return self
                .verify_output(conversion, (&mut image).into(), &conversion.output, thread_count)
                .with_path(&conversion.output);
        }
        // Lossy samples cannot prove which input they came from, so the input is encoded again.
        let name = &conversion.name_input();
        let expected = image.into_raster().with_path(name)?.encode(encoder).with_path(name)?;
        ensure!(
            std::fs::read(&conversion.output)? == expected,
            "{}: it differs from the result of encoding {} with these options",
            conversion.output.display(),
            name.display()
        );
        Ok(())
    }

    /// With `--verify`, compares the file at `path` with `reference`, which is the input of `conversion`.
    pub fn verify_output(
        &self,
        conversion: &FileConversion,
        reference: ReferenceImage,
        path: &Path,
        thread_count: usize,
    ) -> Result<()> {
        if !self.arguments.verify {
            return Ok(());
        }
        let describe_mismatch = || format!("it does not match {}", conversion.name_input().display());
        let mse = compare_encoded(reference, path, thread_count).with_context(describe_mismatch)?;
        ensure!(mse == 0.0 || self.arguments.coding.is_lossy(), "{}: its samples differ", describe_mismatch());
        if mse > 0.0 {
            let note = format!("the output is lossy, with an RMS error of {:.3}", mse.sqrt());
            print_note(&conversion.name_input(), &note);
        }
        Ok(())
    }

    /// Prints `route` with `--verbose`, or if a GPU that is present has failed and `route` differs from
    /// `previous_route`.
    pub fn report_backend(&self, conversion: &FileConversion, route: &Route, previous_route: Option<&Route>) {
        let has_gpu_failed =
            matches!(route, Route::CpuFallback(error @ GpuError::DriverCall { .. }) if !error.is_device_unavailable());
        if self.arguments.verbose || (has_gpu_failed && previous_route != Some(route)) {
            print_note(&conversion.name_input(), &format!("encoded on {route}"));
        }
    }

    /// With `--preset dicom`, prints the attributes that the DICOM data set around the codestream must have.
    pub fn report_dicom_attributes(&self, conversion: &FileConversion, format: &Format) {
        let coding = &self.arguments.coding;
        if coding.has_preset("dicom")
            && let Some(photometric) = jphast::photometric_interpretation(&format.as_ref(), !coding.no_colour_transform)
        {
            print_message(&format!(
                "{}: Transfer Syntax UID {}, Photometric Interpretation {photometric}",
                conversion.name_input().display(),
                Profile::DICOM_TRANSFER_SYNTAX
            ));
        }
    }
}
