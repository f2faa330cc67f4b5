// Tests planes, output buffers, metadata, sources, batches and backends, mostly with invalid arguments.
#include "expect.h"
#include <assert.h>
#include <math.h>
#include <stdatomic.h>

enum { WIDTH = 40, HEIGHT = 24, PIXEL_COUNT = WIDTH * HEIGHT };
static uint8_t samples[3 * PIXEL_COUNT];
static uint8_t decoded[3 * PIXEL_COUNT];
// The file of `samples`, as interleaved RGB.
static uint8_t file[1 << 14];
static size_t file_size;
static jphast_encoder *encoder;
static jphast_decoder *decoder;

static jphast_image make_rgb_image(uint8_t *data) {
  return (jphast_image){.data = data, .size = sizeof samples, .width = WIDTH, .height = HEIGHT, .components = 3};
}

static jphast_decode_item make_decode_item(uint8_t *data) {
  return (jphast_decode_item){.request = {.file = file, .size = file_size}, .image = make_rgb_image(data)};
}

static void fill_with_noise(uint8_t *bytes, size_t size) {
  static uint32_t state = 1;
  for (size_t index = 0; index < size; index++) {
    state = state * 1664525 + 1013904223;
    bytes[index] = state >> 24;
  }
}

static void test_encodes_to_output_buffer(void) {
  jphast_encode_item item = {.image = make_rgb_image(samples), .output = file, .output_size = sizeof file};
  EXPECT_OK(jphast_encode_items(encoder, &item, 1));
  assert(item.file == file && item.result.backend == JPHAST_BACKEND_CPU && *item.result.message == 0);
  file_size = item.size;

  item.output = malloc(file_size);
  item.output_size = file_size - 1;
  EXPECT_ERROR(jphast_encode_items(encoder, &item, 1), JPHAST_ERROR_OUTPUT, "`output_size` is");
  assert(item.file == NULL && item.size == file_size && item.result.status == JPHAST_ERROR_OUTPUT);
  item.output_size = file_size;
  EXPECT_OK(jphast_encode_items(encoder, &item, 1));
  assert(memcmp(item.output, file, file_size) == 0);
  free(item.output);

  item.output = NULL;
  EXPECT_ERROR(jphast_encode_items(encoder, &item, 1), JPHAST_ERROR_ARGUMENT, "`output` is null");
  item.output = samples + sizeof samples - 1;
  item.output_size = 1;
  EXPECT_ERROR(jphast_encode_items(encoder, &item, 1), JPHAST_ERROR_ARGUMENT, "`output` overlaps `image.data`");
}

static void test_max_file_size_bounds_noise(void) {
  static uint16_t noise[PIXEL_COUNT];
  fill_with_noise((uint8_t *)noise, sizeof noise);
  jphast_settings settings[4];
  for (int index = 0; index < 4; index++) settings[index] = jphast_default_settings();
  settings[1].quality = 100;
  settings[2].bytes = 900;
  settings[3].preset = "iiif";
  for (int index = 0; index < 4; index++) {
    jphast_encoder *other_encoder;
    EXPECT_OK(jphast_encoder_new(&settings[index], &other_encoder));
    jphast_encode_item item = {
        .image = {noise, sizeof noise, WIDTH, HEIGHT, .components = 1, .sample = JPHAST_U16}};
    size_t max_size;
    EXPECT_OK(jphast_max_file_size(other_encoder, &item, &max_size));
    EXPECT_OK(jphast_encode_items(other_encoder, &item, 1));
    assert(item.size <= max_size && (settings[index].bytes == 0 || max_size == 900));
    jphast_encoder_free(other_encoder);
  }
}

static void test_rejects_invalid_planes(void) {
  static uint16_t words[PIXEL_COUNT + 1];
  const struct {
    jphast_plane plane;
    const char *message;
  } cases[] = {
      {{.data = NULL}, "`data` is null"},
      {{.data = (uint8_t *)words + 1}, "is not aligned"},
      {{.data = words, .stride = 2 * WIDTH + 1}, "expected multiples of 2"},
      {{.data = words, .step = 3}, "expected multiples of 2"},
      {{.data = words, .stride = 2 * WIDTH - 2}, "`stride` is 78, but a row has 80 bytes"},
      {{.data = words, .stride = 2 - 2 * WIDTH}, "`stride` is -78, but a row has 80 bytes"},
      {{.data = words, .stride = PTRDIFF_MIN}, "exceed the address space"},
      {{.data = words, .stride = PTRDIFF_MAX - 1}, "exceed the address space"},
      {{.data = words, .shift = 7}, "at least 10 + 7 bits"},
  };
  for (size_t index = 0; index < sizeof cases / sizeof *cases; index++) {
    jphast_encode_item item = {
        .image = {.width = WIDTH, .height = HEIGHT, .components = 1, .sample = JPHAST_U16, .depth = 10},
        .planes = &cases[index].plane};
    EXPECT_ERROR(jphast_encode_items(encoder, &item, 1), JPHAST_ERROR_ARGUMENT, cases[index].message);
  }
  jphast_encode_item empty_item = {.image = {.width = WIDTH, .height = HEIGHT}, .planes = &cases[0].plane};
  assert(jphast_encode_items(encoder, &empty_item, 1) == JPHAST_ERROR_SETTINGS);
}

// The reference for overlap marks each byte. Decoding must fail if two components share one.
static void test_rejects_overlapping_planes(void) {
  enum { SIDE = 3, CASE_COUNT = 600 };
  jphast_decode_item item = make_decode_item(NULL);
  item.request.region[2] = item.request.region[3] = item.image.width = item.image.height = SIDE;
  int accepted_count = 0;
  for (int case_index = 0; case_index < CASE_COUNT; case_index++) {
    uint8_t output[160], random[10], use_counts[sizeof output] = {0};
    fill_with_noise(random, sizeof random);
    jphast_plane planes[3];
    bool is_shared = false;
    for (int index = 0; index < 3; index++) {
      int offset = 50 + random[index] % 50;
      int stride = (random[9] % 2 ? 20 : 12 + random[3 + index] % 2) * (random[3 + index] % 3 ? 1 : -1);
      int step = 1 + random[6 + index] % 4;
      planes[index] = (jphast_plane){.data = output + offset, .stride = stride, .step = step};
      for (int pixel = 0; pixel < SIDE * SIDE; pixel++)
        is_shared |= use_counts[offset + pixel / SIDE * stride + pixel % SIDE * step]++ > 0;
    }
    item.planes = planes;
    jphast_status status = jphast_decode_items(decoder, &item, 1);
    if (status == JPHAST_OK && !is_shared) accepted_count++;
    else EXPECT_ERROR(status, JPHAST_ERROR_ARGUMENT, "`planes` overlaps `planes`");
  }
  assert(accepted_count > CASE_COUNT / 20);

  item = make_decode_item(file + file_size - 1);
  EXPECT_ERROR(jphast_decode_items(decoder, &item, 1), JPHAST_ERROR_ARGUMENT, "`image.data` overlaps `request.file`");
}

// The items write the left and the right half of the same rows.
static void test_decodes_regions_to_shared_rows(void) {
  jphast_plane planes[2][3];
  jphast_decode_item items[2];
  for (uint32_t half = 0; half < 2; half++) {
    for (int index = 0; index < 3; index++)
      planes[half][index] = (jphast_plane){decoded + 3 * half * WIDTH / 2 + index, 3 * WIDTH, .step = 3};
    items[half] = (jphast_decode_item){.request = {file, file_size, .region = {half * WIDTH / 2, 0, WIDTH / 2, HEIGHT}},
                                       .planes = planes[half]};
    EXPECT_OK(jphast_describe_item(&items[half]));
  }
  memset(decoded, 0, sizeof decoded);
  EXPECT_OK(jphast_decode_items(decoder, items, 2));
  assert(memcmp(decoded, samples, sizeof samples) == 0);
}

// The camera preset with a target size, and a quality setting, each read the rows in their own way.
static void test_planes_give_same_file_as_buffer(void) {
  static uint16_t packed[3][PIXEL_COUNT], flipped[3][HEIGHT][WIDTH + 5];
  jphast_plane planes[3];
  for (int index = 0; index < 3; index++) {
    planes[index] = (jphast_plane){.data = flipped[index][HEIGHT - 1], .stride = -(ptrdiff_t)sizeof flipped[0][0]};
    for (int pixel = 0; pixel < PIXEL_COUNT; pixel++)
      packed[index][pixel] = flipped[index][HEIGHT - 1 - pixel / WIDTH][pixel % WIDTH] = samples[3 * pixel + index];
  }
  jphast_settings settings[3] = {jphast_default_settings(), jphast_default_settings(), jphast_default_settings()};
  settings[0].preset = "camera";
  settings[0].bytes = settings[1].bytes = 2000;
  settings[2].quality = 80;
  for (int index = 0; index < 3; index++) {
    jphast_encoder *other_encoder;
    EXPECT_OK(jphast_encoder_new(&settings[index], &other_encoder));
    jphast_image image = {packed, sizeof packed, WIDTH, HEIGHT, 3, JPHAST_U16, .depth = 12, .planar = true};
    jphast_encode_item items[] = {{.image = image}, {.image = image, .planes = planes}};
    EXPECT_OK(jphast_encode_items(other_encoder, items, 2));
    assert(items[0].size == items[1].size && memcmp(items[0].file, items[1].file, items[0].size) == 0);
    jphast_encoder_free(other_encoder);
  }
}

static void test_batches_report_each_item(void) {
  jphast_encode_item images[4];
  for (int index = 0; index < 4; index++) images[index] = (jphast_encode_item){.image = make_rgb_image(samples)};
  images[1].image.depth = 4;
  images[2].image.size = 10;
  EXPECT_ERROR(jphast_encode_items(encoder, images, 4), JPHAST_ERROR_SAMPLE, "item 1: ");
  assert(images[1].result.status == JPHAST_ERROR_SAMPLE && images[1].file == NULL && images[1].result.backend == 0);
  assert(images[2].result.status == JPHAST_ERROR_ARGUMENT && strstr(images[2].result.message, "has 10 samples"));
  for (int index = 0; index < 4; index += 3)
    assert(images[index].result.status == JPHAST_OK && memcmp(images[index].file, file, file_size) == 0);

  static uint8_t outputs[6][sizeof samples];
  jphast_decode_item files[7];
  for (int index = 0; index < 7; index++) files[index] = make_decode_item(outputs[index < 6 ? index : 5]);
  files[1].request.size = files[3].request.size = file_size / 2;
  files[3].request.partial = true;
  files[4].request.file = samples;
  files[4].request.size = sizeof samples;
  EXPECT_ERROR(jphast_decode_items(decoder, files, 7), JPHAST_ERROR_TRUNCATED, "item 1: ");
  const jphast_status expected[] = {JPHAST_OK, JPHAST_ERROR_TRUNCATED, JPHAST_OK, JPHAST_OK, JPHAST_ERROR_INVALID,
                                    JPHAST_ERROR_ARGUMENT, JPHAST_ERROR_ARGUMENT};
  for (int index = 0; index < 7; index++)
    assert(files[index].result.status == expected[index] && files[index].is_partial == (index == 3));
  assert(strcmp(files[5].result.message, "`image.data` overlaps `image.data` of item 6") == 0);
  assert(memcmp(outputs[0], samples, sizeof samples) == 0 && memcmp(outputs[2], samples, sizeof samples) == 0);

  EXPECT_OK(jphast_encode_items(encoder, NULL, 0));
  EXPECT_OK(jphast_decode_items(decoder, NULL, 0));
}

static void test_selects_backend(void) {
  EXPECT_ERROR(jphast_encoder_set_backend(encoder, JPHAST_U8, 0), JPHAST_ERROR_ARGUMENT, "`backend` is 64");
  // The result is the same with and without the feature `cuda`, because no machine has this device.
  EXPECT_OK(jphast_encoder_set_backend(encoder, JPHAST_BACKEND_CUDA, 9999));
  EXPECT_OK(jphast_decoder_set_backend(decoder, JPHAST_BACKEND_CUDA, 9999));
  jphast_encode_item images[] = {{.image = make_rgb_image(samples)}, {.image = make_rgb_image(samples)}};
  jphast_decode_item item = make_decode_item(decoded);
  EXPECT_ERROR(jphast_encode_items(encoder, images, 2), JPHAST_ERROR_BACKEND, "cannot use the GPU");
  assert(images[1].result.status == JPHAST_ERROR_BACKEND);
  EXPECT_ERROR(jphast_decode_items(decoder, &item, 1), JPHAST_ERROR_BACKEND, "cannot use the GPU");
  EXPECT_OK(jphast_encoder_set_backend(encoder, JPHAST_BACKEND_CPU, 0));
  EXPECT_OK(jphast_decoder_set_backend(decoder, JPHAST_BACKEND_CPU, 0));
  EXPECT_OK(jphast_encode_items(encoder, images, 2));
  EXPECT_OK(jphast_decode_items(decoder, &item, 1));
}

static bool has_bytes(jphast_bytes actual, jphast_bytes expected) {
  return actual.size == expected.size && memcmp(actual.data, expected.data, actual.size) == 0;
}

static void test_round_trips_metadata(void) {
  // The header of a profile of 132 bytes without tags.
  uint8_t profile[132] = {[3] = 132, [8] = 2};
  memcpy(profile + 12, "mntrRGB XYZ ", 12);
  memcpy(profile + 36, "acsp", 4);
  const uint8_t exif[] = {'I', 'I', 42, 0, 8, 0, 0, 0, 0, 0, 0, 0, 0, 0};
  jphast_metadata written = {.icc_profile = {profile, sizeof profile}, .exif = {exif, sizeof exif},
                             .xmp = {(const uint8_t *)"<x:xmpmeta/>", 12}, .resolution = {11811, 5000}};
  jphast_encode_item image = {.image = make_rgb_image(samples), .metadata = &written};
  EXPECT_OK(jphast_encode_items(encoder, &image, 1));
  jphast_decode_item item = {.request = {.file = image.file, .size = image.size}};
  jphast_metadata actual;
  EXPECT_OK(jphast_read_metadata(decoder, &item, &actual));
  assert(has_bytes(actual.icc_profile, written.icc_profile) && has_bytes(actual.exif, written.exif));
  assert(has_bytes(actual.xmp, written.xmp) && actual.geotiff.data == NULL && !actual.is_premultiplied);
  assert(actual.resolution[0] == 11811 && actual.resolution[1] == 5000);

  written.resolution[1] = NAN;
  EXPECT_ERROR(jphast_encode_items(encoder, &image, 1), JPHAST_ERROR_SETTINGS, "resolution");
  written.xmp.data = NULL;
  EXPECT_ERROR(jphast_encode_items(encoder, &image, 1), JPHAST_ERROR_ARGUMENT, "`metadata->xmp.data` is null");
}

// The call with index `failing_call` fails.
typedef struct {
  int call_count, failing_call;
  atomic_int active_count;
} reader_state;

static int read_file(void *context, uint64_t offset, void *buffer, size_t size) {
  reader_state *state = context;
  assert(atomic_fetch_add(&state->active_count, 1) == 0 && offset + size <= file_size);
  memcpy(buffer, file + offset, size);
  int result = state->call_count++ == state->failing_call ? -5 : 0;
  atomic_fetch_sub(&state->active_count, 1);
  return result;
}

static int read_file_ranges(void *context, const jphast_range *ranges, size_t count) {
  int result = 0;
  for (size_t index = 0; index < count && result == 0; index++)
    result = read_file(context, ranges[index].offset, ranges[index].buffer, ranges[index].size);
  return result;
}

static void test_reports_each_failed_read(jphast_reader reader) {
  for (int failing_call = 0;; failing_call++) {
    reader_state state = {.failing_call = failing_call};
    reader.context = &state;
    reader.size = file_size;
    jphast_source *source;
    EXPECT_OK(jphast_source_new(&reader, &source));
    jphast_decode_item item = {.image = make_rgb_image(decoded), .source = source};
    jphast_status status = jphast_decode_items(decoder, &item, 1);
    bool has_failed = state.call_count > failing_call;
    if (has_failed) EXPECT_ERROR(status, JPHAST_ERROR_READ, "the read callback returned -5");
    else assert(status == JPHAST_OK && failing_call > 0);
    memset(decoded, 0, sizeof decoded);
    state.failing_call = -1;
    EXPECT_OK(jphast_decode_items(decoder, &item, 1));
    assert(memcmp(decoded, samples, sizeof samples) == 0);
    jphast_source_free(source);
    if (!has_failed) return;
  }
}

static void test_rejects_null_pointers(void) {
  jphast_encode_item image = {.image = make_rgb_image(samples)};
  jphast_decode_item item = make_decode_item(decoded);
  jphast_reader reader = {.read_ranges = read_file_ranges};
  jphast_source *source;
  jphast_metadata metadata;
  size_t size;
  EXPECT_ERROR(jphast_encode_items(NULL, &image, 1), JPHAST_ERROR_ARGUMENT, "`encoder` is null");
  EXPECT_ERROR(jphast_encode_items(encoder, NULL, 1), JPHAST_ERROR_ARGUMENT, "`items` is null");
  EXPECT_ERROR(jphast_decode_items(NULL, &item, 1), JPHAST_ERROR_ARGUMENT, "`decoder` is null");
  EXPECT_ERROR(jphast_decode_items(decoder, &item, SIZE_MAX), JPHAST_ERROR_ARGUMENT, "its size is invalid");
  EXPECT_ERROR(jphast_describe_item(NULL), JPHAST_ERROR_ARGUMENT, "`item` is null");
  EXPECT_ERROR(jphast_max_file_size(NULL, &image, &size), JPHAST_ERROR_ARGUMENT, "`encoder` is null");
  EXPECT_ERROR(jphast_max_file_size(encoder, &image, NULL), JPHAST_ERROR_ARGUMENT, "`size` is null");
  EXPECT_ERROR(jphast_read_metadata(decoder, NULL, &metadata), JPHAST_ERROR_ARGUMENT, "`item` is null");
  EXPECT_ERROR(jphast_read_metadata(decoder, &item, NULL), JPHAST_ERROR_ARGUMENT, "`metadata` is null");
  EXPECT_ERROR(jphast_decoder_set_backend(NULL, 0, 0), JPHAST_ERROR_ARGUMENT, "`decoder` is null");
  EXPECT_ERROR(jphast_source_new(NULL, &source), JPHAST_ERROR_ARGUMENT, "`reader` is null");
  EXPECT_ERROR(jphast_source_new(&reader, &source), JPHAST_ERROR_ARGUMENT, "`reader->read` is null");
  assert(source == NULL);
  jphast_source_free(NULL);
}

int main(void) {
  assert(strcmp(jphast_version(), getenv("JPHAST_EXPECTED_VERSION")) == 0);
  fill_with_noise(samples, sizeof samples);
  jphast_settings settings = jphast_default_settings();
  EXPECT_OK(jphast_encoder_new(&settings, &encoder));
  decoder = jphast_decoder_new(0);

  test_encodes_to_output_buffer();
  test_max_file_size_bounds_noise();
  test_rejects_invalid_planes();
  test_rejects_overlapping_planes();
  test_decodes_regions_to_shared_rows();
  test_planes_give_same_file_as_buffer();
  test_batches_report_each_item();
  test_selects_backend();
  test_round_trips_metadata();
  test_reports_each_failed_read((jphast_reader){.read = read_file});
  test_reports_each_failed_read((jphast_reader){.read = read_file, .is_remote = true});
  test_reports_each_failed_read((jphast_reader){.read_ranges = read_file_ranges, .is_remote = true});
  test_rejects_null_pointers();
  jphast_decoder_free(decoder);
  jphast_encoder_free(encoder);
}
