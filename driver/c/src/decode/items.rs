//! Decoding of one or many files, each with its own input, options and layout.

use super::{jphast_decoder, jphast_request};
use crate::backend::to_backend_constant;
use crate::batch::{Job, Outcomes, group_jobs, jphast_result, reserve_staging, to_raw_items};
use crate::caller_image::{BoundImage, CallerImage};
use crate::footprint::{Access, Footprint};
use crate::image::jphast_image;
use crate::jphast_status;
use crate::last_error::{CallError, catch_errors};
use crate::metadata::jphast_metadata;
use crate::planes::{CopyDirection, jphast_plane};
use crate::pointers::{OutParameter, to_mut, to_ref};
use crate::source::{Input, jphast_source};
use core::mem::MaybeUninit;
use jphast::{Completeness, Error, Source};

/// A file to decode, and its result. Every field from `source` on may be 0.
#[repr(C)]
pub struct jphast_decode_item {
    pub request: jphast_request,
    /// The output, with the requirements of `jphast_decode`.
    pub image: jphast_image,
    /// If not null, replaces `file` and `size` of `request`.
    pub source: *const jphast_source,
    /// If not null, one element for each component, which replace `data`, `size`, `planar` and `stride` of `image`.
    pub planes: *const jphast_plane,
    /// Set to whether the image is incomplete because the file is truncated.
    pub is_partial: MaybeUninit<bool>,
    /// Set to the result.
    pub result: MaybeUninit<jphast_result>,
}

impl jphast_decode_item {
    pub fn new(request: jphast_request, image: jphast_image) -> Self {
        Self {
            request,
            image,
            source: core::ptr::null(),
            planes: core::ptr::null(),
            is_partial: MaybeUninit::uninit(),
            result: MaybeUninit::uninit(),
        }
    }

    /// # Safety
    /// `source` and `request.file` must be null, or valid during `'a`.
    unsafe fn get_input<'a>(&self) -> Result<Input<'a>, CallError> {
        // SAFETY: the caller guarantees that.
        unsafe {
            self.source
                .as_ref()
                .map_or_else(|| self.request.input().map(Input::Memory), |source| Ok(Input::Callbacks(source)))
        }
    }
}

type DecodeJob<'a> = Job<(jphast_request, Input<'a>)>;

/// A job whose output has been bound.
struct BoundJob<'a> {
    item_index: usize,
    input: Input<'a>,
    output: BoundImage<'a>,
}

impl jphast_decoder {
    /// # Safety
    /// The pointers of each item must be null, or valid as the API documents.
    pub(super) unsafe fn decode_items(&mut self, items: &mut [jphast_decode_item]) -> Result<(), CallError> {
        let mut outcomes = Outcomes::new(items.len());
        let mut jobs = Vec::new();
        let mut accesses = Vec::new();
        for (item_index, item) in items.iter_mut().enumerate() {
            item.is_partial.write(false);
            // SAFETY: the caller guarantees that the item's pointers are null or valid.
            let Some(job) = outcomes.check(item_index, unsafe { self.create_job(item_index, item) }) else { continue };
            job.image.list_accesses(item_index, true, &mut accesses);
            if let Some(file) = job.options.1.in_memory() {
                let footprint = Footprint::from_buffer(file.as_ptr(), file.len());
                accesses.push(Access { footprint, is_write: false, item_index, field: "request.file" });
            }
            jobs.push(job);
        }
        outcomes.reject_overlaps(&mut jobs, accesses);
        let mut staging = std::mem::take(&mut self.staging);
        for group in group_jobs(jobs, |(first, _), (request, _)| first.has_same_options(request)) {
            group[0].options.0.configure_decoder(&mut self.decoder);
            reserve_staging(&mut staging, &group);
            let mut free_staging = &mut staging[..];
            let mut bound_jobs = Vec::new();
            for Job { item_index, image, options: (_, input) } in group {
                // SAFETY: the caller guarantees that the samples are writable, and they overlap no other buffer.
                let output = outcomes.check(item_index, unsafe { image.bind(&mut free_staging) });
                bound_jobs.extend(output.map(|output| BoundJob { item_index, input, output }));
            }
            let results = self.decode_jobs(&mut bound_jobs);
            for (BoundJob { item_index, mut output, .. }, result) in bound_jobs.into_iter().zip(results) {
                let Some((backend, completeness)) = outcomes.check(item_index, result.map_err(CallError::from)) else {
                    continue;
                };
                output.copy_staged(CopyDirection::ToCaller);
                items[item_index].is_partial.write(completeness == Completeness::Partial);
                outcomes.set(item_index, Ok(backend));
            }
        }
        self.staging = staging;
        outcomes.report(&mut self.messages, |item_index, result| _ = items[item_index].result.write(result))
    }

    /// Reads the headers of the item's file, and checks its output against them.
    ///
    /// # Safety
    /// The pointers of `item` must be null, or valid during `'a`.
    unsafe fn create_job<'a>(
        &mut self,
        item_index: usize,
        item: &jphast_decode_item,
    ) -> Result<DecodeJob<'a>, CallError> {
        // SAFETY: the caller guarantees that the pointers are null or valid.
        let input = unsafe { item.get_input() }?;
        item.request.configure_decoder(&mut self.decoder);
        let format = self.decoder.format(input)?;
        let sample_type = item.image.sample_type()?;
        // The colour is not used, but a constant of the wrong set is an error in every function.
        item.image.colour_space()?;
        item.image.check_geometry(&format)?;
        sample_type.check(&format.components).map_err(Error::from)?;
        // SAFETY: the caller guarantees that `planes` is null or valid, and the image has the components of `format`.
        let image = unsafe { CallerImage::new(&item.image, item.planes, format, self.backend) }?;
        let limit = item.request.memory_limit();
        if image.staging_len() as u64 > limit {
            return Err(Error::MemoryLimit { needed: image.staging_len() as u64, limit }.into());
        }
        Ok(Job { item_index, image, options: (item.request, input) })
    }

    /// Returns the constant of the backend and the completeness of each job.
    fn decode_jobs(&mut self, jobs: &mut [BoundJob]) -> Vec<Result<(u8, Completeness), Error>> {
        let decoder = &mut self.decoder;
        if let [job] = jobs {
            let result = decoder.decode_to(job.input, &mut job.output.image);
            return vec![result.map(|()| (to_backend_constant(decoder.route()), decoder.completeness()))];
        }
        let results = decoder.decode_all_into(jobs.iter_mut().map(|job| (job.input, &mut job.output.image)));
        results
            .map(|result| result.map(|decoded| (to_backend_constant(Some(&decoded.route)), decoded.completeness)))
            .collect()
    }
}

/// As `jphast_describe`, for the file and the options of `item`. Sets `item->image`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jphast_describe_item(item: *mut jphast_decode_item) -> jphast_status {
    catch_errors(|| {
        // SAFETY: the API requires each pointer to be null or valid.
        let item = unsafe { to_mut(item, "item") }?;
        // SAFETY: the API requires the item's pointers to be null or valid.
        item.image = item.request.describe_image(unsafe { item.get_input() }?)?;
        Ok(())
    })
}

/// Decodes `count` items, and sets the result of each. An item that fails does not stop the others. Returns the status
/// of the first that fails. An item fails if its samples overlap one another or any other buffer of the call.
///
/// Consecutive items whose requests have the same options are decoded in parallel.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jphast_decode_items(
    decoder: *mut jphast_decoder,
    items: *mut jphast_decode_item,
    count: usize,
) -> jphast_status {
    catch_errors(|| {
        // SAFETY: the API requires each pointer to be null or valid, and a decoder to be used by one thread at a time.
        let decoder = unsafe { to_mut(decoder, "decoder") }?;
        // SAFETY: the API requires `items` to have `count` elements, whose pointers are null or valid.
        unsafe { decoder.decode_items(&mut *to_raw_items(items, count)?) }
    })
}

/// Sets `*metadata` to the metadata in the file of `item`. The decoder owns its bytes, which are valid until the next
/// call of this function with that decoder.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jphast_read_metadata(
    decoder: *mut jphast_decoder,
    item: *const jphast_decode_item,
    metadata: *mut jphast_metadata,
) -> jphast_status {
    catch_errors(|| {
        // SAFETY: the API requires each pointer to be null or valid, and a decoder to be used by one thread at a time.
        let decoder = unsafe { to_mut(decoder, "decoder") }?;
        // SAFETY: the pointer and those of the item are null or valid.
        let input = unsafe { to_ref(item, "item")?.get_input() }?;
        // SAFETY: the pointer is null or valid for writes.
        let metadata_out = unsafe { OutParameter::new(metadata, "metadata") }?;
        decoder.metadata = jphast::metadata(input)?;
        metadata_out.set(jphast_metadata::from_metadata(&decoder.metadata));
        Ok(())
    })
}
