// Tests the C API's image layouts, errors and camera encoder. `encode_camera_frame` shows the camera's call loop.
#include "expect.h"
#include <assert.h>

enum { WIDTH = 64, HEIGHT = 48, PIXEL_COUNT = WIDTH * HEIGHT };
// These hold one 4:2:2 image. The samples have 10 bits.
static uint16_t samples[2 * PIXEL_COUNT];
static uint16_t decoded[2 * PIXEL_COUNT];
static uint8_t workspace[1 << 17];
static uint8_t codestream[1 << 16];
static jphast_encoder *encoder;
static jphast_decoder *decoder;

static jphast_image make_yuv422_image(uint16_t *data) {
  return (jphast_image){.data = data, .size = sizeof samples, .width = WIDTH, .height = HEIGHT, .components = 3,
                        .sample = JPHAST_U16, .depth = 10, .colour = JPHAST_YCC, .planar = true, .subsampling = {2, 1}};
}

static jphast_request encode_image(jphast_image image) {
  jphast_request request = {0};
  EXPECT_OK(jphast_encode(encoder, &image, &request.file, &request.size));
  return request;
}

static void expect_decodes_to_samples(const jphast_request *request) {
  jphast_image output = make_yuv422_image(decoded);
  memset(decoded, 0, sizeof decoded);
  EXPECT_OK(jphast_decode(decoder, request, &output));
  assert(memcmp(samples, decoded, sizeof samples) == 0);
}

static void test_rejects_invalid_settings(void) {
  jphast_settings settings = jphast_default_settings();
  settings.quality = 90;
  settings.bytes = 1000;
  jphast_encoder *new_encoder = encoder;
  EXPECT_ERROR(jphast_encoder_new(&settings, &new_encoder), JPHAST_ERROR_SETTINGS, "at most one of");
  assert(new_encoder == NULL);

  new_encoder = encoder;
  EXPECT_ERROR(jphast_encoder_new(NULL, &new_encoder), JPHAST_ERROR_ARGUMENT, "`settings` is null");
  assert(new_encoder == NULL);

  settings = jphast_default_settings();
  settings.preset = "poster";
  EXPECT_ERROR(jphast_encoder_new(&settings, &new_encoder), JPHAST_ERROR_SETTINGS, "got \"poster\"");
}

static void test_round_trips_planar_image(void) {
  jphast_request request = encode_image(make_yuv422_image(samples));
  jphast_image described;
  EXPECT_OK(jphast_describe(&request, &described));
  assert(described.size == sizeof samples);
  assert(described.planar);
  assert(described.sample == JPHAST_U16);
  assert(described.depth == 10);
  assert(described.colour == JPHAST_YCC);
  EXPECT_ERROR(jphast_decode(decoder, &request, &described), JPHAST_ERROR_ARGUMENT, "`image->data` is null");
  described.data = decoded;
  EXPECT_OK(jphast_decode(decoder, &request, &described));
  assert(memcmp(samples, decoded, sizeof samples) == 0);
}

static void test_encodes_strided_image(void) {
  enum { CROP_WIDTH = 10 };
  jphast_image crop = {.data = samples, .size = sizeof samples, .width = CROP_WIDTH, .height = HEIGHT, .components = 1,
                       .sample = JPHAST_U16, .depth = 10, .stride = WIDTH * sizeof *samples};
  jphast_request request = encode_image(crop);
  crop.data = decoded;
  crop.stride = 0;
  EXPECT_OK(jphast_decode(decoder, &request, &crop));
  for (int y = 0; y < HEIGHT; y++)
    assert(memcmp(&decoded[y * CROP_WIDTH], &samples[y * WIDTH], CROP_WIDTH * sizeof *samples) == 0);

  crop.stride = 21;
  EXPECT_ERROR(jphast_decode(decoder, &request, &crop), JPHAST_ERROR_ARGUMENT, "sample size 2, got 21");
}

static void test_transcodes_file(void) {
  jphast_request request = encode_image(make_yuv422_image(samples));
  jphast_request transcoded = {0};
  EXPECT_OK(jphast_transcode(decoder, &request, &transcoded.file, &transcoded.size));
  expect_decodes_to_samples(&transcoded);

  // An out-parameter may be a field of the request.
  transcoded = request;
  EXPECT_OK(jphast_transcode(decoder, &transcoded, &transcoded.file, &transcoded.size));
  assert(transcoded.file != request.file);
  expect_decodes_to_samples(&transcoded);
}

static void test_truncated_file_requires_partial(void) {
  jphast_request request = encode_image(make_yuv422_image(samples));
  jphast_image output = make_yuv422_image(decoded);
  request.size /= 2;
  EXPECT_ERROR(jphast_decode(decoder, &request, &output), JPHAST_ERROR_TRUNCATED, "truncated");
  request.partial = true;
  EXPECT_OK(jphast_decode(decoder, &request, &output));
  assert(jphast_decoder_is_partial(decoder));
}

static void test_describe_reports_errors(void) {
  jphast_image described;
  jphast_request request = encode_image(make_yuv422_image(samples));
  request.max_memory = 100;
  EXPECT_ERROR(jphast_describe(&request, &described), JPHAST_ERROR_LIMIT, "max_memory");

  static const uint8_t zeros[100];
  request = (jphast_request){.file = zeros, .size = sizeof zeros};
  EXPECT_ERROR(jphast_describe(&request, &described), JPHAST_ERROR_INVALID, "not a JPEG 2000");
}

static void test_rejects_unsuitable_output(void) {
  jphast_request request = encode_image(make_yuv422_image(samples));
  jphast_image output = make_yuv422_image(decoded);
  output.sample = JPHAST_F16;
  EXPECT_ERROR(jphast_decode(decoder, &request, &output), JPHAST_ERROR_ARGUMENT, "f16 cannot");

  output = make_yuv422_image(decoded);
  output.width = 32;
  EXPECT_ERROR(jphast_decode(decoder, &request, &output), JPHAST_ERROR_ARGUMENT, "32x48 with 3 components, expected 64x48");

  output = make_yuv422_image(decoded);
  output.subsampling[1] = 2;
  EXPECT_ERROR(jphast_decode(decoder, &request, &output), JPHAST_ERROR_ARGUMENT, "invalid `subsampling`");
}

static void test_rejects_invalid_input(void) {
  const uint8_t *file;
  size_t size;
  jphast_image image = make_yuv422_image(samples);
  image.depth = 8;
  EXPECT_ERROR(jphast_encode(encoder, &image, &file, &size), JPHAST_ERROR_SAMPLE, "0 to 255");

  image = make_yuv422_image(samples);
  image.size -= sizeof *samples;
  EXPECT_ERROR(jphast_encode(encoder, &image, &file, &size), JPHAST_ERROR_ARGUMENT, "6143");
  EXPECT_ERROR(jphast_encode(NULL, NULL, NULL, NULL), JPHAST_ERROR_ARGUMENT, "`encoder` is null");
}

// Encodes `input` to `codestream` in chunks, as firmware does. Returns the size of the codestream.
static size_t encode_camera_frame(jphast_camera *camera, const uint8_t *input, size_t input_size) {
  enum { OUTPUT_CHUNK_SIZE = 256 };
  size_t input_offset = 0;
  size_t output_offset = 0;
  jphast_camera_progress progress = {0};
  while (!progress.is_done) {
    EXPECT_OK(jphast_camera_encode(camera, input + input_offset, input_size - input_offset, codestream + output_offset,
                                   OUTPUT_CHUNK_SIZE, &progress));
    input_offset += progress.consumed;
    output_offset += progress.written;
  }
  assert(progress.is_lossless);
  jphast_camera_restart(camera);
  return output_offset;
}

typedef jphast_status camera_init_function(const jphast_camera_setup *, void *, size_t, jphast_camera **);

static void test_camera_round_trips_frames(camera_init_function *init_camera, uint8_t depth) {
  jphast_camera_setup setup = {
      .width = WIDTH, .height = HEIGHT, .pixels = JPHAST_CAMERA_GBRG, .packing = JPHAST_CAMERA_U16, .depth = depth};
  size_t workspace_size = jphast_camera_workspace_size(&setup);
  assert(workspace_size < sizeof workspace);
  assert(jphast_camera_max_frame_size(&setup) < sizeof codestream);
  jphast_camera *camera;
  EXPECT_ERROR(init_camera(&setup, workspace, workspace_size / 2, &camera), JPHAST_ERROR_MEMORY, "");
  uint8_t *unaligned_workspace = workspace + 1;
  EXPECT_OK(init_camera(&setup, unaligned_workspace, workspace_size, &camera));

  size_t frame_size = PIXEL_COUNT * sizeof *samples;
  jphast_image output = {
      .data = decoded, .size = sizeof decoded, .width = WIDTH, .height = HEIGHT, .components = 1, .sample = JPHAST_U16};
  for (int frame_index = 0; frame_index < 2; frame_index++) {
    jphast_request request = {.file = codestream, .size = encode_camera_frame(camera, (uint8_t *)samples, frame_size)};
    memset(decoded, 0, sizeof decoded);
    EXPECT_OK(jphast_decode(decoder, &request, &output));
    assert(memcmp(samples, decoded, frame_size) == 0);
  }

  // A Bayer image must have an even width.
  setup.width = 63;
  assert(jphast_camera_workspace_size(&setup) == 0);
  EXPECT_ERROR(init_camera(&setup, workspace, workspace_size, &camera), JPHAST_ERROR_SETTINGS, "");
}

// `jphast_camera_init` overwrites the workspace, so that the encoder reads no uninitialised memory.
static void test_camera_initialises_workspace(void) {
  enum { FILL_BYTE = 0xA5 };
  jphast_camera_setup setup = {
      .width = WIDTH, .height = HEIGHT, .pixels = JPHAST_CAMERA_GREY, .packing = JPHAST_CAMERA_U8};
  size_t size = jphast_camera_workspace_size(&setup);
  jphast_camera *camera;
  memset(workspace, FILL_BYTE, sizeof workspace);
  EXPECT_OK(jphast_camera_init(&setup, workspace, size, &camera));
  size_t unchanged_count = 0;
  for (size_t offset = size / 2; offset < size; offset++) unchanged_count += workspace[offset] == FILL_BYTE;
  assert(unchanged_count < size / 100);
  assert(workspace[size] == FILL_BYTE);
}

// Returns whether `jphast_encode` fails with an argument error whose message contains `message`.
static bool encoder_rejects(uint8_t sample, uint8_t colour, const char *message) {
  static uint32_t zeros[8 * 8 * 3];
  jphast_image image = {
      .data = zeros, .size = sizeof zeros, .width = 8, .height = 8, .components = 3, .sample = sample, .colour = colour};
  const uint8_t *file;
  size_t size;
  return jphast_encode(encoder, &image, &file, &size) == JPHAST_ERROR_ARGUMENT && strstr(jphast_last_error(), message);
}

static bool camera_rejects(uint8_t pixels, uint8_t packing) {
  jphast_camera_setup setup = {.width = 8, .height = 8, .pixels = pixels, .packing = packing};
  jphast_camera *camera;
  return jphast_camera_init(&setup, workspace, sizeof workspace, &camera) == JPHAST_ERROR_ARGUMENT;
}

// Each field accepts the constants of its set, and rejects those of every other set.
static void test_rejects_constants_of_other_sets(void) {
  enum { SAMPLE, COLOUR, PIXELS, PACKING, SET_COUNT };
  const struct { uint8_t first, last; } sets[SET_COUNT] = {
      [SAMPLE] = {JPHAST_U8, JPHAST_F32},
      [COLOUR] = {JPHAST_CUSTOMARY, JPHAST_UNKNOWN},
      [PIXELS] = {JPHAST_CAMERA_GREY, JPHAST_CAMERA_BGGR},
      [PACKING] = {JPHAST_CAMERA_U8, JPHAST_CAMERA_RAW12},
  };
  for (int set = 0; set < SET_COUNT; set++)
    for (uint8_t value = sets[set].first; value <= sets[set].last; value++) {
      assert(encoder_rejects(value, 0, "`sample` is") == (set != SAMPLE));
      assert(encoder_rejects(0, value, "`colour` is") == (set != COLOUR));
      assert(camera_rejects(value, JPHAST_CAMERA_U8) == (set != PIXELS));
      assert(camera_rejects(JPHAST_CAMERA_GREY, value) == (set != PACKING));
    }
}

static void test_describes_status(void) {
  assert(strcmp(jphast_status_text(JPHAST_ERROR_INTERNAL), "internal error in jphast") == 0);
  assert(strcmp(jphast_status_text(-1), "unknown status") == 0);
}

int main(void) {
  for (unsigned index = 0; index < 2 * PIXEL_COUNT; index++) samples[index] = index * index % 1021;
  jphast_settings settings = jphast_default_settings();
  decoder = jphast_decoder_new(1);

  EXPECT_OK(jphast_encoder_new(&settings, &encoder));
  test_rejects_constants_of_other_sets();
  jphast_encoder_free(encoder);

  settings.preset = "imf";
  EXPECT_OK(jphast_encoder_new(&settings, &encoder));
  test_rejects_invalid_settings();
  test_round_trips_planar_image();
  test_encodes_strided_image();
  test_transcodes_file();
  test_truncated_file_requires_partial();
  test_describe_reports_errors();
  test_rejects_unsuitable_output();
  test_rejects_invalid_input();
  jphast_encoder_free(encoder);

  test_camera_round_trips_frames(jphast_camera_init, 12);
  test_camera_round_trips_frames(jphast_camera_init_deep, 14);
  test_camera_initialises_workspace();
  test_describes_status();
  jphast_decoder_free(decoder);
}
