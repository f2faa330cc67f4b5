//! Encodes an image that may be larger than memory, one strip of rows at a time.

use super::CpuEncoder;
use super::spill::SpillFile;
use super::tile::{ALL_ROWS, BlockDestination, EncodeContext, TileEncoder};
use crate::backend::{EncodeParameters, build_config};
use crate::image::{count_samples, has_uniform_subsampling, packed_planes};
use crate::memory::{VecOutput, ensure_len};
use crate::parallel::{
    CpuContext, PlaneReader, PlaneRows, RowBuffer, max_task_count, parallel_for_each, run_concurrently,
    run_outside_team, threads_for_tile,
};
use crate::{Buffer, DepthMeter, EncodeError, Error, Format, Image, Metadata, Sample, SampleType, Settings};
use jphast_core::internal::geometry::{Rect, Span};
use jphast_core::internal::pipeline::RowSource;
use jphast_core::internal::tile::CodingParameters;
use jphast_core::internal::writer::CodestreamWriter;
use jphast_core::{Config, Layout};
use std::fmt;
use std::io::{BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;

/// The minimum height of a strip. Its margins are transformed twice, so a lower one would waste time.
const MIN_STRIP_ROWS: u64 = 256;
/// A strip has at least this many samples for each thread.
const SAMPLES_PER_THREAD: u64 = 1 << 20;
const OUTPUT_BUFFER_LEN: usize = 1 << 16;

/// Encodes an image whose samples the caller supplies in strips. [`Encoder::rows`](crate::Encoder::rows) creates it.
pub struct RowEncoder<'e, T, Out: Write> {
    settings: &'e Settings,
    format: Format,
    metadata: Metadata,
    /// `None` until [`Self::measure`] has needed one.
    depth_meter: Option<DepthMeter>,
    /// The buffer that the caller fills with each strip.
    samples: Vec<T>,
    output: BufWriter<Out>,
    strip_encoder: StripEncoder<'e>,
}

impl<T, Out: Write> fmt::Debug for RowEncoder<'_, T, Out> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("RowEncoder")
            .field("settings", self.settings)
            .field("format", &self.format)
            .field("strip", &self.strip_encoder.strip)
            .finish_non_exhaustive()
    }
}

impl<'e, T: Sample, Out: Write + Seek> RowEncoder<'e, T, Out> {
    /// Checks that an image of `format` can be encoded in strips with `parameters`.
    pub(crate) fn new(
        cpu: &'e CpuEncoder,
        cpu_context: &'e mut CpuContext,
        parameters: &'e EncodeParameters,
        format: Format,
        metadata: Metadata,
        output: Out,
    ) -> Result<Self, Error> {
        if parameters.stream_limit.is_some() {
            return Err(Error::StreamLimit("a complete image, or the camera encoder of `jphast-core`"));
        }
        let config = build_config(&format, Some(&metadata), &parameters.settings)?;
        if config.max_bytes().is_some() {
            return Err(EncodeError::TargetSize.into());
        }
        let strip_encoder = StripEncoder::new(cpu, cpu_context, &config, count_samples(&format), T::TYPE);
        Ok(Self {
            settings: &parameters.settings,
            format,
            metadata,
            depth_meter: None,
            samples: Vec::new(),
            output: BufWriter::with_capacity(OUTPUT_BUFFER_LEN, output),
            strip_encoder,
        })
    }

    /// Moves coded blocks to `scratch`, such as a temporary file, whenever more than `threshold_bytes` of them are
    /// buffered. Blocks are buffered until the last row of their tile, so this bounds the memory even for a single
    /// tile.
    #[must_use]
    pub fn spill(mut self, scratch: impl Read + Write + Seek + Send + 'static, threshold_bytes: u64) -> Self {
        self.strip_encoder.spill.get_or_insert(SpillFile::new(scratch, threshold_bytes));
        self
    }

    /// Returns whether [`Self::measure`] can still change the output. For samples of high bit depth, a quality is
    /// relative to the number of bits that they use.
    pub fn needs_measuring(&self) -> bool {
        self.create_meter().is_some_and(|meter| !meter.is_saturated())
    }

    /// Measures the number of bits that `part` of the image uses. Before the first strip, pass all parts in any order,
    /// for as long as [`Self::needs_measuring`]. Without this, a quality is relative to the declared depth.
    ///
    /// # Errors
    /// If the components of `part` differ from those of the image, or its samples cannot be copied from the GPU.
    pub fn measure(&mut self, part: &Image<impl Buffer<Sample = T>>) -> Result<(), Error> {
        if part.format().components != self.format.components {
            return Err(Error::format_mismatch(&self.format, part.format()));
        }
        if let Some(mut meter) = self.create_meter() {
            part.as_view().measure_depth(self.format.alpha || self.metadata.is_premultiplied, &mut meter)?;
            self.depth_meter = Some(meter);
        }
        Ok(())
    }

    /// Returns a meter with the measurements so far, or `None` if the steps ignore it or have been written.
    fn create_meter(&self) -> Option<DepthMeter> {
        if self.strip_encoder.header.is_some() {
            return None;
        }
        let create_empty = || build_config(&self.format, Some(&self.metadata), self.settings).ok()?.depth_meter();
        self.depth_meter.clone().or_else(create_empty)
    }

    /// Encodes the previous strip, and returns the next one for the caller to fill, or `None` once the file is
    /// complete.
    ///
    /// The origin of the strip gives its position. It is interleaved if all components have the same size, and
    /// otherwise planar.
    ///
    /// # Errors
    /// If a sample is out of range, or I/O or an allocation fails. After an error or `None`, every call fails with
    /// [`EncodeError::Ended`].
    pub fn next_strip(&mut self) -> Result<Option<Image<&mut [T]>>, Error> {
        let config = build_measured_config(&self.format, &self.metadata, self.settings, &self.depth_meter)?;
        let sample_bytes = bytemuck::cast_slice(&self.samples);
        let strip = self.strip_encoder.advance(&config, sample_bytes, &mut self.output, None)?;
        let image = strip.map(|strip| allocate_strip(&config, strip, &mut self.samples)).transpose()?;
        self.strip_encoder.strip = strip;
        Ok(image)
    }

    /// Calls `fill` with each strip that [`Self::next_strip`] would return, until the file is complete.
    ///
    /// `fill` runs on the calling thread while the other threads encode the previous strip, so reading the input
    /// overlaps encoding. That takes the memory for a second strip.
    ///
    /// # Errors
    /// Those of [`Self::next_strip`], and the first error of `fill`.
    pub fn fill_strips<E: From<Error>>(
        &mut self,
        mut fill: impl FnMut(Image<&mut [T]>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut result = Ok(());
        self.fill_strips_while(&mut |strip| {
            result = fill(strip);
            result.is_ok()
        })?;
        result
    }

    /// As [`Self::fill_strips`], and stops if `fill` returns `false`.
    fn fill_strips_while(&mut self, fill: &mut dyn FnMut(Image<&mut [T]>) -> bool) -> Result<(), Error> {
        let config = build_measured_config(&self.format, &self.metadata, self.settings, &self.depth_meter)?;
        let mut next_samples = Vec::new();
        loop {
            let mut is_filled = Ok(false);
            let mut fill_next = |strip| is_filled = allocate_strip(&config, strip, &mut next_samples).map(&mut *fill);
            let sample_bytes = bytemuck::cast_slice(&self.samples);
            let strip = self.strip_encoder.advance(&config, sample_bytes, &mut self.output, Some(&mut fill_next))?;
            if !is_filled? {
                return Ok(());
            }
            self.strip_encoder.strip = strip;
            std::mem::swap(&mut self.samples, &mut next_samples);
        }
    }
}

fn build_measured_config<'a>(
    format: &'a Format,
    metadata: &'a Metadata,
    settings: &'a Settings,
    depth_meter: &Option<DepthMeter>,
) -> Result<Config<'a>, Error> {
    let config = build_config(format, Some(metadata), settings)?;
    Ok(match depth_meter {
        Some(meter) => config.with_used_depth(meter.used_depth()),
        None => config,
    })
}

/// Returns the image of the input rows of `strip`, in `samples`.
fn allocate_strip<'a, T: Sample>(
    config: &Config,
    strip: StripRange,
    samples: &'a mut Vec<T>,
) -> Result<Image<&'a mut [T]>, Error> {
    let format = build_strip_format(config, strip.input_rows);
    let samples = ensure_len(samples, count_samples(&format))?;
    Image::packed(format, samples)
}

/// The position of a strip, in rows of the codestream's reference grid.
#[derive(Clone, Copy, Debug)]
struct StripRange {
    /// The rows that the caller supplies.
    input_rows: Span,
    /// The rows that can then be encoded. They lag behind `input_rows` by the support of the wavelet filters.
    encoded_rows: Span,
}

trait SeekableWrite: Write + Seek {}

impl<Out: Write + Seek> SeekableWrite for Out {}

/// A copy of the boxes and the main header, which are written again if they have TLM.
struct WrittenHeader {
    bytes: Vec<u8>,
    writer: CodestreamWriter,
}

/// The part of a [`RowEncoder`] that does not depend on its type parameters.
struct StripEncoder<'e> {
    cpu: &'e CpuEncoder,
    cpu_context: &'e mut CpuContext,
    sample_type: SampleType,
    /// The average number of samples in a row of the reference grid.
    samples_per_row: u64,
    /// The strip that the caller is filling, or `None` after the last one or an error.
    strip: Option<StripRange>,
    /// The current row of tiles.
    tiles: Vec<TileEncoder>,
    /// Has only the geometry of a tile, since planning is one strip ahead of `tiles`.
    planned_tile: TileEncoder,
    /// The rows of earlier strips that the wavelet filters still need.
    retained_rows: RowBuffer,
    spill: Option<SpillFile>,
    /// `None` before the first strip.
    header: Option<WrittenHeader>,
    part_lens: Vec<u32>,
}

impl<'e> StripEncoder<'e> {
    fn new(
        cpu: &'e CpuEncoder,
        cpu_context: &'e mut CpuContext,
        config: &Config,
        sample_count: u64,
        sample_type: SampleType,
    ) -> Self {
        let image_rows = config.grid().image.y;
        let no_rows = Span { start: image_rows.start, end: image_rows.start };
        Self {
            cpu,
            cpu_context,
            sample_type,
            samples_per_row: (sample_count / u64::from(image_rows.len())).max(1),
            strip: Some(StripRange { input_rows: no_rows, encoded_rows: no_rows }),
            tiles: Vec::new(),
            planned_tile: TileEncoder::default(),
            retained_rows: RowBuffer::default(),
            spill: None,
            header: None,
            part_lens: Vec::new(),
        }
    }

    /// Encodes `self.strip`, whose samples are `sample_bytes`, and leaves it `None`. Returns the next strip that needs
    /// input, or `None` after completing the file. `fill_next` is called with that strip, if possible during encoding.
    fn advance(
        &mut self,
        config: &Config,
        sample_bytes: &[u8],
        output: &mut dyn SeekableWrite,
        fill_next: Option<&mut dyn FnMut(StripRange)>,
    ) -> Result<Option<StripRange>, Error> {
        let mut strip = self.strip.take().ok_or(EncodeError::Ended)?;
        if self.header.is_none() {
            let mut bytes = Vec::new();
            let writer = config.start_codestream(&mut VecOutput(&mut bytes)).map_err(EncodeError::from)?;
            output.write_all(&bytes)?;
            self.header = Some(WrittenHeader { bytes, writer });
        }
        let mut next_input = self.plan_next_strip(config, strip);
        while let Some(next) = next_input.filter(|next| next.input_rows.is_empty()) {
            next_input = self.plan_next_strip(config, next);
        }
        let mut fill_next = fill_next.zip(next_input).map(|(fill, next)| move || fill(next));
        let mut concurrent_task = fill_next.as_mut().map(|fill| fill as &mut dyn FnMut());
        loop {
            if !strip.encoded_rows.is_empty() {
                self.encode_strip(config, strip, sample_bytes, output, concurrent_task.take())?;
            }
            let Some(next) = self.plan_next_strip(config, strip).filter(|next| next.input_rows.is_empty()) else {
                break;
            };
            strip = next;
        }
        if let Some(task) = concurrent_task {
            task();
        }
        if next_input.is_none() {
            self.finish_codestream(output)?;
        }
        Ok(next_input)
    }

    /// Returns the strip after `previous`, or `None` if that is the last.
    fn plan_next_strip(&mut self, config: &Config, previous: StripRange) -> Option<StripRange> {
        let start = previous.encoded_rows.end;
        if start == config.grid().image.y.end {
            return None;
        }
        let TileRow { first_tile_index, rows: tile_rows } = find_tile_row(config, start);
        self.planned_tile.select_tile(config, first_tile_index, false);
        let min_sample_count = SAMPLES_PER_THREAD * self.cpu_context.thread_count() as u64;
        let min_height = (min_sample_count / self.samples_per_row).max(MIN_STRIP_ROWS);
        let height = min_height.next_multiple_of(self.planned_tile.row_alignment(config).into());
        let aligned_end = ((u64::from(start) / height + 1) * height).min(tile_rows.end.into()) as u32;
        let end = if u64::from(tile_rows.len()) <= height { tile_rows.end } else { aligned_end };
        let required_end = if end == tile_rows.end {
            end
        } else {
            self.planned_tile.find_required_rows(config, Span { start: 0, end }).end
        };
        let input_start = previous.input_rows.end;
        Some(StripRange {
            input_rows: Span { start: input_start, end: required_end.max(input_start).max(end) },
            encoded_rows: Span { start, end },
        })
    }

    /// Encodes `strip` in all tiles of the current row, and writes the tiles if that completes them. This thread first
    /// runs `concurrent_task`, while others encode.
    fn encode_strip(
        &mut self,
        config: &Config,
        strip: StripRange,
        sample_bytes: &[u8],
        output: &mut dyn SeekableWrite,
        concurrent_task: Option<&mut dyn FnMut()>,
    ) -> Result<(), Error> {
        let StripRange { input_rows, encoded_rows } = strip;
        let tile_row = find_tile_row(config, encoded_rows.start);
        if encoded_rows.start == tile_row.rows.start {
            self.start_tile_row(config, tile_row.first_tile_index)?;
        }
        let sample_len = self.sample_type.bytes();
        let format = build_strip_format(config, input_rows);
        let strip_rows: Vec<_> = list_component_rows(config, input_rows).collect();
        let planes = packed_planes(&format, has_uniform_subsampling(&format)).zip(&strip_rows);
        let planes: Vec<_> = planes.map(|(plane, rows)| plane.with_first_row(rows.start)).collect();
        let source = ChainedRowSource {
            retained: self.retained_rows.reader(),
            strip: PlaneReader::new(sample_bytes, &planes, sample_len),
            strip_rows: &strip_rows,
        };
        let context = EncodeContext {
            config,
            layout: Layout {
                sample: self.sample_type,
                interleaved: planes.len() == 1,
                bayer_pattern: config.bayer_pattern(),
            },
            simd: self.cpu_context.simd()?,
            workspaces: &self.cpu.workspaces,
            destination: BlockDestination::UNLIMITED,
        };
        let completes_tiles = encoded_rows.end == tile_row.rows.end;
        let end_row = if completes_tiles { ALL_ROWS } else { encoded_rows.end };
        let tiles = &mut self.tiles;
        let tile_count = tiles.len();
        let thread_count = self.cpu_context.select_thread_count(max_task_count(count_samples(&format)));
        let mut result = Ok(());
        let mut encode_tiles = || {
            result = parallel_for_each(thread_count, tiles, |index, tile| {
                tile.encode_rows(&context, &source, end_row, threads_for_tile(thread_count, index, tile_count))
            });
        };
        match concurrent_task {
            Some(task) => run_concurrently(thread_count, &mut || run_outside_team(task), &mut encode_tiles),
            None => encode_tiles(),
        }
        result?;
        if completes_tiles {
            return self.write_tiles(&context, output);
        }

        let still_required = self.tiles[0].find_required_rows(config, Span { start: end_row, end: ALL_ROWS });
        let retained = Span { start: still_required.start.min(input_rows.end), end: input_rows.end };
        let row_lens = planes.iter().map(|plane| (plane.stride * sample_len) as u64);
        let retained_planes =
            row_lens.zip(list_component_rows(config, retained)).map(|(row_len, rows)| PlaneRows { row_len, rows });
        self.retained_rows = RowBuffer::from_source(&source, retained_planes)?;
        self.spill_if_above_threshold()
    }

    fn start_tile_row(&mut self, config: &Config, first_tile_index: u32) -> Result<(), Error> {
        self.tiles.resize_with(config.grid().tile_counts()[0] as usize, TileEncoder::default);
        (first_tile_index..).zip(&mut self.tiles).try_for_each(|(index, tile)| tile.start_tile(config, index, false))
    }

    fn write_tiles(&mut self, context: &EncodeContext, output: &mut dyn SeekableWrite) -> Result<(), Error> {
        for tile in &mut self.tiles {
            tile.lay_out_tile_parts(context, &mut self.part_lens)?.write_output(self.spill.as_mut(), output)?;
        }
        if let Some(spill) = &mut self.spill {
            spill.clear();
        }
        Ok(())
    }

    fn spill_if_above_threshold(&mut self) -> Result<(), Error> {
        let buffered_len: u64 = self.tiles.iter().map(|tile| tile.stores.buffered_len() as u64).sum();
        if let Some(spill) = self.spill.as_mut().filter(|spill| buffered_len > spill.threshold_bytes) {
            self.tiles.iter_mut().try_for_each(|tile| tile.stores.spill_to_file(spill))?;
        }
        Ok(())
    }

    /// Writes EOC, and seeks back to the header only if it has TLM. The file need not start at offset 0 of `output`.
    fn finish_codestream(&mut self, output: &mut dyn SeekableWrite) -> Result<(), Error> {
        let mut end_bytes = Vec::new();
        CodestreamWriter::write_end(&mut VecOutput(&mut end_bytes)).map_err(EncodeError::from)?;
        output.write_all(&end_bytes)?;
        if let Some(header) = self.header.as_mut().filter(|header| header.writer.has_tlm()) {
            header.writer.fill_tlm(&mut header.bytes, &self.part_lens);
            let file_len = header.writer.total_len(self.part_lens.iter().map(|&len| u64::from(len)).sum());
            let end_offset = output.stream_position()?;
            output.seek(SeekFrom::Start(end_offset - file_len))?;
            output.write_all(&header.bytes)?;
            output.seek(SeekFrom::Start(end_offset))?;
        }
        Ok(output.flush()?)
    }
}

struct TileRow {
    first_tile_index: u32,
    /// On the reference grid.
    rows: Span,
}

/// Returns the row of tiles that contains row `y` of the reference grid.
fn find_tile_row(config: &Config, y: u32) -> TileRow {
    let grid = config.grid();
    let tile_y = grid.find_tiles_in(Rect { y: Span::single(y), ..grid.image }, 0).y.start;
    let first_tile_index = grid.tile_index([0, tile_y]);
    TileRow { first_tile_index, rows: grid.tile_rect(first_tile_index).y }
}

/// Converts rows of the codestream's reference grid to rows of the caller's image. In a Bayer image, each is two.
fn to_image_rows(config: &Config, rows: Span) -> Span {
    rows.to_grid_coordinates(config.bayer_pattern().is_some().into())
}

/// Returns the format of the part of the image in `rows` of the reference grid.
fn build_strip_format(config: &Config, rows: Span) -> Format {
    let image_info = config.image_info();
    let image_rows = to_image_rows(config, rows);
    Format {
        height: image_rows.len(),
        origin: [image_info.origin[0], image_rows.start],
        ..image_info.with_components(image_info.components.to_vec())
    }
}

/// Returns the rows that each component has within `rows` of the reference grid, relative to its first row.
fn list_component_rows(config: &Config, rows: Span) -> impl Iterator<Item = Span> {
    let image_area = config.image_info().area();
    let strip_area = Rect { y: to_image_rows(config, rows), ..image_area };
    let components = config.image_info().components.iter();
    components.map(move |component| component.within(strip_area).y.relative_to(component.within(image_area).y.start))
}

/// The retained rows of earlier strips, followed by the current strip.
struct ChainedRowSource<'a> {
    retained: PlaneReader<'a>,
    strip: PlaneReader<'a>,
    /// The rows of `strip`, by plane.
    strip_rows: &'a [Span],
}

impl RowSource for ChainedRowSource<'_> {
    fn row(&self, plane: usize, y: u32, bytes: Range<usize>) -> &[u8] {
        let reader = if y < self.strip_rows[plane].start { &self.retained } else { &self.strip };
        reader.row(plane, y, bytes)
    }
}
