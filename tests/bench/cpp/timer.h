// File input and timing for the OpenJPH and OpenJPEG timers.
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <fstream>
#include <vector>

using Bytes = std::vector<uint8_t>;

inline Bytes read_file(const char *path) {
  std::ifstream input(path, std::ios::binary | std::ios::ate);
  Bytes bytes(input.tellg());
  input.seekg(0).read(reinterpret_cast<char *>(bytes.data()), bytes.size());
  return bytes;
}

// Runs `work` once to warm up, then prints the milliseconds of `run_count` runs as the JSON member `name`.
template <class Work> void print_timings(const char *name, int run_count, Work work) {
  work();
  printf("\"%s\": [", name);
  for (int run = 0; run < run_count; run++) {
    auto start = std::chrono::steady_clock::now();
    work();
    std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
    printf("%s%.6f", run ? ", " : "", elapsed.count());
  }
  printf("], ");
}
