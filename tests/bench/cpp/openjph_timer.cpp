// Times OpenJPH's library memory to memory. Run by `OpenJphTimer`, and prints each run's time as JSON.
//   openjph_timer PIXELS WIDTH HEIGHT CHANNELS DEPTH STEP BLOCK_WIDTH BLOCK_HEIGHT IS_422 ENCODES DECODES
//   openjph_timer FILE REDUCE DECODES
// PIXELS holds one or more frames of raw samples of 8 or 16 bits: interleaved, or planar if subsampled, as are the
// decoded ones. A STEP of 0 means lossless.
#include "timer.h"

#include <openjph/ojph_codestream.h>
#include <openjph/ojph_file.h>
#include <openjph/ojph_mem.h>
#include <openjph/ojph_params.h>

#include <algorithm>
#include <cstdlib>

// Calls `copy_line` with each line's offset, width and sample stride, in the order in which OpenJPH exchanges lines.
// The stride is a compile-time constant, so that the compiler vectorises the copies. Returns the sample count.
template <class CopyLine> size_t for_each_line(ojph::param_siz siz, bool planar, CopyLine copy_line) {
  const unsigned component_count = siz.get_num_components();
  size_t offset = 0;
  auto interleaved = [&](auto stride) {
    const size_t width = siz.get_recon_width(0), height = siz.get_recon_height(0);
    for (size_t y = 0; y < height; y++, offset += width * component_count)
      for (unsigned component = 0; component < component_count; component++) copy_line(offset + component, width, stride);
  };
  if (!planar && component_count == 3) interleaved(std::integral_constant<size_t, 3>());
  else if (!planar && component_count == 4) interleaved(std::integral_constant<size_t, 4>());
  else for (unsigned component = 0; component < component_count; component++) {
    const size_t width = siz.get_recon_width(component), height = siz.get_recon_height(component);
    for (size_t y = 0; y < height; y++, offset += width)
      copy_line(offset, width, std::integral_constant<size_t, 1>());
  }
  return offset;
}

template <class Sample>
size_t decode_frame(ojph::codestream &decoder, const ojph::ui8 *file, size_t len, unsigned reduce, Sample *output) {
  ojph::mem_infile in;
  in.open(file, len);
  decoder.restart();
  decoder.read_headers(&in);
  decoder.restrict_input_resolution(reduce, reduce);
  auto siz = decoder.access_siz();
  const bool planar = siz.get_num_components() > 1 && siz.get_downsampling(1).x > 1;
  const int max_sample = (1 << siz.get_bit_depth(0)) - 1;
  decoder.set_planar(planar);
  decoder.create();
  size_t sample_count = for_each_line(siz, planar, [&](size_t offset, size_t width, auto stride) {
    ojph::ui32 component;
    const int *__restrict source = decoder.pull(component)->i32;
    Sample *__restrict destination = output + offset;
    for (size_t x = 0; x < width; x++) destination[x * stride] = std::clamp(source[x], 0, max_sample);
  });
  decoder.close();
  return sample_count;
}

struct Trial {
  unsigned width, height, channels, depth;
  float step;
  unsigned block_size[2], is_422;
  int encode_count, decode_count;
};

template <class Sample>
size_t encode_frame(ojph::codestream &encoder, const Trial &trial, const Sample *pixels, ojph::mem_outfile &output) {
  encoder.restart();
  auto siz = encoder.access_siz();
  siz.set_image_extent(ojph::point(trial.width, trial.height));
  siz.set_num_components(trial.channels);
  for (unsigned component = 0; component < trial.channels; component++)
    siz.set_component(component, ojph::point(1 + (component && trial.is_422), 1), trial.depth, false);
  encoder.access_cod().set_color_transform(trial.channels >= 3 && !trial.is_422);
  encoder.access_cod().set_block_dims(trial.block_size[0], trial.block_size[1]);
  encoder.access_cod().set_reversible(trial.step == 0);
  if (trial.step != 0) encoder.access_qcd().set_irrev_quant(trial.step);
  encoder.set_planar(trial.is_422);
  output.open();
  encoder.write_headers(&output);
  ojph::ui32 component;
  auto *line = encoder.exchange(nullptr, component);
  size_t sample_count = for_each_line(siz, trial.is_422, [&](size_t offset, size_t width, auto stride) {
    const Sample *__restrict source = pixels + offset;
    int *__restrict destination = line->i32;
    for (size_t x = 0; x < width; x++) destination[x] = source[x * stride];
    line = encoder.exchange(line, component);
  });
  encoder.flush();
  encoder.close();
  return sample_count;
}

template <class Sample> int time_frames(const Bytes &raw, Trial trial) {
  const Sample *pixels = reinterpret_cast<const Sample *>(raw.data());
  const size_t samples_per_frame = size_t(trial.width) * trial.height * (trial.is_422 ? 2 : trial.channels);
  const size_t frame_count = raw.size() / sizeof(Sample) / samples_per_frame;
  std::vector<Sample> decoded(samples_per_frame * frame_count);
  std::vector<ojph::mem_outfile> files(frame_count);
  ojph::codestream encoder, decoder;
  size_t bytes = 0;
  print_timings("encode_ms", trial.encode_count, [&] {
    for (size_t i = 0; i < frame_count; i++) encode_frame(encoder, trial, pixels + i * samples_per_frame, files[i]);
  });
  print_timings("decode_ms", trial.decode_count, [&] {
    for (size_t i = 0; i < frame_count; i++)
      decode_frame(decoder, files[i].get_data(), files[i].get_used_size(), 0, &decoded[i * samples_per_frame]);
  });
  for (auto &file : files) bytes += file.get_used_size();
  printf("\"bytes\": %zu}\n", bytes);
  return trial.step == 0 && !std::equal(decoded.begin(), decoded.end(), pixels);
}

int time_file(const Bytes &file, unsigned reduce, int decode_count) {
  ojph::codestream decoder;
  ojph::mem_infile in;
  in.open(file.data(), file.size());
  decoder.read_headers(&in);
  auto siz = decoder.access_siz();
  const bool needs_16_bits = siz.get_bit_depth(0) > 8;
  std::vector<uint16_t> output(size_t(siz.get_image_extent().x) * siz.get_image_extent().y * siz.get_num_components());
  decoder.close();
  print_timings("decode_ms", decode_count, [&] {
    if (needs_16_bits) decode_frame(decoder, file.data(), file.size(), reduce, output.data());
    else decode_frame(decoder, file.data(), file.size(), reduce, reinterpret_cast<uint8_t *>(output.data()));
  });
  printf("\"encode_ms\": [], \"bytes\": %zu}\n", file.size());
  return 0;
}

int main(int argc, char **argv) {
  if (argc != 4 && argc != 12) return 2;
  const Bytes bytes = read_file(argv[1]);
  auto parse_argument = [&](int i) { return unsigned(atoi(argv[i])); };
  printf("{");
  if (argc == 4) return time_file(bytes, parse_argument(2), parse_argument(3));
  Trial trial{parse_argument(2), parse_argument(3), parse_argument(4), parse_argument(5), float(atof(argv[6])),
          {parse_argument(7), parse_argument(8)}, parse_argument(9), atoi(argv[10]), atoi(argv[11])};
  return trial.depth > 8 ? time_frames<uint16_t>(bytes, trial) : time_frames<uint8_t>(bytes, trial);
}
