// Times each interface with a binary 8-bit PPM file on one thread, as `jphast bench --threads 1` does for the library.
// Prints the minimum CPU time for one image. The 4:2:0 cases reinterpret the green, red and blue samples as YCbCr.
// Without `all`, it times only the first case.
// Usage: bench FILE REPEAT_COUNT [all]
#include <jphast.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BATCH_SIZE = 4, MAX_CASES = 16 };

typedef struct {
  const char *name;
  // The samples to encode. They are also the output of decoding, which is lossless.
  jphast_encode_item item;
  jphast_plane planes[3];
  enum { FROM_MEMORY, FROM_CALLBACK, FROM_REMOTE_CALLBACK } input;
  bool is_batch;
  double encode_ms, decode_ms;
} bench_case;

static void check_status(jphast_status status) {
  if (status == JPHAST_OK) return;
  fprintf(stderr, "%s\n", jphast_last_error());
  exit(1);
}

// Lowers `*min_ms` to the time for each of `count` images since `start`, if that is less.
static void record_time(clock_t start, size_t count, double *min_ms) {
  double elapsed_ms = (clock() - start) * 1e3 / CLOCKS_PER_SEC / count;
  if (elapsed_ms < *min_ms) *min_ms = elapsed_ms;
}

static bool read_ppm(const char *path, jphast_image *image) {
  *image = (jphast_image){.components = 3};
  FILE *file = fopen(path, "rb");
  if (!file) return false;
  if (fscanf(file, "P6 %u %u 255%*c", &image->width, &image->height) == 2) {
    image->size = (size_t)image->components * image->width * image->height;
    image->data = malloc(image->size * BATCH_SIZE);
  }
  bool is_complete = image->data && fread(image->data, image->size, 1, file) == 1;
  fclose(file);
  return is_complete;
}

static int read_memory(void *context, uint64_t offset, void *buffer, size_t size) {
  memcpy(buffer, (const uint8_t *)context + offset, size);
  return 0;
}

static void run_case(bench_case *test, jphast_encoder *encoder, jphast_decoder *decoder) {
  size_t count = test->is_batch ? BATCH_SIZE : 1;
  test->item.planes = test->planes[0].data ? test->planes : NULL;
  jphast_encode_item images[BATCH_SIZE];
  for (size_t index = 0; index < count; index++) images[index] = test->item;
  clock_t start = clock();
  check_status(jphast_encode_items(encoder, images, count));
  record_time(start, count, &test->encode_ms);

  start = clock();
  jphast_reader reader = {read_memory, (void *)images[0].file, images[0].size,
                          .is_remote = test->input == FROM_REMOTE_CALLBACK};
  jphast_source *source = NULL;
  if (test->input != FROM_MEMORY) check_status(jphast_source_new(&reader, &source));
  jphast_decode_item files[BATCH_SIZE];
  for (size_t index = 0; index < count; index++) {
    files[index] = (jphast_decode_item){{images[index].file, images[index].size}, test->item.image, source,
                                        test->item.planes};
    files[index].image.data = (uint8_t *)test->item.image.data + index * test->item.image.size;
  }
  check_status(jphast_decode_items(decoder, files, count));
  jphast_source_free(source);
  record_time(start, count, &test->decode_ms);
}

// Returns a case whose `planes` hold the channels of `rgb` that `channels` lists, with the subsampling of `image`.
static bench_case make_planes_case(const char *name, jphast_image rgb, jphast_image image, const int channels[3],
                                   const jphast_plane planes[3]) {
  bench_case test = {name, {image}, {planes[0], planes[1], planes[2]}};
  for (int index = 0; index < 3; index++) {
    uint32_t factor = index > 0 && image.subsampling[0] ? 2 : 1;
    for (uint32_t y = 0; y < rgb.height / factor; y++) {
      uint8_t *row = (uint8_t *)planes[index].data + y * planes[index].stride;
      const uint8_t *pixels = (const uint8_t *)rgb.data + (size_t)3 * y * factor * rgb.width;
      for (uint32_t x = 0; x < rgb.width / factor; x++)
        row[x * planes[index].step] = pixels[3 * x * factor + channels[index]];
    }
  }
  return test;
}

static size_t add_planes_cases(bench_case *cases, jphast_image rgb) {
  static const int RGB[] = {0, 1, 2}, GRB[] = {1, 0, 2};
  if (rgb.width % 2 != 0 || rgb.height % 2 != 0) return 0;
  ptrdiff_t width = rgb.width, area = width * rgb.height;
  jphast_image yuv = {.width = rgb.width, .height = rgb.height, .components = 3, .colour = JPHAST_YCC,
                      .subsampling = {2, 2}};
  uint8_t *data = malloc(area * 12);
  uint8_t *last_row = data + 3 * (area - width);
  cases[0] = make_planes_case("rgb24, flipped", rgb, rgb, RGB, (jphast_plane[]){
      {last_row, -3 * width, 3}, {last_row + 1, -3 * width, 3}, {last_row + 2, -3 * width, 3}});
  data += 3 * area;
  cases[1] = make_planes_case("bgr0", rgb, rgb, RGB, (jphast_plane[]){
      {data + 2, 4 * width, 4}, {data + 1, 4 * width, 4}, {data, 4 * width, 4}});
  data += 4 * area;
  cases[2] = make_planes_case("nv12", rgb, yuv, GRB, (jphast_plane[]){
      {data, width, 1}, {data + area, width, 2}, {data + area + 1, width, 2}});
  data += 2 * area;
  cases[3] = make_planes_case("yuv420p", rgb, yuv, GRB, (jphast_plane[]){
      {data, width, 1}, {data + area, width / 2, 1}, {data + area * 5 / 4, width / 2, 1}});
  yuv.data = data;
  yuv.size = area * 3 / 2;
  yuv.planar = true;
  cases[4] = (bench_case){"4:2:0 in one buffer", {yuv}};
  return 5;
}

int main(int argc, char **argv) {
  jphast_image image;
  if (argc < 3 || !read_ppm(argv[1], &image)) {
    fprintf(stderr, "usage: bench FILE REPEAT_COUNT [all], where FILE is a binary 8-bit PPM file\n");
    return 2;
  }
  jphast_settings settings = jphast_default_settings();
  settings.threads = 1;
  jphast_encoder *encoder;
  check_status(jphast_encoder_new(&settings, &encoder));
  jphast_decoder *decoder = jphast_decoder_new(1);

  jphast_encode_item with_output = {image};
  check_status(jphast_max_file_size(encoder, &with_output, &with_output.output_size));
  with_output.output = malloc(with_output.output_size);
  jphast_metadata metadata = {.xmp = {image.data, image.size < 4096 ? image.size : 4096}, .resolution = {11811, 11811}};
  bench_case cases[MAX_CASES] = {{"one buffer", {image}},
                                 {"output buffer", with_output},
                                 {"metadata", {image, .metadata = &metadata}},
                                 {"callback", {image}, .input = FROM_CALLBACK},
                                 {"remote callback", {image}, .input = FROM_REMOTE_CALLBACK},
                                 {"batch", {image}, .is_batch = true}};
  size_t case_count = 0;
  while (cases[case_count].name) case_count++;
  case_count = argc > 3 ? case_count + add_planes_cases(cases + case_count, image) : 1;

  for (size_t index = 0; index < case_count; index++) cases[index].encode_ms = cases[index].decode_ms = INFINITY;
  for (int repeat = atoi(argv[2]); repeat > 0; repeat--)
    // Each case runs twice in a row, so that its data is in the CPU's cache as in `jphast bench`.
    for (size_t index = 0; index < 2 * case_count; index++) run_case(&cases[index / 2], encoder, decoder);
  for (size_t index = 0; index < case_count; index++)
    printf("{\"case\": \"%s\", \"encode_ms\": %.3f, \"decode_ms\": %.3f}\n", cases[index].name, cases[index].encode_ms,
           cases[index].decode_ms);
}
