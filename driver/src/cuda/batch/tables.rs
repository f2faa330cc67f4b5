//! Writes a batch's job tables to pinned memory, and partitions the wavelet jobs into launches and warp regions.

use crate::cuda::kernels::Launch;
use bytemuck::Pod;
use jphast_core::internal::geometry::Rect;
use jphast_kernels::{BatchParams, Kernel, RowSlice, TableRef, WarpRegionLayout};
use std::collections::BTreeMap;

const MIN_WARP_REGION_HEIGHT: u64 = 32;
const MAX_WARP_REGION_HEIGHT: u64 = 128;

/// A wavelet job, with offsets relative to the batch.
pub(super) struct OrderedJob<T> {
    /// See [`OrderedLaunch::launch_order`].
    pub launch_order: usize,
    pub job: T,
}

/// A wavelet launch.
pub(super) struct OrderedLaunch {
    /// The launch's position in the order of analysis, from the samples to the lowest resolution. In encoding, it may
    /// depend only on lower-numbered launches. Decoding runs in reverse, so there only on higher-numbered ones.
    pub launch_order: usize,
    pub launch: Launch,
}

/// A job of a wavelet kernel: an `AnalysisJob` or a `SynthesisJob`.
pub trait WaveletJob: Pod {
    fn kernel(&self) -> Kernel;
    fn rect(&self) -> Rect;
    fn with_warp_regions(self, warp_regions: WarpRegionLayout) -> Self;
}

macro_rules! impl_wavelet_job {
    ($($job:ty),+) => {$(
        impl WaveletJob for $job {
            fn kernel(&self) -> Kernel {
                <$job>::kernel(self)
            }

            fn rect(&self) -> Rect {
                self.rect
            }

            fn with_warp_regions(self, warp_regions: WarpRegionLayout) -> Self {
                Self { warp_regions, ..self }
            }
        }
    )+};
}
impl_wavelet_job!(jphast_kernels::AnalysisJob, jphast_kernels::SynthesisJob);

/// The jobs of one wavelet launch, while they are counted and then written.
#[derive(Default)]
struct WaveletTable {
    job_count: usize,
    /// The total height of all warp regions.
    row_count: u64,
    /// The offset of the table in the writer's buffer.
    offset: usize,
    written_count: usize,
    /// The warp region layout of the next job to write.
    next_regions: WarpRegionLayout,
}

/// Appends tables to a buffer that will be uploaded to `base_offset`.
pub(crate) struct TableWriter<'b> {
    buffer: &'b mut [u8],
    len: usize,
    /// The offset of `buffer` in the batch's memory.
    base_offset: u64,
}

impl<'b> TableWriter<'b> {
    pub(in crate::cuda) fn new(buffer: &'b mut [u8], base_offset: u64) -> Self {
        Self { buffer, len: 0, base_offset }
    }

    /// Returns the bytes written so far.
    pub(super) fn written_len(&self) -> usize {
        self.len
    }

    /// Appends a table of `jobs`.
    pub(super) fn add_table<T: Pod>(&mut self, jobs: impl Iterator<Item = T>) -> TableRef {
        let start = self.len;
        jobs.for_each(|job| {
            self.write_job(self.len, &job);
            self.len += size_of::<T>();
        });
        TableRef { offset: self.base_offset + start as u64, entry_count: ((self.len - start) / size_of::<T>()) as u64 }
    }

    fn write_job<T: Pod>(&mut self, offset: usize, job: &T) {
        // This keeps all tables aligned.
        const { assert!(size_of::<T>().is_multiple_of(8)) };
        self.buffer[offset..][..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(job));
    }

    /// Appends a table for each `launch_order` and kernel of `jobs`, and returns their launches in ascending
    /// `launch_order`. Each warp region recomputes 4 or 8 rows, so warp regions are as high as possible while there are
    /// about `warp_count` of them.
    pub(super) fn add_wavelet_jobs<T: WaveletJob>(
        &mut self,
        jobs: impl Iterator<Item = OrderedJob<T>> + Clone,
        batch: BatchParams,
        warp_count: u64,
    ) -> Vec<OrderedLaunch> {
        let mut tables: BTreeMap<_, WaveletTable> = BTreeMap::new();
        for OrderedJob { launch_order, job } in jobs.clone() {
            let table = tables.entry((launch_order, job.kernel())).or_default();
            table.job_count += 1;
            table.row_count += u64::from(WarpRegionLayout::count_per_row(job.rect())) * u64::from(job.rect().y.end);
        }
        for table in tables.values_mut() {
            table.next_regions.height = (table.row_count / warp_count)
                .next_power_of_two()
                .clamp(MIN_WARP_REGION_HEIGHT, MAX_WARP_REGION_HEIGHT) as u32;
            table.offset = self.len;
            self.len += table.job_count * size_of::<T>();
        }
        for OrderedJob { launch_order, job } in jobs {
            let table = tables.entry((launch_order, job.kernel())).or_default();
            self.write_job(
                table.offset + table.written_count * size_of::<T>(),
                &job.with_warp_regions(table.next_regions),
            );
            table.written_count += 1;
            table.next_regions.first_index +=
                WarpRegionLayout::count_per_row(job.rect()) * job.rect().y.end.div_ceil(table.next_regions.height);
        }
        let launches = tables.into_iter().map(|((launch_order, kernel), table)| {
            let wavelet_jobs =
                TableRef { offset: self.base_offset + table.offset as u64, entry_count: table.job_count as u64 };
            let params = BatchParams { wavelet_jobs, slice: RowSlice::ALL, ..batch };
            OrderedLaunch {
                launch_order,
                launch: Launch { kernel, params, worker_count: table.next_regions.first_index },
            }
        });
        launches.collect()
    }
}
