// Encodes and decodes planes of 32-bit integers with the OpenJPH library. OpenJPH's own tools have no file format for
// most high bit depths.
//   Decode: openjph_planes INPUT OUTPUT
//   Encode: openjph_planes INPUT OUTPUT WIDTH HEIGHT COMPONENTS DEPTH SIGNED FLOAT STEP   (STEP 0 is lossless)
#include <openjph/ojph_codestream.h>
#include <openjph/ojph_file.h>
#include <openjph/ojph_mem.h>
#include <openjph/ojph_params.h>

#include <cstdlib>
#include <fstream>

// Calls visit(offset, length) with the byte range of each line in the planar file. The colour transform requires that
// the lines of the components alternate.
template <class Visitor> void for_each_line(ojph::param_siz siz, Visitor visit) {
  const size_t line_length = sizeof(ojph::si32) * siz.get_image_extent().x;
  const size_t height = siz.get_image_extent().y;
  for (size_t y = 0; y < height; y++)
    for (size_t c = 0; c < siz.get_num_components(); c++) visit(line_length * (c * height + y), line_length);
}

void decode_file(const char *input_path, const char *output_path) {
  ojph::codestream codec;
  ojph::j2c_infile input;
  std::ofstream output(output_path, std::ios::binary);
  input.open(input_path);
  codec.read_headers(&input);
  codec.set_planar(false);
  codec.create();
  ojph::ui32 component_index;
  for_each_line(codec.access_siz(), [&](size_t offset, size_t length) {
    output.seekp(offset).write((char *)codec.pull(component_index)->i32, length);
  });
}

// `parameters` holds the arguments from WIDTH to STEP.
void encode_file(const char *input_path, const char *output_path, char **parameters) {
  const unsigned width = atoi(parameters[0]);
  const unsigned height = atoi(parameters[1]);
  const unsigned component_count = atoi(parameters[2]);
  const unsigned depth = atoi(parameters[3]);
  const bool is_signed = atoi(parameters[4]);
  const bool is_float = atoi(parameters[5]);
  const double step = atof(parameters[6]);

  ojph::codestream codec;
  codec.set_planar(false);
  auto siz = codec.access_siz();
  siz.set_image_extent(ojph::point(width, height));
  siz.set_num_components(component_count);
  for (unsigned c = 0; c < component_count; c++) siz.set_component(c, ojph::point(1, 1), depth, is_signed);
  // NLT type 3 converts between sign-magnitude and two's complement.
  if (is_float) codec.access_nlt().set_nonlinear_transform(ojph::param_nlt::ALL_COMPS, 3);
  codec.access_cod().set_color_transform(component_count == 3);
  codec.access_cod().set_reversible(step == 0);
  if (step != 0) codec.access_qcd().set_irrev_quant(step);

  std::ifstream input(input_path, std::ios::binary);
  ojph::j2c_outfile output;
  output.open(output_path);
  codec.write_headers(&output);
  ojph::ui32 component_index;
  auto *line = codec.exchange(nullptr, component_index);
  for_each_line(siz, [&](size_t offset, size_t length) {
    input.seekg(offset).read((char *)line->i32, length);
    line = codec.exchange(line, component_index);
  });
  codec.flush();
  codec.close();
}

int main(int argc, char **argv) {
  if (argc == 3)
    decode_file(argv[1], argv[2]);
  else
    encode_file(argv[1], argv[2], argv + 3);
}
