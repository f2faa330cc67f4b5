//! The streaming camera encoder. It allocates nothing: its state is in the caller's workspace.

use crate::catch_errors;
use crate::jphast_status::{self, *};
use crate::pointers::{OutParameter, to_raw_slice, to_ref};
use core::ffi::c_void;
use core::mem::MaybeUninit;
use jphast_core::block::Coefficient;
use jphast_core::camera::{Encoder, Error, Packing, Pixels, Progress, Setup, Status};
use jphast_core::{Bayer, Simd};

/// For `jphast_camera_setup.pixels`: one grey sample per pixel.
pub const JPHAST_CAMERA_GREY: u8 = 96;
/// Interleaved red, green and blue.
pub const JPHAST_CAMERA_RGB: u8 = 97;
/// Interleaved 4:2:2, in the order Y, Cb, Y, Cr.
pub const JPHAST_CAMERA_YUYV: u8 = 98;
/// Interleaved 4:2:2, in the order Cb, Y, Cr, Y.
pub const JPHAST_CAMERA_UYVY: u8 = 99;
/// A Bayer pattern. This and the next three names list the top left 2x2 cell in raster order.
pub const JPHAST_CAMERA_RGGB: u8 = 100;
pub const JPHAST_CAMERA_GRBG: u8 = 101;
pub const JPHAST_CAMERA_GBRG: u8 = 102;
pub const JPHAST_CAMERA_BGGR: u8 = 103;

/// For `jphast_camera_setup.packing`: one byte per sample.
pub const JPHAST_CAMERA_U8: u8 = 112;
/// One little-endian 16-bit word per sample.
pub const JPHAST_CAMERA_U16: u8 = 113;
/// MIPI CSI-2 RAW10: four samples in five bytes.
pub const JPHAST_CAMERA_RAW10: u8 = 114;
/// MIPI CSI-2 RAW12: two samples in three bytes.
pub const JPHAST_CAMERA_RAW12: u8 = 115;

/// The frame format of a sensor, and the encoder's settings. Every field from `depth` on may be 0 for its default.
#[repr(C)]
pub struct jphast_camera_setup {
    pub width: u32,
    pub height: u32,
    /// One of `JPHAST_CAMERA_GREY` to `JPHAST_CAMERA_BGGR`.
    pub pixels: u8,
    /// One of `JPHAST_CAMERA_U8` to `JPHAST_CAMERA_RAW12`.
    pub packing: u8,
    /// The bit depth of the samples. The default is that of `packing`.
    pub depth: u8,
    /// The number of wavelet decomposition levels: 1 to 3. The default is 2.
    pub levels: u8,
    /// The number of rows in a stripe: 8, 16 or 32. The default is 16.
    pub stripe: u8,
    /// The maximum size of a frame's codestream in bytes. By default there is none, and frames are lossless.
    pub limit: u64,
}

impl jphast_camera_setup {
    /// Converts the constants and applies the defaults. `Setup::check` validates the other fields.
    fn to_setup(&self) -> Result<Setup, jphast_status> {
        let pixels = match self.pixels {
            0 | JPHAST_CAMERA_GREY => Pixels::Grey,
            JPHAST_CAMERA_RGB => Pixels::Rgb,
            JPHAST_CAMERA_YUYV => Pixels::Yuyv,
            JPHAST_CAMERA_UYVY => Pixels::Uyvy,
            JPHAST_CAMERA_RGGB => Pixels::Bayer(Bayer::Rggb),
            JPHAST_CAMERA_GRBG => Pixels::Bayer(Bayer::Grbg),
            JPHAST_CAMERA_GBRG => Pixels::Bayer(Bayer::Gbrg),
            JPHAST_CAMERA_BGGR => Pixels::Bayer(Bayer::Bggr),
            _ => return Err(JPHAST_ERROR_ARGUMENT),
        };
        let packing = match self.packing {
            0 | JPHAST_CAMERA_U8 => Packing::U8,
            JPHAST_CAMERA_U16 => Packing::U16,
            JPHAST_CAMERA_RAW10 => Packing::Raw10,
            JPHAST_CAMERA_RAW12 => Packing::Raw12,
            _ => return Err(JPHAST_ERROR_ARGUMENT),
        };
        let defaults = Setup::new(self.width, self.height, pixels, packing);
        let replace_zero = |value, default| if value == 0 { default } else { value };
        Ok(Setup {
            depth: replace_zero(self.depth, defaults.depth),
            levels: replace_zero(self.levels, defaults.levels),
            stripe: replace_zero(self.stripe, defaults.stripe),
            limit: (self.limit > 0).then_some(self.limit),
            ..defaults
        })
    }
}

/// The result of one call of `jphast_camera_encode`.
#[repr(C)]
pub struct jphast_camera_progress {
    /// The number of bytes read from the start of `input`.
    pub consumed: usize,
    /// The number of bytes written to the start of `output`.
    pub written: usize,
    /// Whether `output` is full. If so, call again with free output space and the input that was not consumed.
    pub is_output_full: bool,
    /// Whether the frame is complete. `jphast_camera_restart` starts the next.
    pub is_done: bool,
    /// Whether the frame is complete and lossless.
    pub is_lossless: bool,
}

/// Encodes frames line by line. It is stored in its workspace, which must not move, and is never freed.
pub struct jphast_camera {
    encoder: *mut dyn CameraEncoder,
}

/// An [`Encoder`] of either coefficient type. With dynamic dispatch, the linker retains only the type whose
/// initialisation function is called.
trait CameraEncoder {
    fn encode(&mut self, input: &[u8], output: &mut [u8]) -> Result<Progress, Error>;
    fn restart(&mut self);
}

impl<T: Coefficient> CameraEncoder for Encoder<'_, T> {
    fn encode(&mut self, input: &[u8], output: &mut [u8]) -> Result<Progress, Error> {
        Encoder::encode(self, input, output)
    }

    fn restart(&mut self) {
        Encoder::restart(self);
    }
}

/// The start of the caller's workspace, after alignment padding. The encoder's buffers follow it.
struct WorkspaceHeader<T: Coefficient> {
    /// Points to `encoder`, so it is initialised last.
    handle: MaybeUninit<jphast_camera>,
    encoder: Encoder<'static, T>,
}

/// The bytes for the header of either coefficient type, at any alignment of the workspace.
const HEADER_LEN: usize = size_of::<WorkspaceHeader<i32>>() + align_of::<WorkspaceHeader<i32>>();

/// Returns `None` if `setup` is null or invalid.
///
/// # Safety
/// `setup` must be null or valid for reads.
unsafe fn read_valid_setup(setup: *const jphast_camera_setup) -> Option<Setup> {
    // SAFETY: the caller guarantees that `setup` is null or valid.
    let setup = unsafe { setup.as_ref() }?.to_setup().ok()?;
    setup.check().is_ok().then_some(setup)
}

/// Returns the size of the workspace for `setup` in bytes, or 0 if `setup` is invalid. The size depends neither on the
/// sample values nor on the height.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jphast_camera_workspace_size(setup: *const jphast_camera_setup) -> usize {
    // SAFETY: the API requires the pointer to be null or valid.
    unsafe { read_valid_setup(setup) }.map_or(0, |setup| HEADER_LEN + setup.workspace_len(Simd::Scalar))
}

/// Returns an upper bound on the size of a frame's codestream in bytes, or 0 if `setup` is invalid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jphast_camera_max_frame_size(setup: *const jphast_camera_setup) -> u64 {
    // SAFETY: the API requires the pointer to be null or valid.
    unsafe { read_valid_setup(setup) }.map_or(0, |setup| setup.max_output_len())
}

/// The encoder reads parts of its buffers before it writes them. No result depends on those values, but Rust requires
/// them to be initialised.
fn fill_with_zeros(bytes: &mut [MaybeUninit<u8>]) -> &mut [u8] {
    bytes.fill(MaybeUninit::new(0));
    // SAFETY: every byte has just been initialised.
    unsafe { bytes.assume_init_mut() }
}

/// # Safety
/// Each pointer must be null or valid. `workspace` must have `size` bytes, which nothing else may access for as long as
/// the camera is used.
unsafe fn init_camera<T: Coefficient>(
    setup: *const jphast_camera_setup,
    workspace: *mut c_void,
    size: usize,
    camera: *mut *mut jphast_camera,
) -> jphast_status {
    catch_errors(|| {
        // SAFETY: the caller guarantees that `camera` is null or valid for writes.
        let camera_out = unsafe { OutParameter::new(camera, "camera") }?;
        camera_out.set(core::ptr::null_mut());
        // SAFETY: the caller guarantees that `setup` is null or valid.
        let setup = unsafe { to_ref(setup, "setup") }?.to_setup()?;
        // SAFETY: `workspace` has `size` bytes, and `MaybeUninit` allows them to be uninitialised.
        let workspace = unsafe { &mut *to_raw_slice::<MaybeUninit<u8>>(workspace, size, "workspace")? };

        let (header_bytes, buffer_bytes) = workspace.split_at_mut_checked(HEADER_LEN).ok_or(JPHAST_ERROR_MEMORY)?;
        let encoder = Encoder::<T>::new(&setup, Simd::Scalar, fill_with_zeros(buffer_bytes))?;
        // SAFETY: any bytes are a valid `MaybeUninit`.
        let (_, aligned_headers, _) = unsafe { header_bytes.align_to_mut::<MaybeUninit<WorkspaceHeader<T>>>() };
        let header = aligned_headers.first_mut().ok_or(JPHAST_ERROR_MEMORY)?;
        let WorkspaceHeader { handle, encoder } =
            header.write(WorkspaceHeader { handle: MaybeUninit::uninit(), encoder });
        camera_out.set(handle.write(jphast_camera { encoder }));
        Ok(())
    })
}

/// Creates a camera in `*camera` for samples of up to 12 bits, or 13 if they are grey or YUV. `workspace` has `size`
/// bytes, and may be unaligned and uninitialised.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jphast_camera_init(
    setup: *const jphast_camera_setup,
    workspace: *mut c_void,
    size: usize,
    camera: *mut *mut jphast_camera,
) -> jphast_status {
    // SAFETY: the API has the same requirements as `init_camera`.
    unsafe { init_camera::<i16>(setup, workspace, size, camera) }
}

/// Creates a camera as `jphast_camera_init` does, for samples of up to 16 bits. Firmware contains the encoder of only
/// the function that it calls.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jphast_camera_init_deep(
    setup: *const jphast_camera_setup,
    workspace: *mut c_void,
    size: usize,
    camera: *mut *mut jphast_camera,
) -> jphast_status {
    // SAFETY: the API has the same requirements as `init_camera`.
    unsafe { init_camera::<i32>(setup, workspace, size, camera) }
}

/// Reads the next bytes of the frame from `input`, as lines without padding, and writes the next bytes of its
/// codestream to `output`. The buffers must not overlap, and the codestream does not depend on their sizes.
/// After an error, call `jphast_camera_restart`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jphast_camera_encode(
    camera: *mut jphast_camera,
    input: *const c_void,
    input_size: usize,
    output: *mut c_void,
    output_size: usize,
    progress: *mut jphast_camera_progress,
) -> jphast_status {
    catch_errors(|| {
        // SAFETY: `camera` is null or valid, and its `encoder` points into the same workspace.
        let encoder = unsafe { &mut *to_ref(camera, "camera")?.encoder };
        // SAFETY: the pointer is null or valid for writes.
        let progress_out = unsafe { OutParameter::new(progress, "progress") }?;
        // SAFETY: the API requires `input` to have `input_size` readable bytes.
        let input = unsafe { &*to_raw_slice(input, input_size, "input")? };
        // SAFETY: the API requires `output` to have `output_size` writable bytes that do not overlap `input`.
        let output = unsafe { &mut *to_raw_slice(output, output_size, "output")? };

        let Progress { consumed, written, status } = encoder.encode(input, output)?;
        progress_out.set(jphast_camera_progress {
            consumed,
            written,
            is_output_full: status == Status::OutputFull,
            is_done: matches!(status, Status::Done { .. }),
            is_lossless: status == Status::Done { is_lossless: true },
        });
        Ok(())
    })
}

/// Starts the next frame, even if the current one is incomplete or has failed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jphast_camera_restart(camera: *mut jphast_camera) {
    // SAFETY: the API requires the pointer to be null or valid.
    if let Some(camera) = unsafe { camera.as_ref() } {
        // SAFETY: `encoder` points into the camera's workspace.
        unsafe { &mut *camera.encoder }.restart();
    }
}
