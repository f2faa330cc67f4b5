//! Checks the geometry of partitions, and bounds their load balance and their repeated work in a model.

use super::*;

const ENCODING_GRID: [[u32; 2]; 2] = [[256, 0]; 2];
const DECODING_GRID: [[u32; 2]; 2] = [[128, 6], [256, 6]];

fn make_partition(origin: [u32; 2], size: [u32; 2], component_count: usize, thread_count: usize) -> Partition {
    let [x, y] = [0, 1].map(|axis| Span { start: origin[axis], end: origin[axis] + size[axis] });
    let area = Rect { x, y };
    let sample_count = area.area() * component_count as u64;
    let partition = Partition {
        area,
        grid: ENCODING_GRID,
        boundary_costs: BoundaryCosts::ENCODING,
        component_count,
        group_len: 1,
        sample_count,
        thread_count,
    };
    partition.with_groups(Some(Layout::planar::<u16>()))
}

fn list_tasks(partition: &Partition) -> Vec<Task> {
    let mut tasks = Vec::new();
    partition.list_tasks(&mut tasks);
    tasks
}

fn list_pipelines(partition: &Partition) -> Vec<Task> {
    let mut pipelines = Vec::new();
    for task in list_tasks(partition) {
        let mut add_pipeline = |pipeline| {
            pipelines.push(pipeline);
            Ok(())
        };
        partition.for_each_pipeline(&task, &mut add_pipeline).unwrap();
    }
    pipelines
}

fn count_samples(partition: &Partition, task: &Task) -> u64 {
    task.area.intersect(partition.area).area() * task.components.len() as u64
}

#[test]
fn covers_work_exactly_once_on_grid() {
    let shapes = [
        ([0, 0], [1, 1], 1),
        ([0, 0], [3840, 2160], 3),
        ([131, 77], [20_000, 300], 1),
        ([5, 1], [9000, 40], 7),
        ([0, 0], [300, 600], 224),
        ([u32::MAX - 5000, u32::MAX - 3000], [5000, 3000], 2),
    ];
    for (origin, size, component_count) in shapes {
        for grid in [ENCODING_GRID, [[128, 12], [64, 12]], [[1, 0]; 2]] {
            for thread_count in [1, 2, 3, 7, 16, 64] {
                let partition = Partition { grid, ..make_partition(origin, size, component_count, thread_count) };
                let pipelines = list_pipelines(&partition);
                let sample_count: u64 = pipelines.iter().map(|pipeline| count_samples(&partition, pipeline)).sum();
                assert_eq!(sample_count, partition.sample_count, "{partition:?}");
                for (index, pipeline) in pipelines.iter().enumerate() {
                    check_pipeline(&partition, pipeline, &pipelines[..index]);
                }
            }
        }
    }
}

fn check_pipeline(partition: &Partition, pipeline: &Task, others: &[Task]) {
    let Task { area, components } = pipeline;
    let overlaps = |other: &&Task| other.components == *components && !other.area.intersect(*area).is_empty();
    assert_eq!(others.iter().find(overlaps), None, "{pipeline:?} of {partition:?}");
    assert_eq!(components.start % partition.group_len, 0);
    assert!(components.len() <= partition.group_len);
    assert!(area.intersect(partition.area).x.len() <= MAX_PIPELINE_WIDTH + 256, "{pipeline:?} of {partition:?}");
    for (span, [alignment, offset]) in [area.x, area.y].into_iter().zip(partition.grid) {
        if span.end != u32::MAX {
            assert_eq!(span.end % alignment, offset, "{pipeline:?} of {partition:?}");
        }
    }
}

#[test]
fn has_one_pipeline_for_one_thread_unless_wide() {
    assert_eq!(list_pipelines(&make_partition([0, 0], [MAX_PIPELINE_WIDTH, 3000], 4, 1)).len(), 1);
    assert_eq!(list_pipelines(&make_partition([0, 0], [MAX_PIPELINE_WIDTH + 1, 3000], 4, 1)).len(), 2);
}

#[test]
fn distributes_many_components_without_dividing_area() {
    for (size, component_count) in [([16, 16], 16_000), ([1000, 1000], 400)] {
        let partition = make_partition([0, 0], size, component_count, 16);
        let tasks = list_tasks(&partition);
        assert!(partition.is_area_undivided(&tasks));
        assert!((32..200).contains(&tasks.len()), "{} tasks", tasks.len());
    }
}

struct CostModel {
    grid: [[u32; 2]; 2],
    boundary_costs: BoundaryCosts,
}

const ENCODING: CostModel = CostModel { grid: ENCODING_GRID, boundary_costs: BoundaryCosts::ENCODING };
const DECODING: CostModel = CostModel { grid: DECODING_GRID, boundary_costs: BoundaryCosts::HT_DECODING };

/// All relative to one thread without partitioning.
#[derive(Debug)]
struct Schedule {
    speedup: f64,
    repeated_work: f64,
    longest_task: f64,
}

/// Gives each task in turn to the thread that is free first. The cost of a sample rises by half from top to bottom.
fn simulate_schedule(model: &CostModel, size: [u32; 2], thread_count: usize) -> Schedule {
    let CostModel { grid, boundary_costs } = *model;
    let partition = Partition { grid, boundary_costs, ..make_partition([0, 0], size, 3, thread_count) };
    let mut end_times = vec![0.0f64; thread_count];
    let mut longest_task = 0.0f64;
    for task in list_tasks(&partition) {
        let rows = task.area.y.intersect(partition.area.y);
        let sample_cost = 0.8 + 0.4 * f64::from(rows.start.midpoint(rows.end)) / f64::from(size[1]);
        let cost = sample_cost * partition.predict_cost(&task) / partition.sample_count as f64;
        *end_times.iter_mut().min_by(|a, b| a.total_cmp(b)).unwrap() += cost;
        longest_task = longest_task.max(cost);
    }
    let speedup = 1.0 / end_times.iter().copied().fold(0.0, f64::max);
    Schedule { speedup, repeated_work: end_times.iter().sum::<f64>() - 1.0, longest_task }
}

#[test]
fn bounds_longest_task_repeated_work_and_idle_time() {
    let sizes = [[1920, 1080], [3840, 2160], [7680, 4320], [4001, 2999], [30_000, 500], [700, 20_000]];
    for (model, max_repeated_work) in [(ENCODING, 0.57), (DECODING, 1.1)] {
        for size in sizes {
            for thread_count in 2..=64 {
                let schedule = simulate_schedule(&model, size, thread_count);
                let message = format!("{size:?} on {thread_count} threads: {schedule:?}");
                // No task can be smaller than a unit of the grid, so all bounds depend on the units for each thread.
                let unit = 256.0 * 256.0 / (f64::from(size[0]) * f64::from(size[1]));
                let share = 1.0 / thread_count as f64;
                let granularity = (unit / share).sqrt();
                assert!(schedule.longest_task <= 1.4 * (share + unit), "{message}");
                assert!(schedule.repeated_work <= max_repeated_work * granularity, "{message}");
                let balanced_time = share * (1.0 + schedule.repeated_work);
                assert!(1.0 / schedule.speedup <= 1.2 * balanced_time + 1.5 * unit, "{message}");
            }
        }
    }
}

#[test]
fn scales_on_16_threads() {
    for (size, min_speedups) in [([1920, 1080], [9.0, 8.5]), ([3840, 2160], [12.9, 12.5]), ([7680, 4320], [14.0, 13.5])]
    {
        for (model, min_speedup) in [ENCODING, DECODING].iter().zip(min_speedups) {
            let schedule = simulate_schedule(model, size, 16);
            assert!(schedule.speedup >= min_speedup, "{size:?}: {schedule:?}");
        }
    }
}
