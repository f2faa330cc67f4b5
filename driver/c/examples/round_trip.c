// Encodes a 12-bit RGB image, and decodes a region of it.
#include <jphast.h>
#include <stdio.h>
#include <stdlib.h>

enum { WIDTH = 640, HEIGHT = 480 };
static uint16_t pixels[HEIGHT][WIDTH][3];

static void check_status(jphast_status status) {
  if (status == JPHAST_OK) return;
  fprintf(stderr, "%s\n", jphast_last_error());
  exit(1);
}

int main(void) {
  for (int y = 0; y < HEIGHT; y++)
    for (int x = 0; x < WIDTH; x++) pixels[y][x][1] = x * y % 4096;
  jphast_image image = {.data = pixels, .size = sizeof pixels, .width = WIDTH, .height = HEIGHT,
                        .components = 3, .sample = JPHAST_U16, .depth = 12};

  jphast_settings settings = jphast_default_settings();
  jphast_encoder *encoder;
  jphast_request request = {.region = {100, 50, 64, 64}};
  check_status(jphast_encoder_new(&settings, &encoder));
  check_status(jphast_encode(encoder, &image, &request.file, &request.size));

  jphast_decoder *decoder = jphast_decoder_new(0);
  jphast_image region;
  check_status(jphast_describe(&request, &region));
  uint16_t *samples = malloc(region.size);
  region.data = samples;
  check_status(jphast_decode(decoder, &request, &region));
  printf("%zu bytes; green at (100, 50) is %d\n", request.size, samples[1]);

  int is_different = samples[1] != pixels[50][100][1];
  free(samples);
  jphast_decoder_free(decoder);
  jphast_encoder_free(encoder);
  return is_different;
}
