//! Encoding of one or many images, each with its own layout, metadata and output buffer.

use super::jphast_encoder;
use crate::backend::to_backend_constant;
use crate::batch::{Job, Outcomes, group_jobs, jphast_result, reserve_staging, to_raw_items};
use crate::caller_image::{BoundImage, CallerImage};
use crate::footprint::{Access, Footprint};
use crate::image::jphast_image;
use crate::jphast_status::{self, *};
use crate::last_error::{CallError, catch_errors};
use crate::metadata::jphast_metadata;
use crate::planes::{CopyDirection, jphast_plane};
use crate::pointers::{OutParameter, to_mut, to_raw_slice, to_ref};
use core::mem::MaybeUninit;
use jphast::{Backend, Metadata};

/// An image to encode, and its result. Every field from `planes` on may be 0.
#[repr(C)]
pub struct jphast_encode_item {
    pub image: jphast_image,
    /// If not null, one element for each component, which replace `data`, `size`, `planar` and `stride` of `image`.
    pub planes: *const jphast_plane,
    /// If not null, the metadata to write to the JPH file.
    pub metadata: *const jphast_metadata,
    /// If not null, receives the file. `jphast_max_file_size` gives a size that is always enough.
    pub output: *mut u8,
    /// The size of `output` in bytes.
    pub output_size: usize,
    /// Set to the file: `output`, or else memory that is valid until the encoder's next use. Null after an error.
    pub file: *const u8,
    /// Set to the size of the file in bytes. With `JPHAST_ERROR_OUTPUT` it is the required size, and 0 with other errors.
    pub size: usize,
    /// Set to the result.
    pub result: MaybeUninit<jphast_result>,
}

impl jphast_encode_item {
    pub fn from_image(image: jphast_image) -> Self {
        Self {
            image,
            planes: core::ptr::null(),
            metadata: core::ptr::null(),
            output: core::ptr::null_mut(),
            output_size: 0,
            file: core::ptr::null(),
            size: 0,
            result: MaybeUninit::uninit(),
        }
    }

    /// # Safety
    /// `metadata` and its byte strings must be null or valid.
    unsafe fn copy_metadata(&self) -> Result<Metadata, CallError> {
        // SAFETY: the caller guarantees that.
        unsafe { self.metadata.as_ref().map_or(Ok(Metadata::default()), |metadata| metadata.to_metadata()) }
    }

    /// # Safety
    /// `planes`, `metadata` and its byte strings must be null or valid.
    unsafe fn check_arguments(&self, backend: Backend) -> Result<CallerImage, CallError> {
        to_raw_slice::<u8>(self.output.cast(), self.output_size, "output")?;
        // SAFETY: the caller guarantees that `planes` is null or valid.
        let mut image = unsafe { CallerImage::new(&self.image, self.planes, self.image.to_format()?, backend) }?;
        // SAFETY: the caller guarantees that `metadata` is null or valid.
        image.metadata = unsafe { self.copy_metadata() }?;
        Ok(image)
    }

    /// Sets `file` and `size`, and copies `file` to `output` if there is one.
    ///
    /// # Safety
    /// `output` must be null, or have `output_size` writable bytes.
    unsafe fn deliver_file(&mut self, file: &[u8]) -> Result<(), CallError> {
        self.size = file.len();
        if self.output.is_null() {
            self.file = file.as_ptr();
            return Ok(());
        }
        if self.size > self.output_size {
            let message = format!("`output_size` is {}, but the file has {} bytes", self.output_size, self.size);
            return Err(CallError::new(JPHAST_ERROR_OUTPUT, message));
        }
        // SAFETY: the caller guarantees that `output` has `output_size` bytes.
        unsafe { self.output.copy_from(file.as_ptr(), file.len()) };
        self.file = self.output;
        Ok(())
    }
}

impl jphast_encoder {
    /// # Safety
    /// The pointers of each item must be null, or valid as the API documents.
    pub(super) unsafe fn encode_items(&mut self, items: &mut [jphast_encode_item]) -> Result<(), CallError> {
        let mut outcomes = Outcomes::new(items.len());
        let mut jobs = Vec::new();
        let mut accesses = Vec::new();
        for (item_index, item) in items.iter_mut().enumerate() {
            item.file = core::ptr::null();
            item.size = 0;
            // SAFETY: the caller guarantees that the item's pointers are null or valid.
            let Some(image) = outcomes.check(item_index, unsafe { item.check_arguments(self.backend) }) else {
                continue;
            };
            image.list_accesses(item_index, false, &mut accesses);
            let footprint = Footprint::from_buffer(item.output, item.output_size);
            accesses.push(Access { footprint, is_write: true, item_index, field: "output" });
            jobs.push(Job { item_index, image, options: () });
        }
        outcomes.reject_overlaps(&mut jobs, accesses);
        self.batch_files.clear();
        let mut staging = std::mem::take(&mut self.staging);
        for group in group_jobs(jobs, |(), ()| true) {
            reserve_staging(&mut staging, &group);
            let mut free_staging = &mut staging[..];
            let mut images = Vec::new();
            for Job { item_index, image, .. } in group {
                // SAFETY: the caller guarantees that the samples are readable, and no remaining output overlaps them.
                if let Some(mut image) = outcomes.check(item_index, unsafe { image.bind(&mut free_staging) }) {
                    image.copy_staged(CopyDirection::FromCaller);
                    images.push((item_index, image));
                }
            }
            // SAFETY: the caller guarantees that each `output` is null or writable.
            unsafe { self.encode_images(&images, items, &mut outcomes) };
        }
        self.staging = staging;
        outcomes.report(&mut self.messages, |item_index, result| _ = items[item_index].result.write(result))
    }

    /// Encodes `images`, each of which has the index of its item.
    ///
    /// # Safety
    /// The `output` of each item must be null, or have `output_size` writable bytes that overlap no image.
    unsafe fn encode_images(
        &mut self,
        images: &[(usize, BoundImage)],
        items: &mut [jphast_encode_item],
        outcomes: &mut Outcomes,
    ) {
        if let ([(_, bound)], [item]) = (images, &mut *items) {
            // Unlike a batch, this reuses the buffer of the last file.
            let result = self.encoder.encode_into(&bound.image, &mut self.output).map_err(CallError::from);
            // SAFETY: the caller guarantees that `output` is null or writable.
            let result = result.and_then(|()| unsafe { item.deliver_file(&self.output) });
            return outcomes.set(0, result.map(|()| to_backend_constant(self.encoder.route())));
        }
        let results = self.encoder.encode_all(images.iter().map(|(_, bound)| &bound.image));
        for (&(item_index, _), result) in images.iter().zip(results) {
            let Some(encoded) = outcomes.check(item_index, result.map_err(CallError::from)) else { continue };
            let item = &mut items[item_index];
            // SAFETY: the caller guarantees that `output` is null or writable.
            let result = unsafe { item.deliver_file(&encoded.file) };
            outcomes.set(item_index, result.map(|()| to_backend_constant(Some(&encoded.route))));
            if item.output.is_null() {
                self.batch_files.push(encoded.file);
            }
        }
    }
}

/// Encodes `count` items in parallel, and sets the result of each. An item that fails does not stop the others.
/// Returns the status of the first that fails. An item fails if its `output` overlaps any other buffer of the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jphast_encode_items(
    encoder: *mut jphast_encoder,
    items: *mut jphast_encode_item,
    count: usize,
) -> jphast_status {
    catch_errors(|| {
        // SAFETY: the API requires each pointer to be null or valid, and an encoder to be used by one thread at a time.
        let encoder = unsafe { to_mut(encoder, "encoder") }?;
        // SAFETY: the API requires `items` to have `count` elements, whose pointers are null or valid.
        unsafe { encoder.encode_items(&mut *to_raw_items(items, count)?) }
    })
}

/// Sets `*size` to an upper bound on the size of the file of `item`, for any sample values. With a target size, that is
/// the bound. Only `item->metadata` and the format in `item->image` are used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jphast_max_file_size(
    encoder: *const jphast_encoder,
    item: *const jphast_encode_item,
    size: *mut usize,
) -> jphast_status {
    catch_errors(|| {
        // SAFETY: the API requires each pointer to be null or valid.
        let handle = unsafe { to_ref(encoder, "encoder") }?;
        // SAFETY: the pointer is null or valid.
        let item = unsafe { to_ref(item, "item") }?;
        // SAFETY: the pointer is null or valid for writes.
        let size_out = unsafe { OutParameter::new(size, "size") }?;
        // SAFETY: the API requires the item's pointers to be null or valid.
        let metadata = Some(unsafe { item.copy_metadata() }?).filter(|metadata| *metadata != Metadata::default());
        let max_len = handle.encoder.max_output_len(&item.image.to_format()?, metadata.as_ref())?;
        size_out.set(max_len.try_into().or(Err(JPHAST_ERROR_LIMIT))?);
        Ok(())
    })
}
