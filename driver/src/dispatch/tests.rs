//! The dispatcher and the scheduler, with a mock of each backend.

use super::*;
use crate::Backend;
use crate::GpuOptions;
use crate::backend::{AssignItems, DevicePipeline, DevicePlan, FrameResources, PendingItems, Submission, WorkSize};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};

const SLOT_COUNT: usize = 3;
const ITEMS_PER_BATCH: usize = 4;
const SAMPLES_PER_FRAME: u64 = 1000;
const DEVICE_ERROR: GpuError = GpuError::OtherContext;

#[derive(Clone, Copy, Default, PartialEq)]
enum FrameKind {
    #[default]
    Valid,
    /// The GPU backend rejects it while planning.
    Unsupported,
    /// The device flags its items, and the CPU reports an error.
    Corrupt,
}

#[derive(Default)]
struct MockFrame {
    index: usize,
    kind: FrameKind,
    item_count: usize,
    /// The items that the device has delivered since the CPU last ran.
    received_items: Vec<usize>,
    is_coded_by_cpu: bool,
}

impl Frame<Mock> for MockFrame {
    fn as_io(&mut self) -> Result<&mut Self, Error> {
        Ok(self)
    }
}

struct MockPlan {
    item_index: usize,
    is_valid: bool,
}

fn downcast_plan(plan: &DevicePlan) -> &MockPlan {
    plan.downcast_ref().unwrap()
}

enum Mock {}

impl Direction for Mock {
    type Parameters = ();
    type FrameIo<'a> = &'a mut MockFrame;
    const PARSES_INPUT: bool = false;

    fn measure_frame(_: &&mut MockFrame) -> WorkSize {
        DEVICE.with_borrow_mut(|device| device.measure_count += 1);
        WorkSize { sample_count: SAMPLES_PER_FRAME, total_sample_bytes: SAMPLES_PER_FRAME, ..WorkSize::default() }
    }
}

impl DirectionBackends for Mock {
    type Cpu = MockCpu;
    const GPU: Option<&'static dyn GpuBackend<Self>> = Some(&MockGpu);
}

#[derive(Default)]
struct MockCpu;

impl CodecBackend<Mock> for MockCpu {
    fn process_frame(
        &self,
        _: &(),
        frame: &mut &mut MockFrame,
        resources: FrameResources,
    ) -> Result<Vec<DevicePlan>, Error> {
        resources.simd?;
        frame.received_items.clear();
        frame.is_coded_by_cpu = true;
        if frame.kind == FrameKind::Corrupt { Err(Error::Planes) } else { Ok(Vec::new()) }
    }
}

struct MockGpu;

impl CodecBackend<Mock> for MockGpu {
    fn process_frame(&self, _: &(), frame: &mut &mut MockFrame, _: FrameResources) -> Result<Vec<DevicePlan>, Error> {
        if frame.kind == FrameKind::Unsupported {
            return Err(GpuError::Roi.into());
        }
        let is_valid = frame.kind == FrameKind::Valid;
        Ok((0..frame.item_count).map(|item_index| Box::new(MockPlan { item_index, is_valid }) as DevicePlan).collect())
    }
}

impl GpuBackend<Mock> for MockGpu {
    fn start_pipeline(&self, _: &GpuOptions) -> Result<Box<dyn DevicePipeline<Mock>>, GpuError> {
        DEVICE.with_borrow_mut(|device| device.start_count += 1);
        record_call()?;
        Ok(Box::new(MockPipeline { batches: VecDeque::new() }))
    }
}

/// What a test injects into the mock device and observes of it. The pipeline is called only on the test's thread.
#[derive(Default)]
struct DeviceState {
    start_count: usize,
    measure_count: usize,
    call_count: usize,
    failing_call_index: Option<usize>,
    is_accessing_caller_memory: bool,
    max_batches_in_flight: usize,
}

thread_local! {
    static DEVICE: RefCell<DeviceState> = RefCell::default();
}

fn record_call() -> Result<(), GpuError> {
    DEVICE.with_borrow_mut(|device| {
        let is_failing = device.failing_call_index == Some(device.call_count);
        device.call_count += 1;
        if is_failing { Err(DEVICE_ERROR) } else { Ok(()) }
    })
}

fn set_accessing_caller_memory(is_accessing: bool) {
    DEVICE.with_borrow_mut(|device| device.is_accessing_caller_memory = is_accessing);
}

fn assert_caller_memory_released() {
    assert!(!DEVICE.with_borrow(|device| device.is_accessing_caller_memory), "the device accesses borrowed memory");
}

struct MockBatch {
    validity: Vec<bool>,
    has_deferred_steps: bool,
}

struct MockPipeline {
    batches: VecDeque<MockBatch>,
}

impl Drop for MockPipeline {
    fn drop(&mut self) {
        set_accessing_caller_memory(false);
    }
}

impl DevicePipeline<Mock> for MockPipeline {
    fn can_accept_batch(&self) -> bool {
        self.batches.len() < SLOT_COUNT
    }

    fn is_idle(&self) -> bool {
        self.batches.is_empty()
    }

    fn fills_batch(&self, plans: &mut dyn Iterator<Item = &DevicePlan>) -> bool {
        plans.count() >= ITEMS_PER_BATCH
    }

    unsafe fn submit_batch(
        &mut self,
        pending_items: &mut dyn Iterator<Item = PendingItems<'_, Mock>>,
        _: &mut CpuContext,
    ) -> Result<Submission, GpuError> {
        assert!(self.can_accept_batch(), "a batch was submitted without a free slot");
        set_accessing_caller_memory(true);
        record_call()?;
        let plans = pending_items.flat_map(|items| items.plans).take(ITEMS_PER_BATCH);
        let validity: Vec<_> = plans.map(|plan| downcast_plan(plan).is_valid).collect();
        let item_count = validity.len();
        self.batches.push_back(MockBatch { validity, has_deferred_steps: true });
        DEVICE.with_borrow_mut(|device| {
            device.max_batches_in_flight = device.max_batches_in_flight.max(self.batches.len());
        });
        Ok(Submission::Accepted(item_count))
    }

    fn has_deferred_steps(&self) -> bool {
        self.batches.front().is_some_and(|batch| batch.has_deferred_steps)
    }

    unsafe fn queue_deferred_steps(&mut self, _: Vec<&mut MockFrame>) -> Result<(), GpuError> {
        set_accessing_caller_memory(true);
        self.batches[0].has_deferred_steps = false;
        record_call()
    }

    fn poll(&mut self) -> Result<(), GpuError> {
        record_call()
    }

    fn complete_batch(&mut self, _: &(), assign_items: AssignItems<Mock>, _: &mut CpuContext) -> Result<(), GpuError> {
        record_call()?;
        let batch = self.batches.pop_front().expect("a batch is in flight");
        assert!(!batch.has_deferred_steps, "a batch was completed before all its steps were queued");
        for items in assign_items(&batch.validity) {
            assert_eq!(items.has_first_item, items.io.received_items.is_empty());
            items.io.received_items.extend(items.plans.iter().map(|plan| downcast_plan(plan).item_index));
            assert_eq!(items.has_last_item, items.io.received_items.len() == items.io.item_count);
        }
        Ok(())
    }

    fn wait_for_caller_memory(&mut self) -> Result<(), GpuError> {
        record_call()?;
        set_accessing_caller_memory(false);
        Ok(())
    }

    fn discard_batches(&mut self) -> Result<(), GpuError> {
        self.batches.clear();
        Ok(())
    }
}

/// Resets the device, and returns a dispatcher with groups of three frames, for which a running GPU is always faster.
fn create_dispatcher(backend: Backend, start_up: f64) -> Dispatcher<Mock> {
    DEVICE.take();
    let mut dispatcher = Dispatcher::default();
    dispatcher.update_options(|options| {
        options.thread_count = 1;
        options.backend = backend;
        // One frame saves one second.
        let cpu_rate = SAMPLES_PER_FRAME as f64;
        let gpu_rate = f64::INFINITY;
        options.gpu = GpuOptions { device: 0, wave_bytes: 20_000, start_up, latency: 0.0, gpu_rate, cpu_rate };
    });
    dispatcher
}

/// Returns frames of 1 to 6 items, so that some span several batches.
fn create_frames(count: usize) -> Vec<MockFrame> {
    (0..count).map(|index| MockFrame { index, item_count: 1 + index % 6, ..MockFrame::default() }).collect()
}

/// Runs up to `max_count` of `frames`, and returns their outcomes. Checks their order, their outputs, and that the
/// device has released the caller's memory at each return.
fn run_frames(
    dispatcher: &mut Dispatcher<Mock>,
    frames: impl IntoIterator<Item = MockFrame>,
    max_count: usize,
) -> Vec<Result<Route, String>> {
    let mut queue = FrameQueue::<Mock, _, _>::new(frames.into_iter(), |_, frame| frame);
    let results = std::iter::from_fn(|| queue.next(|state, frames| dispatcher.run_queued_frame(state, frames)));
    let check_result = |(index, result): (usize, Result<(MockFrame, Route), Error>)| {
        assert_caller_memory_released();
        let (frame, route) = result.map_err(|error| error.to_string())?;
        let is_on_gpu = matches!(route, Route::Gpu(_));
        let expected_items = Vec::from_iter(0..if is_on_gpu { frame.item_count } else { 0 });
        assert_eq!(frame.index, index);
        assert_eq!(frame.received_items, expected_items, "frame {index}");
        assert_eq!(frame.is_coded_by_cpu, !is_on_gpu, "frame {index}");
        Ok(route)
    };
    results.take(max_count).enumerate().map(check_result).collect()
}

#[test]
fn returns_frames_in_order_with_all_slots_in_use() {
    let outcomes = run_frames(&mut create_dispatcher(Backend::Cuda, 0.0), create_frames(30), usize::MAX);
    assert_eq!(outcomes, vec![Ok(Route::Gpu(0)); 30]);
    assert_eq!(DEVICE.take().max_batches_in_flight, SLOT_COUNT);
}

#[test]
fn does_not_start_gpu_for_cpu_backend() {
    let outcomes = run_frames(&mut create_dispatcher(Backend::Cpu, 0.0), create_frames(10), usize::MAX);
    assert_eq!(outcomes, vec![Ok(Route::CpuAsked); 10]);
    assert_eq!(DEVICE.take().start_count, 0);
}

#[test]
fn does_not_start_gpu_for_unsupported_frames() {
    let frames = create_frames(10).into_iter().map(|frame| MockFrame { kind: FrameKind::Unsupported, ..frame });
    let outcomes = run_frames(&mut create_dispatcher(Backend::Auto, 0.0), frames, usize::MAX);
    assert_eq!(outcomes, vec![Ok(Route::CpuFallback(GpuError::Roi)); 10]);
    assert_eq!(DEVICE.take().start_count, 0);
}

#[test]
fn starts_gpu_once_missed_savings_reach_start_up_time() {
    // The filter hides the length. The third group brings the missed savings to 9 seconds.
    let frames = create_frames(12).into_iter().filter(|_| true);
    let outcomes = run_frames(&mut create_dispatcher(Backend::Auto, 8.5), frames, usize::MAX);
    assert_eq!(outcomes, [vec![Ok(Route::CpuFaster); 6], vec![Ok(Route::Gpu(0)); 6]].concat());

    let outcomes = run_frames(&mut create_dispatcher(Backend::Auto, 8.5), create_frames(12), usize::MAX);
    assert_eq!(outcomes, vec![Ok(Route::Gpu(0)); 12], "a known length justifies starting at once");
}

#[test]
fn isolates_unsupported_and_corrupt_frames() {
    let unsupported_outcomes = [
        (Backend::Auto, Ok(Route::CpuFallback(GpuError::Roi))),
        (Backend::Cuda, Err(Error::Gpu(GpuError::Roi).to_string())),
    ];
    for (backend, unsupported_outcome) in unsupported_outcomes {
        let mut frames = create_frames(12);
        frames[2].kind = FrameKind::Unsupported;
        frames[5].kind = FrameKind::Corrupt;
        let mut expected = vec![Ok(Route::Gpu(0)); 12];
        expected[2] = unsupported_outcome;
        expected[5] = Err(Error::Planes.to_string());
        assert_eq!(run_frames(&mut create_dispatcher(backend, 0.0), frames, usize::MAX), expected, "{backend:?}");
    }
}

#[test]
fn falls_back_to_cpu_after_any_failed_device_call() {
    run_frames(&mut create_dispatcher(Backend::Auto, 0.0), create_frames(12), usize::MAX);
    for call_index in 0..DEVICE.take().call_count {
        let mut dispatcher = create_dispatcher(Backend::Auto, 0.0);
        DEVICE.with_borrow_mut(|device| device.failing_call_index = Some(call_index));
        let outcomes = run_frames(&mut dispatcher, create_frames(12), usize::MAX);
        let gpu_count = outcomes.iter().take_while(|&outcome| *outcome == Ok(Route::Gpu(0))).count();
        let fallbacks = vec![Ok(Route::CpuFallback(DEVICE_ERROR)); 12 - gpu_count];
        assert_eq!(outcomes[gpu_count..], fallbacks, "call {call_index}");
        assert_eq!(DEVICE.take().start_count, 1, "call {call_index}");
    }
}

#[test]
fn discards_batches_of_dropped_queue() {
    let mut dispatcher = create_dispatcher(Backend::Cuda, 0.0);
    run_frames(&mut dispatcher, create_frames(30), 1);
    assert_eq!(run_frames(&mut dispatcher, create_frames(8), usize::MAX), vec![Ok(Route::Gpu(0)); 8]);
    assert_eq!(DEVICE.take().start_count, 1);
}

#[test]
fn releases_caller_memory_when_input_panics() {
    let mut dispatcher = create_dispatcher(Backend::Cuda, 0.0);
    let frames = create_frames(12).into_iter().inspect(|frame| assert!(frame.index < 4, "injected panic"));
    let result = catch_unwind(AssertUnwindSafe(|| run_frames(&mut dispatcher, frames, usize::MAX)));
    assert_eq!(result.unwrap_err().downcast_ref(), Some(&"injected panic"));
    assert_caller_memory_released();
    assert_eq!(run_frames(&mut dispatcher, create_frames(2), usize::MAX), vec![Ok(Route::Gpu(0)); 2]);
}

#[test]
fn uses_gpu_for_single_host_frame_only_on_request() {
    for (backend, route) in [(Backend::Auto, Route::CpuFaster), (Backend::Cuda, Route::Gpu(0))] {
        let mut dispatcher = create_dispatcher(backend, 0.0);
        dispatcher.run_frame(&mut create_frames(1)[0]).unwrap();
        assert_caller_memory_released();
        assert_eq!(dispatcher.last_route, Some(route));
    }
}

#[test]
fn retains_gpu_unless_its_options_change() {
    let mut dispatcher = create_dispatcher(Backend::Cuda, 0.0);
    for (device_index, expected_start_count) in [(0, 1), (0, 1), (1, 2)] {
        dispatcher.update_options(|options| options.gpu.device = device_index);
        dispatcher.run_frame(&mut create_frames(1)[0]).unwrap();
        assert_eq!(DEVICE.with_borrow(|device| device.start_count), expected_start_count);
    }
}

#[test]
fn retries_failed_gpu_after_backend_is_set_again() {
    let mut dispatcher = create_dispatcher(Backend::Auto, 0.0);
    DEVICE.with_borrow_mut(|device| device.failing_call_index = Some(0));
    assert_eq!(run_frames(&mut dispatcher, create_frames(1), 1), [Ok(Route::CpuFallback(DEVICE_ERROR))]);
    for _ in 0..2 {
        dispatcher.update_backend_options(|options| options.backend = Backend::Auto);
        assert_eq!(run_frames(&mut dispatcher, create_frames(1), 1), [Ok(Route::Gpu(0))]);
        assert_eq!(DEVICE.with_borrow(|device| device.start_count), 2, "a running GPU is retained");
    }
}

#[test]
fn reports_frames_on_gpu_as_aborted_after_panic() {
    let mut dispatcher = create_dispatcher(Backend::Auto, 0.0);
    let frames = create_frames(12).into_iter().inspect(|frame| assert!(frame.index != 3, "injected panic"));
    let mut queue = FrameQueue::<Mock, _, _>::new(frames, |_, frame| frame);
    let mut run_next = || queue.next(|state, frames| dispatcher.run_queued_frame(state, frames));
    let panic = catch_unwind(AssertUnwindSafe(|| while run_next().is_some() {})).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"injected panic"));
    let (_, route) = run_next().unwrap().unwrap();
    assert_eq!(route, Route::CpuFallback(GpuError::Aborted));
}

#[test]
fn measures_single_cpu_frame_once() {
    create_dispatcher(Backend::Cpu, 0.0).run_frame(&mut create_frames(1)[0]).unwrap();
    assert_eq!(DEVICE.take().measure_count, 1);
}

#[test]
fn invalid_simd_variable_fails_only_cpu_backend() {
    const INVALID_NAME: &str = "invalid";
    if std::env::var("JPHAST_SIMD").as_deref() != Ok(INVALID_NAME) {
        // The environment is shared with the other tests, so this one runs again in a child process.
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        command.arg("invalid_simd_variable_fails_only_cpu_backend").env("JPHAST_SIMD", INVALID_NAME);
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
        return;
    }
    assert_eq!(run_frames(&mut create_dispatcher(Backend::Cuda, 0.0), create_frames(1), 1), [Ok(Route::Gpu(0))]);
    let expected_error = Error::SimdName(INVALID_NAME.into()).to_string();
    assert_eq!(run_frames(&mut create_dispatcher(Backend::Cpu, 0.0), create_frames(1), 1), [Err(expected_error)]);
}
