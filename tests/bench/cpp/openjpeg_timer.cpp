// Times OpenJPEG's library as it decodes a codestream from memory to planar samples, on one thread. Run by `compare`.
//   openjpeg_timer FILE DECODES
#include "timer.h"

#include <openjpeg-2.5/openjpeg.h>

#include <algorithm>
#include <cstdlib>

// The unread bytes of the codestream.
struct InputCursor {
  const uint8_t *next;
  const uint8_t *end;
};

// OpenJPEG's read callback. Returns the number of bytes copied, or -1 at the end of the input.
OPJ_SIZE_T read_input(void *destination, OPJ_SIZE_T len, void *source) {
  InputCursor &cursor = *static_cast<InputCursor *>(source);
  len = std::min<size_t>(len, cursor.end - cursor.next);
  std::copy_n(cursor.next, len, static_cast<uint8_t *>(destination));
  cursor.next += len;
  return len ? len : -1;
}

void decode_file(const Bytes &file) {
  InputCursor cursor{file.data(), file.data() + file.size()};
  opj_stream_t *stream = opj_stream_default_create(true);
  opj_stream_set_user_data(stream, &cursor, nullptr);
  opj_stream_set_user_data_length(stream, file.size());
  opj_stream_set_read_function(stream, read_input);
  opj_dparameters_t parameters;
  opj_set_default_decoder_parameters(&parameters);
  opj_codec_t *codec = opj_create_decompress(OPJ_CODEC_J2K);
  opj_image_t *image = nullptr;
  if (!opj_setup_decoder(codec, &parameters) || !opj_read_header(stream, codec, &image) || !opj_decode(codec, stream, image)) exit(1);
  opj_image_destroy(image);
  opj_destroy_codec(codec);
  opj_stream_destroy(stream);
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  const Bytes file = read_file(argv[1]);
  printf("{");
  print_timings("decode_ms", atoi(argv[2]), [&] { decode_file(file); });
  printf("\"encode_ms\": [], \"bytes\": %zu}\n", file.size());
}
