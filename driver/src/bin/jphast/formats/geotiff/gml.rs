//! Georeferencing in GMLJP2 (OGC 05-047r3 and 08-085), converted to GeoTIFF tags.

use super::{PIXEL_IS_AREA, make_box};
use crate::formats::OutputFormat;
use crate::formats::boxes::read_box_header;
use crate::formats::ifd::{Directory, Field, tag};
use crate::input::CompressedInput;
use crate::terminal::print_note;
use anyhow::{Context, Result, bail, ensure};
use jphast::{Metadata, Source};
use roxmltree::{Document, Node};
use std::ops::Range;
use std::path::Path;

const MAX_XML_LEN: u64 = 16 << 20;
/// GMLJP2 stores its XML in an association box within another.
const MAX_ASSOCIATION_DEPTH: usize = 2;
/// Fewer bytes at the end of a file or box are ignored.
const MIN_BOX_LEN: u64 = 16;
/// GeoKeyDirectory version 1, revision 1.0, with three keys.
const KEY_DIRECTORY_HEADER: [u16; 4] = [1, 1, 0, 3];
const MODEL_TYPE_KEY: u16 = 1024;
const WGS_84: u16 = 4326;
const PROJECTED: ModelType = ModelType { value: 1, epsg_code_key: 3072 };
const GEOGRAPHIC: ModelType = ModelType { value: 2, epsg_code_key: 2048 };

/// A value of GTModelTypeGeoKey, and the key that stores the EPSG code of such a coordinate reference system.
struct ModelType {
    value: u16,
    epsg_code_key: u16,
}

/// If `metadata` has no GeoJP2 box, gives it the equivalent of the GMLJP2 boxes in `input`, the file at `path`.
/// GMLJP2 that cannot be converted is an error for a TIFF output, and is otherwise dropped with a note.
pub fn import_gml(
    metadata: &mut Metadata,
    path: &Path,
    input: &CompressedInput,
    output_format: OutputFormat,
) -> Result<()> {
    if metadata.geotiff.is_empty() {
        match convert_gml(input) {
            Ok(contents) => metadata.geotiff = contents,
            Err(error) if output_format == OutputFormat::Tiff => return Err(error),
            Err(_) => print_note(path, "its GMLJP2 georeferencing is dropped"),
        }
    }
    Ok(())
}

/// Returns the contents of a GeoJP2 box that is equivalent to the GMLJP2 boxes in `input`; empty if it has none.
fn convert_gml(input: &CompressedInput) -> Result<Vec<u8>> {
    if !jphast::other_boxes(input)?.contains(b"asoc") {
        return Ok(Vec::new());
    }
    let Some(xml) = find_grid_xml(&input, 0..Source::size(&input), 0)? else { return Ok(Vec::new()) };
    let tags = parse_grid(xml.trim_end_matches('\0'));
    Ok(make_box(tags.context("its GMLJP2 georeferencing cannot be converted to GeoTIFF")?))
}

/// Searches the boxes in `range`, which is within `depth` association boxes, for XML that has a rectified grid.
fn find_grid_xml(input: &dyn Source, mut range: Range<u64>, depth: usize) -> Result<Option<String>> {
    const INVALID_LENGTH: &str = "an invalid box length may hide GMLJP2 georeferencing; transcode the file first";
    while range.end - range.start >= MIN_BOX_LEN {
        let header = read_box_header(input, &range).context(INVALID_LENGTH)?;
        ensure!(header.contents.end <= range.end, INVALID_LENGTH);
        range.start = header.contents.end;
        let contents_len = header.contents.end - header.contents.start;
        let xml = match &header.box_type {
            b"asoc" if depth < MAX_ASSOCIATION_DEPTH => find_grid_xml(input, header.contents, depth + 1)?,
            b"xml " if depth > 0 && contents_len <= MAX_XML_LEN => {
                let mut bytes = vec![0; contents_len as usize];
                input.read_at(header.contents.start, &mut bytes)?;
                Some(String::from_utf8_lossy(&bytes).into_owned()).filter(|xml| xml.contains("RectifiedGrid"))
            }
            _ => None,
        };
        if xml.is_some() {
            return Ok(xml);
        }
    }
    Ok(None)
}

/// Returns the GeoTIFF tags for the RectifiedGrid in `xml`, whose origin is the centre of the first pixel.
fn parse_grid(xml: &str) -> Result<Directory> {
    let document = Document::parse(xml).map_err(|error| anyhow::anyhow!("invalid XML: {error}"))?;
    let grid =
        document.descendants().find(|node| node.has_tag_name("RectifiedGrid")).context("it has no RectifiedGrid")?;
    let parse_all = |names: &[&str]| -> Result<Vec<_>> {
        grid.descendants().filter(|node| names.contains(&node.tag_name().name())).map(parse_pair).collect()
    };
    let positions = parse_all(&["pos", "coordinates"])?;
    let offset_vectors = parse_all(&["offsetVector"])?;
    let (&[mut centre], &[mut per_column, mut per_row]) = (&positions[..], &offset_vectors[..]) else {
        bail!("it has {} origins and {} offset vectors, expected 1 and 2", positions.len(), offset_vectors.len());
    };
    let crs_name = grid.descendants().chain(document.descendants()).find_map(|node| node.attribute("srsName"));
    let crs_name = crs_name.context("it has no srsName")?;
    let code = crs_name.rsplit([':', '/', '#']).next().and_then(|code| code.parse().ok());
    // Only the EPSG database gives the axis order of other systems.
    let model_type = match code.filter(|_| crs_name.contains("EPSG")) {
        Some(WGS_84) => GEOGRAPHIC,
        Some(3857 | 32601..=32660 | 32701..=32760 | 25828..=25838 | 26901..=26923) => PROJECTED,
        _ => bail!("the axis order of {crs_name:.80} is unknown, expected EPSG 4326, 3857 or a UTM zone"),
    };
    // The URN and URL forms of the name imply latitude before longitude.
    if code == Some(WGS_84) && !crs_name.starts_with("EPSG:") {
        [&mut centre, &mut per_column, &mut per_row].into_iter().for_each(|pair| pair.reverse());
    }
    ensure!(
        per_column[1] == 0.0 && per_row[0] == 0.0 && per_row[1] < 0.0,
        "its grid is not north-up, and writers disagree on the offset vectors of such a grid"
    );
    let corner = [centre[0] - per_column[0] / 2.0, centre[1] - per_row[1] / 2.0];
    let mut tags = Directory::default();
    tags.insert(tag::MODEL_PIXEL_SCALE, Field::from_doubles(&[per_column[0], -per_row[1], 0.0]));
    tags.insert(tag::MODEL_TIEPOINT, Field::from_doubles(&[0.0, 0.0, 0.0, corner[0], corner[1], 0.0]));
    let keys = [
        KEY_DIRECTORY_HEADER,
        [MODEL_TYPE_KEY, 0, 1, model_type.value],
        PIXEL_IS_AREA,
        [model_type.epsg_code_key, 0, 1, code.unwrap_or_default()],
    ];
    tags.insert(tag::GEO_KEY_DIRECTORY, Field::from_shorts(keys.as_flattened()));
    Ok(tags)
}

fn parse_pair(node: Node) -> Result<[f64; 2]> {
    let text = node.text().unwrap_or_default();
    let numbers: Vec<_> = text.replace(',', " ").split_whitespace().map_while(|word| word.parse().ok()).collect();
    ensure!(numbers.len() >= 2, "{} is {text:.80}, expected two numbers", node.tag_name().name());
    Ok([numbers[0], numbers[1]])
}
