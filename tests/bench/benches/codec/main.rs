//! Times complete images, single code-blocks and the camera encoder, on one thread. `JPHAST_DATA` adds a 4K photograph,
//! and `JPHAST_PEERS` adds OpenJPH.

mod block;
mod camera;

use criterion::{Criterion, SamplingMode, Throughput};
use jphast_bench::{OpenJphTimer, Timings, Trial};
use jphast_tests::data::{data_directory, load_image};
use jphast_tests::images::{Content, TestImage, generate_image, make_format};
use std::time::Duration;

fn benchmark_image(
    criterion: &mut Criterion,
    name: &str,
    image: &TestImage,
    step: f32,
    openjph: Option<&OpenJphTimer>,
) {
    let mut group = criterion.benchmark_group(format!("{name}/{}", if step == 0.0 { "lossless" } else { "lossy" }));
    group
        .throughput(Throughput::Elements(image.samples().len() as u64))
        .sampling_mode(SamplingMode::Flat)
        .sample_size(10);
    let mut add_codec = |codec: &str, time_trial: &dyn Fn(&Trial) -> Timings| {
        for (direction, is_encoding) in [("encode", true), ("decode", false)] {
            let run = |run_count: u64| {
                let timings = time_trial(&Trial {
                    encode_count: if is_encoding { run_count } else { 0 },
                    decode_count: if is_encoding { 0 } else { run_count },
                    ..Trial::new(std::slice::from_ref(image), step)
                });
                Duration::from_secs_f64(timings.encode_ms.iter().chain(&timings.decode_ms).sum::<f64>() / 1e3)
            };
            group.bench_function(format!("{direction}/{codec}"), |bencher| bencher.iter_custom(run));
        }
    };
    add_codec("jphast", &|trial| trial.time_jphast(1));
    if let Some(openjph) = openjph {
        add_codec("openjph", &|trial| openjph.time_trial(trial));
    }
}

fn main() {
    let is_set = |name| std::env::var_os(name).is_some();
    let mut criterion = Criterion::default().warm_up_time(Duration::from_millis(300)).configure_from_args();
    let mut images = vec![
        ("tile-256-rgb8", generate_image(make_format(256, 256, 3, 8), Content::Scene, 1)),
        ("scan-2k-grey16", generate_image(make_format(2048, 2048, 1, 16), Content::Scene, 2)),
    ];
    images.extend(
        is_set("JPHAST_DATA")
            .then(|| ("photo-4k-rgb8", load_image(&data_directory().join("images/photo-4k-rgb8.png")))),
    );
    let openjph = is_set("JPHAST_PEERS").then(OpenJphTimer::build);
    for (name, image) in &images {
        [0.0, 0.004].into_iter().for_each(|step| benchmark_image(&mut criterion, name, image, step, openjph.as_ref()));
    }
    block::benchmark_blocks(&mut criterion);
    camera::benchmark_camera(&mut criterion);
    criterion.final_summary();
}
