/* The C API of jphast. cbindgen generates this file from driver/c/src; see driver/c/tests/header.rs. */

#ifndef JPHAST_H
#define JPHAST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The default backend: the GPU for batches that are predicted to be faster there, and otherwise the CPU.
#define JPHAST_BACKEND_AUTO 128

// Only the CPU.
#define JPHAST_BACKEND_CPU 129

// Only the GPU, which requires a library that was built with the feature `cuda`.
#define JPHAST_BACKEND_CUDA 130

// For `jphast_camera_setup.pixels`: one grey sample per pixel.
#define JPHAST_CAMERA_GREY 96

// Interleaved red, green and blue.
#define JPHAST_CAMERA_RGB 97

// Interleaved 4:2:2, in the order Y, Cb, Y, Cr.
#define JPHAST_CAMERA_YUYV 98

// Interleaved 4:2:2, in the order Cb, Y, Cr, Y.
#define JPHAST_CAMERA_UYVY 99

// A Bayer pattern. This and the next three names list the top left 2x2 cell in raster order.
#define JPHAST_CAMERA_RGGB 100

#define JPHAST_CAMERA_GRBG 101

#define JPHAST_CAMERA_GBRG 102

#define JPHAST_CAMERA_BGGR 103

// For `jphast_camera_setup.packing`: one byte per sample.
#define JPHAST_CAMERA_U8 112

// One little-endian 16-bit word per sample.
#define JPHAST_CAMERA_U16 113

// MIPI CSI-2 RAW10: four samples in five bytes.
#define JPHAST_CAMERA_RAW10 114

// MIPI CSI-2 RAW12: two samples in three bytes.
#define JPHAST_CAMERA_RAW12 115

// For `jphast_image.sample`: `uint8_t`.
#define JPHAST_U8 64

// `int8_t`.
#define JPHAST_I8 65

// `uint16_t`.
#define JPHAST_U16 66

// `int16_t`.
#define JPHAST_I16 67

// `uint32_t`.
#define JPHAST_U32 68

// `int32_t`.
#define JPHAST_I32 69

// IEEE 754 binary16.
#define JPHAST_F16 70

// `float`.
#define JPHAST_F32 71

// For `jphast_image.colour`: the default. One or two components are grey, and three or four are RGB. The second or
// the fourth is alpha.
#define JPHAST_CUSTOMARY 80

// The first component is grey.
#define JPHAST_GREY 81

// The first three components are sRGB.
#define JPHAST_RGB 82

// The first three components are sYCC.
#define JPHAST_YCC 83

// The colour space is unspecified, or is none of the above.
#define JPHAST_UNKNOWN 84

// The version of this header, as `10000 * major + 100 * minor + patch`.
#define JPHAST_VERSION_NUMBER 100

// The result of a call.
//
// In every function, each pointer must be valid for its documented use, or null, which is an error unless stated
// otherwise. An encoder, a decoder or a camera must be used by only one thread at a time.
typedef enum {
  // The call succeeded.
  JPHAST_OK,
  // A pointer is null or misaligned, a constant is unknown, or a buffer does not match the image.
  JPHAST_ERROR_ARGUMENT,
  // The settings are invalid, or do not suit the image.
  JPHAST_ERROR_SETTINGS,
  // A sample is outside the range of `depth`.
  JPHAST_ERROR_SAMPLE,
  // The image cannot be encoded within the target size.
  JPHAST_ERROR_BUDGET,
  // The file is corrupt, or is not JPEG 2000.
  JPHAST_ERROR_INVALID,
  // The file ends early. `jphast_request.partial` decodes the available data.
  JPHAST_ERROR_TRUNCATED,
  // The file uses a feature that jphast does not support.
  JPHAST_ERROR_UNSUPPORTED,
  // The image exceeds a limit, such as `jphast_request.max_memory`.
  JPHAST_ERROR_LIMIT,
  // An allocation failed, or a workspace is too small.
  JPHAST_ERROR_MEMORY,
  // jphast has a bug.
  JPHAST_ERROR_INTERNAL,
  // A callback of a `jphast_reader` failed.
  JPHAST_ERROR_READ,
  // The file does not fit `jphast_encode_item.output`.
  JPHAST_ERROR_OUTPUT,
  // The backend is `JPHAST_BACKEND_CUDA`, and the GPU is unavailable, has failed or does not support the image.
  JPHAST_ERROR_BACKEND,
} jphast_status;

// Encodes frames line by line. It is stored in its workspace, which must not move, and is never freed.
typedef struct jphast_camera jphast_camera;

// Decodes any number of files, and reuses its memory.
typedef struct jphast_decoder jphast_decoder;

// Encodes any number of images, and reuses its memory.
typedef struct jphast_encoder jphast_encoder;

// A file that is read on demand. Several decoders may use it at once.
typedef struct jphast_source jphast_source;

// The frame format of a sensor, and the encoder's settings. Every field from `depth` on may be 0 for its default.
typedef struct {
  uint32_t width;
  uint32_t height;
  // One of `JPHAST_CAMERA_GREY` to `JPHAST_CAMERA_BGGR`.
  uint8_t pixels;
  // One of `JPHAST_CAMERA_U8` to `JPHAST_CAMERA_RAW12`.
  uint8_t packing;
  // The bit depth of the samples. The default is that of `packing`.
  uint8_t depth;
  // The number of wavelet decomposition levels: 1 to 3. The default is 2.
  uint8_t levels;
  // The number of rows in a stripe: 8, 16 or 32. The default is 16.
  uint8_t stripe;
  // The maximum size of a frame's codestream in bytes. By default there is none, and frames are lossless.
  uint64_t limit;
} jphast_camera_setup;

// The result of one call of `jphast_camera_encode`.
typedef struct {
  // The number of bytes read from the start of `input`.
  size_t consumed;
  // The number of bytes written to the start of `output`.
  size_t written;
  // Whether `output` is full. If so, call again with free output space and the input that was not consumed.
  bool is_output_full;
  // Whether the frame is complete. `jphast_camera_restart` starts the next.
  bool is_done;
  // Whether the frame is complete and lossless.
  bool is_lossless;
} jphast_camera_progress;

// A file, and the options to decode it with. Every field from `reduce` on may be 0.
typedef struct {
  // The contents of a JPEG 2000 file.
  const uint8_t *file;
  // The size of `file` in bytes.
  size_t size;
  // The number of resolution levels to discard. Each halves the width and the height.
  uint8_t reduce;
  // X, Y, width and height of the area to decode, in the reduced image. All zeros select the complete image.
  uint32_t region[4];
  // Whether to decode the available data of a truncated file. See `jphast_decoder_is_partial`.
  bool partial;
  // The maximum bytes for the image, or for any one kind of working memory. The default is 4 GiB.
  uint64_t max_memory;
} jphast_request;

// An image in the caller's memory. Every field from `sample` on may be 0.
typedef struct {
  // The samples, aligned for their type. Encoding only reads them.
  void *data;
  // The size of `data` in bytes.
  size_t size;
  uint32_t width;
  uint32_t height;
  uint16_t components;
  // One of `JPHAST_U8` to `JPHAST_F32`. 0 means `JPHAST_U8`.
  uint8_t sample;
  // The bit depth of the samples, or 0 for that of `sample`. Values are never scaled.
  uint8_t depth;
  // One of `JPHAST_CUSTOMARY` to `JPHAST_UNKNOWN`. 0 means `JPHAST_CUSTOMARY`.
  uint8_t colour;
  // Whether the last component is opacity. Ignored if `colour` is `JPHAST_CUSTOMARY`.
  bool alpha;
  // Whether the components are consecutive planes without padding, instead of interleaved.
  bool planar;
  // The horizontal and vertical subsampling of the second and third components of a planar image: {2, 1} for 4:2:2.
  uint8_t subsampling[2];
  // The distance between interleaved rows in bytes, or 0 for rows without padding.
  size_t stride;
} jphast_image;

// The samples of one component. The fields correspond to those of FFmpeg's `AVComponentDescriptor`.
// Every field from `stride` on may be 0.
//
// A component is coded in place if its samples are adjacent, or if all components are interleaved in order without
// gaps. Any other component, and one with a `shift`, passes through an internal buffer.
typedef struct {
  // The top left sample, aligned for its type. Encoding only reads the samples, and decoding writes no other bytes.
  void *data;
  // The distance in bytes from each row to the one below, which may be negative. 0 means rows without padding.
  ptrdiff_t stride;
  // The distance in bytes between the samples of a row, such as 2 for the chroma of NV12. 0 means the sample size.
  uint8_t step;
  // The number of unused low bits in each sample, such as 6 for P010. Encoding ignores them, and decoding clears them.
  uint8_t shift;
} jphast_plane;

// The result of one item.
typedef struct {
  jphast_status status;
  // The one-line error message, or "". The encoder or the decoder owns it, and it is valid until that one's next use.
  const char *message;
  // `JPHAST_BACKEND_CPU` or `JPHAST_BACKEND_CUDA`, or 0 after an error.
  uint8_t backend;
} jphast_result;

// A file to decode, and its result. Every field from `source` on may be 0.
typedef struct {
  jphast_request request;
  // The output, with the requirements of `jphast_decode`.
  jphast_image image;
  // If not null, replaces `file` and `size` of `request`.
  const jphast_source *source;
  // If not null, one element for each component, which replace `data`, `size`, `planar` and `stride` of `image`.
  const jphast_plane *planes;
  // Set to whether the image is incomplete because the file is truncated.
  bool is_partial;
  // Set to the result.
  jphast_result result;
} jphast_decode_item;

// A byte string. It is absent if `size` is 0, and `data` may then be null.
typedef struct {
  const uint8_t *data;
  size_t size;
} jphast_bytes;

// The metadata that a JPH file can hold and a raw codestream cannot. Decoding applies none of it.
// A field that is 0 is absent.
typedef struct {
  // An ICC profile for the image's colour space.
  jphast_bytes icc_profile;
  // EXIF data, starting at its TIFF header.
  jphast_bytes exif;
  // An XMP packet.
  jphast_bytes xmp;
  // The contents of the GeoJP2 box: a TIFF file of one pixel with GeoTIFF tags.
  jphast_bytes geotiff;
  // The horizontal and vertical resolution in pixels per metre.
  double resolution[2];
  // Whether the last component is an opacity by which the colours have been multiplied. `jphast_image.colour` is then
  // not `JPHAST_CUSTOMARY`, and `jphast_image.alpha` is false.
  bool is_premultiplied;
} jphast_metadata;

// The encoder's settings. Start from `jphast_default_settings`, which is lossless.
// At most one of `quality`, `step` and `bytes` may be non-zero.
typedef struct {
  // Null, "camera", "dicom", "iiif" or "imf". A preset overrides `levels`, `block` and `tile`.
  const char *preset;
  // The visual quality, from 1 to 100.
  uint8_t quality;
  // The quantisation step as a fraction of the sample range, such as 0.004.
  float step;
  // The maximum size of the file.
  uint64_t bytes;
  // The number of wavelet decomposition levels.
  uint8_t levels;
  // The width and height of a code-block.
  uint32_t block[2];
  // The width and height of a tile, or {0, 0} for a single tile.
  uint32_t tile[2];
  // Whether to apply the RCT or ICT to the first three components.
  bool colour_transform;
  // Whether to write a raw codestream instead of a JPH file. The preset "dicom" always writes one.
  bool codestream;
  // The number of threads, or 0 for one per core. All encoders and decoders share one thread pool.
  uint32_t threads;
} jphast_settings;

// An image to encode, and its result. Every field from `planes` on may be 0.
typedef struct {
  jphast_image image;
  // If not null, one element for each component, which replace `data`, `size`, `planar` and `stride` of `image`.
  const jphast_plane *planes;
  // If not null, the metadata to write to the JPH file.
  const jphast_metadata *metadata;
  // If not null, receives the file. `jphast_max_file_size` gives a size that is always enough.
  uint8_t *output;
  // The size of `output` in bytes.
  size_t output_size;
  // Set to the file: `output`, or else memory that is valid until the encoder's next use. Null after an error.
  const uint8_t *file;
  // Set to the size of the file in bytes. With `JPHAST_ERROR_OUTPUT` it is the required size, and 0 with other errors.
  size_t size;
  // Set to the result.
  jphast_result result;
} jphast_encode_item;

// One read of `jphast_reader.read_ranges`.
typedef struct {
  // The position in the file.
  uint64_t offset;
  // Receives `size` bytes.
  void *buffer;
  size_t size;
} jphast_range;

// The callbacks that read a file. Every field from `is_remote` on may be 0.
//
// A callback returns 0 after it has read all bytes, which are always within the file. Any other value gives
// `JPHAST_ERROR_READ`. It may run on any thread, and must not throw, call `longjmp` or use the same source.
typedef struct {
  // Copies `size` bytes from `offset` in the file to `buffer`.
  int (*read)(void *context, uint64_t offset, void *buffer, size_t size);
  // The first argument of the callbacks.
  void *context;
  // The size of the file in bytes.
  uint64_t size;
  // Whether each read is expensive, as an HTTP request is. The source then merges nearby reads, and caches 64 MiB.
  bool is_remote;
  // Whether several threads may be in the callbacks at once. Otherwise a lock serialises the calls.
  bool is_concurrent;
  // If `is_remote` is set, this replaces `read`, and receives all reads that can be planned at once, in file order.
  // It can run them concurrently, or make one request with several ranges.
  int (*read_ranges)(void *context, const jphast_range *ranges, size_t count);
} jphast_reader;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Returns the size of the workspace for `setup` in bytes, or 0 if `setup` is invalid. The size depends neither on the
// sample values nor on the height.
size_t jphast_camera_workspace_size(const jphast_camera_setup *setup);

// Returns an upper bound on the size of a frame's codestream in bytes, or 0 if `setup` is invalid.
uint64_t jphast_camera_max_frame_size(const jphast_camera_setup *setup);

// Creates a camera in `*camera` for samples of up to 12 bits, or 13 if they are grey or YUV. `workspace` has `size`
// bytes, and may be unaligned and uninitialised.
jphast_status jphast_camera_init(const jphast_camera_setup *setup,
                                 void *workspace,
                                 size_t size,
                                 jphast_camera **camera);

// Creates a camera as `jphast_camera_init` does, for samples of up to 16 bits. Firmware contains the encoder of only
// the function that it calls.
jphast_status jphast_camera_init_deep(const jphast_camera_setup *setup,
                                      void *workspace,
                                      size_t size,
                                      jphast_camera **camera);

// Reads the next bytes of the frame from `input`, as lines without padding, and writes the next bytes of its
// codestream to `output`. The buffers must not overlap, and the codestream does not depend on their sizes.
// After an error, call `jphast_camera_restart`.
jphast_status jphast_camera_encode(jphast_camera *camera,
                                   const void *input,
                                   size_t input_size,
                                   void *output,
                                   size_t output_size,
                                   jphast_camera_progress *progress);

// Starts the next frame, even if the current one is incomplete or has failed.
void jphast_camera_restart(jphast_camera *camera);

// Creates a decoder, to be freed with `jphast_decoder_free`. `threads` is as in `jphast_settings`.
jphast_decoder *jphast_decoder_new(uint32_t threads);

// Selects one of `JPHAST_BACKEND_AUTO` to `JPHAST_BACKEND_CUDA`, and the index of the CUDA device. Every backend gives
// the same result. This does not start the GPU: if that is unavailable, later calls give `JPHAST_ERROR_BACKEND`.
jphast_status jphast_decoder_set_backend(jphast_decoder *decoder, uint8_t backend, uint32_t device);

// Reads the headers, and sets `*image` to the smallest image that holds the result of `request`. Before
// `jphast_decode`, point `image->data` to a buffer of `image->size` bytes.
jphast_status jphast_describe(const jphast_request *request, jphast_image *image);

// Decodes into `image`, which must have the width, height, components and subsampling that `jphast_describe` reports.
// It may have a wider sample type, a stride or a planar layout. Its depth and colour are not used.
// Its `data` must not overlap the file.
jphast_status jphast_decode(jphast_decoder *decoder, const jphast_request *request, const jphast_image *image);

// Converts JPEG 2000 Part 1 to HTJ2K that decodes to the same samples, and sets `*file` and `*size` to the result.
// The decoder owns those bytes, which are valid until its next use. `reduce` and `region` of `request` are ignored.
jphast_status jphast_transcode(jphast_decoder *decoder,
                               const jphast_request *request,
                               const uint8_t **file,
                               size_t *size);

// Returns whether the last decoded image is incomplete because its file is truncated.
bool jphast_decoder_is_partial(const jphast_decoder *decoder);

// Frees `decoder`, which may be null.
void jphast_decoder_free(jphast_decoder *decoder);

// As `jphast_describe`, for the file and the options of `item`. Sets `item->image`.
jphast_status jphast_describe_item(jphast_decode_item *item);

// Decodes `count` items, and sets the result of each. An item that fails does not stop the others. Returns the status
// of the first that fails. An item fails if its samples overlap one another or any other buffer of the call.
//
// Consecutive items whose requests have the same options are decoded in parallel.
jphast_status jphast_decode_items(jphast_decoder *decoder, jphast_decode_item *items, size_t count);

// Sets `*metadata` to the metadata in the file of `item`. The decoder owns its bytes, which are valid until the next
// call of this function with that decoder.
jphast_status jphast_read_metadata(jphast_decoder *decoder, const jphast_decode_item *item, jphast_metadata *metadata);

// Returns the settings for lossless encoding to a JPH file, on all cores.
jphast_settings jphast_default_settings(void);

// Creates an encoder in `*encoder`, to be freed with `jphast_encoder_free`. After an error, `*encoder` is null.
jphast_status jphast_encoder_new(const jphast_settings *settings, jphast_encoder **encoder);

// Selects one of `JPHAST_BACKEND_AUTO` to `JPHAST_BACKEND_CUDA`, and the index of the CUDA device. Every backend gives
// the same result. This does not start the GPU: if that is unavailable, later calls give `JPHAST_ERROR_BACKEND`.
jphast_status jphast_encoder_set_backend(jphast_encoder *encoder, uint8_t backend, uint32_t device);

// Encodes `image`, and sets `*file` and `*size` to the result. The encoder owns those bytes, which are valid until its
// next use.
jphast_status jphast_encode(jphast_encoder *encoder, const jphast_image *image, const uint8_t **file, size_t *size);

// Frees `encoder`, which may be null.
void jphast_encoder_free(jphast_encoder *encoder);

// Encodes `count` items in parallel, and sets the result of each. An item that fails does not stop the others.
// Returns the status of the first that fails. An item fails if its `output` overlaps any other buffer of the call.
jphast_status jphast_encode_items(jphast_encoder *encoder, jphast_encode_item *items, size_t count);

// Sets `*size` to an upper bound on the size of the file of `item`, for any sample values. With a target size, that is
// the bound. Only `item->metadata` and the format in `item->image` are used.
jphast_status jphast_max_file_size(const jphast_encoder *encoder, const jphast_encode_item *item, size_t *size);

// Returns the one-line message of this thread's last error, which is valid until the thread's next error.
// This function does not exist on targets without an operating system.
const char *jphast_last_error(void);

// Creates a source in `*source`, to be freed with `jphast_source_free`. It copies `*reader`, and reads nothing yet.
// The file must not change while the source exists. After an error, `*source` is null.
jphast_status jphast_source_new(const jphast_reader *reader, jphast_source **source);

// Frees `source`, which may be null.
void jphast_source_free(jphast_source *source);

// Returns the description of `status` as a static string.
const char *jphast_status_text(int status);

// Returns the version of the library as a static string, such as "0.1.0".
const char *jphast_version(void);

// Returns the version of the library, in the form of `JPHAST_VERSION_NUMBER`.
uint32_t jphast_version_number(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* JPHAST_H */
