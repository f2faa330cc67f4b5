//! The caller's samples in device memory.

use super::context::open_device;
use super::forward::check_result;
use super::transfer::create_transfer;
use crate::image::{Bytes, BytesMut, DeviceRange};
use crate::{Buffer, BufferMut, GpuError, Sample};
use cust::memory::{DeviceBuffer, DeviceCopy};
use cust::sys::{CUpointer_attribute, cuPointerGetAttribute};
use std::marker::PhantomData;

/// The `CUstream` of the legacy default stream.
const DEFAULT_STREAM: usize = 0;

/// Samples in device memory, for an [`Image`](crate::Image) or a [`CodeBlock`](crate::CodeBlock). The kernels read them
/// in place.
///
/// They must belong to the device's primary context, as those of cust, the CUDA runtime and PyTorch do. The kernels
/// wait for the work that is queued on the default stream, unless [`Self::on_stream`] names another.
///
/// ```no_run
/// use jphast::cuda::{DeviceSamples, cust};
/// use jphast::{Component, Format, Image, Settings};
///
/// cust::init(cust::CudaFlags::empty())?;
/// let _context = cust::context::Context::new(cust::device::Device::get_device(0)?)?;
/// let pixels = cust::memory::DeviceBuffer::from_slice(&vec![7u16; 640 * 480])?;
/// let image = Image::interleaved(Format::new(640, 480, vec![Component::unsigned(12)]), DeviceSamples::new(&pixels)?)?;
/// let file = jphast::encode(&image, &Settings::default())?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct DeviceSamples<'a, T> {
    range: DeviceRange,
    samples: PhantomData<&'a [T]>,
}

/// Returns `attribute` of the memory at `address`.
///
/// # Safety
/// `T` must be the attribute's type.
unsafe fn get_attribute<T: Default>(attribute: CUpointer_attribute, address: u64) -> Result<T, GpuError> {
    let mut value = T::default();
    // SAFETY: the caller guarantees the type, and an unknown address is an error.
    check_result(unsafe { cuPointerGetAttribute((&raw mut value).cast(), attribute, address) }).map(|()| value)
}

impl<'a, T: Sample> DeviceSamples<'a, T> {
    /// Borrows all samples of `buffer`.
    ///
    /// # Errors
    /// If `buffer` is empty, or not in the primary context of its device.
    pub fn new(buffer: &'a DeviceBuffer<T>) -> Result<Self, GpuError>
    where
        T: DeviceCopy,
    {
        let address = buffer.as_device_ptr().as_raw();
        // SAFETY: the buffer owns the samples and is borrowed. Its context is checked below.
        let samples = unsafe { Self::from_raw(address, buffer.len()) }?;
        // SAFETY: that attribute is a pointer.
        let context: usize = unsafe { get_attribute(CUpointer_attribute::CU_POINTER_ATTRIBUTE_CONTEXT, address) }?;
        let (_, primary_context) = open_device(samples.device())?;
        // Memory from a stream-ordered pool has no context.
        if [0, primary_context.as_raw().addr()].contains(&context) { Ok(samples) } else { Err(GpuError::OtherContext) }
    }

    /// Wraps `len` samples at the device address `address`, such as an array of another library.
    ///
    /// # Errors
    /// If `address` is not in a CUDA allocation.
    ///
    /// # Safety
    /// The samples must be aligned, be in the primary context, and stay allocated and unchanged for `'a`.
    pub unsafe fn from_raw(address: u64, len: usize) -> Result<Self, GpuError> {
        // SAFETY: that attribute is an `int`.
        let device = unsafe { get_attribute(CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address) }?;
        let range =
            DeviceRange { device, address, len: len * size_of::<T>(), stream: Some(DEFAULT_STREAM), create_transfer };
        Ok(Self { range, samples: PhantomData })
    }

    /// Returns the index of the device that contains the samples.
    pub fn device(&self) -> u32 {
        self.range.device
    }

    /// Makes the kernels wait for `stream` instead of the default stream, or with `None` for no stream.
    ///
    /// # Safety
    /// `stream` must be a `CUstream` of the samples' context that lives for `'a`, and no other stream may have work
    /// queued on the samples. It must not be `CU_STREAM_PER_THREAD`, because other threads may use the handle.
    #[must_use]
    pub unsafe fn on_stream(self, stream: Option<usize>) -> Self {
        Self { range: DeviceRange { stream, ..self.range }, ..self }
    }
}

impl<T: Sample> Buffer for DeviceSamples<'_, T> {
    type Sample = T;

    fn bytes(&self) -> Bytes<'_> {
        Bytes::Device(self.range)
    }
}

/// Device memory to decode into. The kernels write the samples in place, and any stream may use them once the decoder
/// has returned their result.
///
/// The context and the stream are as for [`DeviceSamples`]. Only the kernel that writes the samples waits for the
/// stream.
///
/// ```no_run
/// use jphast::cuda::{DeviceSamplesMut, cust};
/// use jphast::{Decoder, Image};
///
/// cust::init(cust::CudaFlags::empty())?;
/// let _context = cust::context::Context::new(cust::device::Device::get_device(0)?)?;
/// let file = std::fs::read("grey-640x480.jph")?;
/// let mut decoder = Decoder::new();
/// let mut pixels = cust::memory::DeviceBuffer::from_slice(&vec![0u16; 640 * 480])?;
/// let mut image = Image::interleaved(decoder.format(&file)?, DeviceSamplesMut::new(&mut pixels)?)?;
/// decoder.decode_into(&file, &mut image)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct DeviceSamplesMut<'a, T>(DeviceSamples<'a, T>);

impl<'a, T: Sample> DeviceSamplesMut<'a, T> {
    /// Borrows all samples of `buffer` for writing.
    ///
    /// # Errors
    /// If `buffer` is empty, or not in the primary context of its device.
    pub fn new(buffer: &'a mut DeviceBuffer<T>) -> Result<Self, GpuError>
    where
        T: DeviceCopy,
    {
        DeviceSamples::new(buffer).map(Self)
    }

    /// Wraps `len` writable samples at the device address `address`, such as an array of another library.
    ///
    /// # Errors
    /// If `address` is not in a CUDA allocation.
    ///
    /// # Safety
    /// The samples must be aligned, be in the primary context, and stay allocated for `'a`. Nothing else may use them
    /// while they are decoded into.
    pub unsafe fn from_raw(address: u64, len: usize) -> Result<Self, GpuError> {
        // SAFETY: the caller guarantees the alignment, context and lifetime of the samples.
        unsafe { DeviceSamples::from_raw(address, len) }.map(Self)
    }

    /// Makes the kernels wait for `stream` instead of the default stream, or with `None` for no stream.
    ///
    /// # Safety
    /// `stream` must meet the requirements of [`DeviceSamples::on_stream`].
    #[must_use]
    pub unsafe fn on_stream(self, stream: Option<usize>) -> Self {
        // SAFETY: the caller guarantees that `stream` meets the same requirements.
        Self(unsafe { self.0.on_stream(stream) })
    }
}

impl<T: Sample> Buffer for DeviceSamplesMut<'_, T> {
    type Sample = T;

    fn bytes(&self) -> Bytes<'_> {
        self.0.bytes()
    }
}

impl<T: Sample> BufferMut for DeviceSamplesMut<'_, T> {
    fn bytes_mut(&mut self) -> BytesMut<'_> {
        BytesMut::Device(self.0.range)
    }
}
