// Times nvJPEG2000 in HT mode, with interleaved RGB pixels on the device and codestreams on the host.
//
//   nvjpeg2000_timer PIXELS CODESTREAM DEPTH lossless|lossy|compare FRAMES REPEAT
//
// PIXELS has the raw samples, and CODESTREAM is jphast's encoding of them. The timer decodes CODESTREAM, and encodes
// PIXELS with the same structure and about the same size. It prints the seconds per frame to encode and to decode,
// each for its fastest worker count.
// A worker is a thread with its own CUDA stream and state, since the library takes one image per call.
// With `compare`, it only decodes CODESTREAM, and prints the peak difference from PIXELS.
#define _NVJPEG2K_DISABLE_CUDA_TOOLKIT_HEADERS
#include <nvjpeg2k.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <dlfcn.h>
#include <fstream>
#include <iterator>
#include <string>
#include <thread>
#include <vector>

using Bytes = std::vector<unsigned char>;

static void require(bool condition, const std::string &message) {
    if (condition) return;
    fprintf(stderr, "nvjpeg2000_timer: %s\n", message.c_str());
    _Exit(1);
}

static void check(int status, const char *call) { require(status == 0, std::string(call) + " gave " + std::to_string(status)); }
#define CHECK(call) check(call, #call)

// Calls the driver function `name` without the CUDA toolkit. The argument types must match its signature exactly.
template <class... Arguments> static void call_driver(const char *name, Arguments... arguments) {
    static void *library = dlopen("libcuda.so.1", RTLD_NOW);
    void *function = library ? dlsym(library, name) : nullptr;
    require(function, std::string("the NVIDIA driver or its ") + name + " is missing");
    check(reinterpret_cast<int (*)(Arguments...)>(function)(arguments...), name);
}

static Bytes read_file(const char *path) {
    std::ifstream file(path, std::ios::binary);
    require(file.good(), std::string("cannot read ") + path);
    return {std::istreambuf_iterator<char>(file), {}};
}

struct Worker {
    cudaStream_t stream;
    nvjpeg2kStream_t parsed;
    nvjpeg2kDecodeState_t decoding;
    nvjpeg2kDecodeParams_t layout;
    nvjpeg2kEncoder_t encoder;
    nvjpeg2kEncodeState_t encoding;
    nvjpeg2kEncodeParams_t settings;
    unsigned char *output;
};

struct Timer {
    Bytes pixels, codestream;
    uint8_t depth;
    bool is_lossy;
    void *context;
    nvjpeg2kHandle_t handle;
    nvjpeg2kImageInfo_t info;
    std::vector<Worker> workers;
    std::vector<void *> frames;

    size_t output_capacity() const { return 2 * pixels.size() + 4096; }

    void start(size_t frame_count, size_t worker_count) {
        call_driver("cuInit", 0u);
        call_driver("cuDevicePrimaryCtxRetain", &context, 0);
        call_driver("cuCtxSetCurrent", context);
        CHECK(nvjpeg2kCreateSimple(&handle));
        frames.resize(frame_count);
        for (void *&frame : frames) {
            call_driver("cuMemAlloc_v2", &frame, pixels.size());
            call_driver("cuMemcpyHtoD_v2", frame, pixels.data(), pixels.size());
        }
        call_driver("cuCtxSynchronize");
        workers.resize(worker_count);
        for (Worker &worker : workers) create_worker(worker);
        CHECK(nvjpeg2kStreamParse(handle, codestream.data(), codestream.size(), 0, 0, workers[0].parsed));
        CHECK(nvjpeg2kStreamGetImageInfo(workers[0].parsed, &info));
    }

    void create_worker(Worker &worker) {
        const unsigned non_blocking = 1;
        call_driver("cuStreamCreate", &worker.stream, non_blocking);
        call_driver("cuMemAllocHost_v2", &worker.output, output_capacity());
        CHECK(nvjpeg2kStreamCreate(&worker.parsed));
        CHECK(nvjpeg2kDecodeStateCreate(handle, &worker.decoding));
        CHECK(nvjpeg2kDecodeParamsCreate(&worker.layout));
        CHECK(nvjpeg2kDecodeParamsSetOutputFormat(worker.layout, NVJPEG2K_FORMAT_INTERLEAVED));
        CHECK(nvjpeg2kEncoderCreateSimple(&worker.encoder));
        CHECK(nvjpeg2kEncodeStateCreate(worker.encoder, &worker.encoding));
        CHECK(nvjpeg2kEncodeParamsCreate(&worker.settings));
    }

    // Sets the coding parameters of jphast's defaults.
    void configure(Worker &worker, double step) {
        std::vector<nvjpeg2kImageComponentInfo_t> components(3, {info.image_width, info.image_height, depth, 0});
        nvjpeg2kEncodeConfig_t config{};
        config.stream_type = NVJPEG2K_STREAM_J2K;
        config.color_space = NVJPEG2K_COLORSPACE_SRGB;
        config.rsiz = NVJPEG2K_RSIZ_HT;
        config.encode_modes = NVJPEG2K_MODE_HT;
        config.image_width = info.image_width;
        config.image_height = info.image_height;
        config.num_components = 3;
        config.image_comp_info = components.data();
        config.prog_order = NVJPEG2K_RPCL;
        config.num_layers = config.mct_mode = 1;
        config.num_resolutions = 6;
        config.code_block_w = config.code_block_h = 64;
        config.irreversible = is_lossy;
        CHECK(nvjpeg2kEncodeParamsSetEncodeConfig(worker.settings, &config));
        CHECK(nvjpeg2kEncodeParamsSetInputFormat(worker.settings, NVJPEG2K_FORMAT_INTERLEAVED));
        if (is_lossy) CHECK(nvjpeg2kEncodeParamsSpecifyQuality(worker.settings, NVJPEG2K_QUALITY_TYPE_QUANTIZATION_STEP, step));
    }

    // nvJPEG2000's steps have other units than jphast's, so this bisects for the step that gives jphast's size.
    double find_matching_step() {
        double fine = 1.0 / 64, coarse = 1 << depth;
        for (int round = 0; is_lossy && round < 16; round++) {
            double step = std::sqrt(fine * coarse);
            configure(workers[0], step);
            (encode(workers[0], frames[0]) > codestream.size() ? fine : coarse) = step;
        }
        return coarse;
    }

    // Calls `work` with the library's description of a frame.
    template <class Work> void with_image(void *frame, Work work) {
        void *planes[3] = {frame, frame, frame};
        size_t pitch = pixels.size() / info.image_height, pitches[3] = {pitch, pitch, pitch};
        nvjpeg2kImage_t image{planes, pitches, depth > 8 ? NVJPEG2K_UINT16 : NVJPEG2K_UINT8, 3};
        work(&image);
    }

    size_t encode(Worker &worker, void *frame) {
        size_t len = 0;
        with_image(frame, [&](nvjpeg2kImage_t *image) {
            CHECK(nvjpeg2kEncode(worker.encoder, worker.encoding, worker.settings, image, worker.stream));
            CHECK(nvjpeg2kEncodeRetrieveBitstream(worker.encoder, worker.encoding, nullptr, &len, worker.stream));
            require(len <= output_capacity(), "a codestream is too long");
            CHECK(nvjpeg2kEncodeRetrieveBitstream(worker.encoder, worker.encoding, worker.output, &len, worker.stream));
            call_driver("cuStreamSynchronize", worker.stream);
        });
        return len;
    }

    void decode(Worker &worker, void *frame) {
        CHECK(nvjpeg2kStreamParse(handle, codestream.data(), codestream.size(), 0, 0, worker.parsed));
        with_image(frame, [&](nvjpeg2kImage_t *image) {
            CHECK(nvjpeg2kDecodeImage(handle, worker.decoding, worker.parsed, worker.layout, image, worker.stream));
            call_driver("cuStreamSynchronize", worker.stream);
        });
    }

    // Returns the seconds per frame when `active_count` workers take frames from a shared queue.
    template <class Work> double time_pass(size_t active_count, Work work) {
        std::atomic<size_t> next{0}, ready{0};
        std::vector<std::thread> threads;
        for (size_t index = 0; index < active_count; index++) threads.emplace_back([&, index] {
            call_driver("cuCtxSetCurrent", context);
            for (ready++; ready <= active_count;) std::this_thread::yield();
            for (size_t frame; (frame = next++) < frames.size();) work(workers[index], frames[frame]);
        });
        // Starting the threads is not timed.
        while (ready < active_count) std::this_thread::yield();
        auto start = std::chrono::steady_clock::now();
        ready++;
        for (std::thread &thread : threads) thread.join();
        return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / frames.size();
    }

    template <class Work> double measure_min_seconds(int repeat_count, Work work) {
        double min_seconds = INFINITY;
        for (size_t active_count = 1; active_count <= workers.size(); active_count *= 2)
            for (int run = 0; run < repeat_count; run++) min_seconds = std::min(min_seconds, time_pass(active_count, work));
        return min_seconds;
    }

    int measure_peak_error() {
        Bytes decoded(pixels.size());
        call_driver("cuMemcpyHtoD_v2", frames[0], decoded.data(), decoded.size());
        call_driver("cuCtxSynchronize");
        decode(workers[0], frames[0]);
        call_driver("cuMemcpyDtoH_v2", decoded.data(), frames[0], decoded.size());
        auto sample = [&](const Bytes &bytes, size_t offset) { return depth > 8 ? bytes[offset] + 256 * bytes[offset + 1] : bytes[offset]; };
        int peak = 0;
        for (size_t offset = 0; offset < pixels.size(); offset += depth > 8 ? 2 : 1)
            peak = std::max(peak, std::abs(sample(pixels, offset) - sample(decoded, offset)));
        return peak;
    }
};

int main(int argument_count, char **arguments) {
    require(argument_count == 7, "usage: nvjpeg2000_timer PIXELS CODESTREAM DEPTH lossless|lossy|compare FRAMES REPEAT");
    Timer timer{};
    timer.pixels = read_file(arguments[1]);
    timer.codestream = read_file(arguments[2]);
    timer.depth = std::stoi(arguments[3]);
    timer.is_lossy = std::string(arguments[4]) == "lossy";
    size_t frames = std::stoul(arguments[5]);
    int repeat_count = std::stoi(arguments[6]);
    timer.start(frames, std::min<size_t>(frames, 32));
    if (std::string(arguments[4]) == "compare") return printf("%d\n", timer.measure_peak_error()) < 0;

    double step = timer.find_matching_step();
    for (Worker &worker : timer.workers) timer.configure(worker, step);
    double size = double(timer.encode(timer.workers[0], timer.frames[0])) / timer.codestream.size();
    require(std::abs(size - 1) < 0.1, "nvJPEG2000's codestream is " + std::to_string(size) + " times as long as jphast's");
    double encode = timer.measure_min_seconds(repeat_count, [&](Worker &worker, void *frame) { timer.encode(worker, frame); });
    // A fast time for the wrong image would mean nothing.
    require(timer.measure_peak_error() <= (timer.is_lossy ? 1 << (timer.depth - 4) : 0), "nvJPEG2000's decoded image differs from PIXELS");
    double decode = timer.measure_min_seconds(repeat_count, [&](Worker &worker, void *frame) { timer.decode(worker, frame); });
    printf("%g %g\n", encode, decode);
}
