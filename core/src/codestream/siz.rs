//! The SIZ marker segment (T.800 A.5.1, Table A.9).

use crate::geometry::{Grid, MAX_TILES, Rect, Span};
use crate::io::fields::FieldReader;
use crate::{Component, DecodeError, MAX_COMPONENTS, MAX_DEPTH, SyntaxError};

/// The names of Xsiz, XOsiz, XTsiz and XTOsiz for each axis.
const FIELD_NAMES: [[&str; 4]; 2] = [["Xsiz", "XOsiz", "XTsiz", "XTOsiz"], ["Ysiz", "YOsiz", "YTsiz", "YTOsiz"]];

/// A validated SIZ marker segment.
pub(super) struct Siz<'a> {
    pub rsiz: u16,
    pub grid: Grid,
    /// Ssiz, XRsiz and YRsiz of each component.
    pub component_entries: &'a [[u8; 3]],
}

impl<'a> Siz<'a> {
    pub fn read(mut fields: FieldReader<'a>) -> Result<Self, DecodeError> {
        let rsiz = fields.read_u16()?;
        let grid = read_grid(&mut fields)?;
        let component_count = usize::from(fields.read_u16_in("Csiz", 1..=MAX_COMPONENTS as u32)?);
        let component_entries = fields.read_bytes(3 * component_count)?.as_chunks().0;
        for component in component_entries.iter().copied().map(Component::from_siz) {
            fields.location.check_range("XRsiz", component.subsampling[0].into(), 1..=255)?;
            fields.location.check_range("YRsiz", component.subsampling[1].into(), 1..=255)?;
            if component.depth > MAX_DEPTH {
                return Err(fields.location.make_unsupported_error("samples of more than 32 bits"));
            }
        }
        Ok(Self { rsiz, grid, component_entries })
    }
}

/// Reads Xsiz to YTOsiz, and checks that the image is not empty and starts in the first tile (T.800 B.3).
fn read_grid(fields: &mut FieldReader) -> Result<Grid, DecodeError> {
    let location = fields.location;
    let mut read_pair = || Ok::<_, DecodeError>([fields.read_u32()?, fields.read_u32()?]);
    let end = read_pair()?;
    let start = read_pair()?;
    let tile_size = read_pair()?;
    let tile_origin = read_pair()?;
    for (axis, [end_name, start_name, tile_size_name, tile_origin_name]) in FIELD_NAMES.into_iter().enumerate() {
        location.check_range(end_name, end[axis], 1..=u32::MAX)?;
        location.check_range(start_name, start[axis], 0..=end[axis] - 1)?;
        location.check_range(tile_origin_name, tile_origin[axis], 0..=start[axis])?;
        location.check_range(tile_size_name, tile_size[axis], start[axis] - tile_origin[axis] + 1..=u32::MAX)?;
    }
    let [x, y] = [0, 1].map(|axis| Span { start: start[axis], end: end[axis] });
    let grid = Grid { image: Rect { x, y }, tile_origin, tile_size };
    let [column_count, row_count] = grid.tile_counts();
    location.require(grid.tile_count() <= MAX_TILES, SyntaxError::TooManyTiles { column_count, row_count })?;
    Ok(grid)
}
