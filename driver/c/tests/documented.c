// Runs the examples of docs/c.md, which `check` extracts to documented.h.
#include "documented.h"
#include "expect.h"
#include <assert.h>
#include <libavutil/imgutils.h>

// Odd, so that the last chroma samples cover fewer pixels.
enum { WIDTH = 37, HEIGHT = 21, MAX_COMPONENTS = 4 };
static jphast_encoder *encoder;
static jphast_decoder *decoder;

static int get_chroma_log2(int component, int log2) { return component == 1 || component == 2 ? log2 : 0; }

// Returns a frame with padded rows, whose bytes are `fill`.
static AVFrame *allocate_frame(enum AVPixelFormat pixel_format, bool is_flipped, uint8_t fill) {
  AVFrame *frame = av_frame_alloc();
  frame->format = pixel_format;
  frame->width = WIDTH;
  frame->height = HEIGHT;
  assert(av_frame_get_buffer(frame, 64) == 0);
  memset(frame->buf[0]->data, fill, frame->buf[0]->size);
  for (int plane = 0; is_flipped && plane < av_pix_fmt_count_planes(pixel_format); plane++) {
    int row_count = AV_CEIL_RSHIFT(HEIGHT, get_chroma_log2(plane, av_pix_fmt_desc_get(pixel_format)->log2_chroma_h));
    frame->data[plane] += (row_count - 1) * frame->linesize[plane];
    frame->linesize[plane] *= -1;
  }
  return frame;
}

// Stores noise in `frame` through libavutil, and as consecutive planes in `planar`. Returns the number of samples.
static size_t draw_frame(AVFrame *frame, uint16_t *planar) {
  const AVPixFmtDescriptor *format = av_pix_fmt_desc_get(frame->format);
  uint16_t *row = planar;
  uint32_t state = 1;
  for (int component = 0; component < format->nb_components; component++) {
    int width = AV_CEIL_RSHIFT(WIDTH, get_chroma_log2(component, format->log2_chroma_w));
    for (int y = 0; y < AV_CEIL_RSHIFT(HEIGHT, get_chroma_log2(component, format->log2_chroma_h)); y++, row += width) {
      for (int x = 0; x < width; x++) row[x] = (state = state * 1664525 + 1013904223) >> (32 - format->comp[0].depth);
      av_write_image_line(row, frame->data, frame->linesize, format, 0, y, component, width);
    }
  }
  return row - planar;
}

static void test_codes_frame(enum AVPixelFormat pixel_format, bool is_flipped) {
  static uint16_t expected[MAX_COMPONENTS * WIDTH * HEIGHT], actual[MAX_COMPONENTS * WIDTH * HEIGHT];
  AVFrame *input = allocate_frame(pixel_format, is_flipped, 0);
  size_t size = draw_frame(input, expected) * sizeof *expected;
  jphast_request request = {0};
  EXPECT_OK(encode_frame(encoder, input, &request.file, &request.size));

  jphast_image planar;
  EXPECT_OK(jphast_describe(&request, &planar));
  planar = (jphast_image){actual, size, WIDTH, HEIGHT, planar.components, JPHAST_U16, .planar = true,
                          .subsampling = {planar.subsampling[0], planar.subsampling[1]}};
  EXPECT_OK(jphast_decode(decoder, &request, &planar));
  assert(memcmp(actual, expected, size) == 0);

  // Each byte must be that of a sample, or unchanged. Two fill values tell those cases apart.
  AVFrame *zeroed = allocate_frame(pixel_format, is_flipped, 0);
  AVFrame *filled = allocate_frame(pixel_format, is_flipped, 0xFF);
  EXPECT_OK(decode_frame(decoder, request.file, request.size, zeroed));
  EXPECT_OK(decode_frame(decoder, request.file, request.size, filled));
  assert(memcmp(zeroed->buf[0]->data, input->buf[0]->data, input->buf[0]->size) == 0);
  size_t written_size = 0;
  for (size_t index = 0; index < (size_t)input->buf[0]->size; index++)
    written_size += filled->buf[0]->data[index] == zeroed->buf[0]->data[index];
  assert(written_size == (av_pix_fmt_desc_get(pixel_format)->comp[0].depth > 8 ? size : size / 2));
  av_frame_free(&input);
  av_frame_free(&zeroed);
  av_frame_free(&filled);
}

static void test_codes_frames(void) {
  const enum AVPixelFormat pixel_formats[] = {
      AV_PIX_FMT_YUV420P, AV_PIX_FMT_YUV422P10, AV_PIX_FMT_YUV410P, AV_PIX_FMT_YUVA420P, AV_PIX_FMT_GBRP12,
      AV_PIX_FMT_GRAY16,  AV_PIX_FMT_NV12,      AV_PIX_FMT_NV21,    AV_PIX_FMT_NV24,     AV_PIX_FMT_P010,
      AV_PIX_FMT_YUYV422, AV_PIX_FMT_RGB24,     AV_PIX_FMT_RGBA64,  AV_PIX_FMT_BGRA,     AV_PIX_FMT_RGB0};
  for (size_t index = 0; index < sizeof pixel_formats / sizeof *pixel_formats; index++) {
    test_codes_frame(pixel_formats[index], false);
    test_codes_frame(pixel_formats[index], true);
  }
}

static void test_other_examples(void) {
  static uint8_t pixels[HEIGHT][WIDTH];
  for (int y = 0; y < HEIGHT; y++)
    for (int x = 0; x < WIDTH; x++) pixels[y][x] = x * y;
  jphast_image image = {.data = pixels, .size = sizeof pixels, .width = WIDTH, .height = HEIGHT, .components = 1};
  assert(has_compatible_library());

  size_t size;
  uint8_t *file = encode_to_heap(encoder, image, &size);
  FILE *stream = tmpfile();
  assert(file && stream && fwrite(file, 1, size, stream) == size && fflush(stream) == 0);
  free(file);
  jphast_image thumbnail = decode_thumbnail(decoder, fileno(stream), size);
  assert(thumbnail.data && thumbnail.width == 5 && thumbnail.height == 3);
  free(thumbnail.data);
  // This size is too large, so a read fails.
  assert(decode_thumbnail(decoder, fileno(stream), size + 100).data == NULL);
  fclose(stream);

  jphast_decode_item scan = {0};
  jphast_encode_item scan_item = {.image = image};
  EXPECT_OK(encode_scan(encoder, &scan_item, 300));
  scan.request = (jphast_request){.file = scan_item.file, .size = scan_item.size};
  double dpi = read_dpi(decoder, &scan);
  assert(dpi > 299.99 && dpi < 300.01);

  jphast_encode_item items[] = {{.image = image}, {.image = image}, {.image = image}};
  items[1].image.size = 0;
  assert(encode_batch(encoder, items, 3) == 2);
}

int main(void) {
  jphast_settings settings = jphast_default_settings();
  EXPECT_OK(jphast_encoder_new(&settings, &encoder));
  decoder = jphast_decoder_new(0);
  test_codes_frames();
  test_other_examples();
  jphast_decoder_free(decoder);
  jphast_encoder_free(encoder);
}
