//! Serialising an ICC version 4 display profile with a matrix and one tone curve (ICC.1:2022 sections 7 to 10).

const HEADER_LEN: usize = 128;
const TAG_ENTRY_LEN: usize = 12;
const VERSION_4_4: [u8; 4] = [4, 0x40, 0, 0];
/// Year, month and day. A fixed date makes the output reproducible.
const CREATION_DATE: [u16; 3] = [2000, 1, 1];
const SAMPLED_CURVE_LEN: u16 = 1024;
/// The illuminant of the profile connection space, as XYZ.
const D50: Vector = [0.9642, 1.0, 0.8249];
/// The cone response matrix of the linear Bradford transform (ICC.1:2022 annex E).
const BRADFORD: Matrix = [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]];

type Vector = [f64; 3];
/// Row by row.
type Matrix = [Vector; 3];

/// Maps a sample value from 0 to 1 to linear light from 0 to 1.
#[derive(Clone, Copy)]
pub enum ToneCurve {
    /// `value.powf(exponent)`.
    Power { exponent: f64 },
    /// `value / slope` below `threshold`, and `((value + offset) / (1 + offset)).powf(exponent)` from there on.
    LinearThenPower { slope: f64, threshold: f64, offset: f64, exponent: f64 },
    /// Any other function, which is stored as a table.
    Sampled(fn(f64) -> f64),
}

/// CIE 1931 `[x, y]` coordinates.
#[derive(Clone, Copy)]
pub struct Chromaticities {
    pub white: [f64; 2],
    /// Red, green and blue.
    pub primaries: [[f64; 2]; 3],
}

pub struct IccProfile {
    pub description: &'static str,
    pub tone_curve: ToneCurve,
    /// `None` for a grey profile. They must be [valid](Chromaticities::is_valid).
    pub chromaticities: Option<Chromaticities>,
    /// The ITU-T H.273 code points that an RGB profile is equivalent to.
    pub code_points: Option<[u8; 4]>,
}

impl IccProfile {
    pub fn serialise(&self) -> Vec<u8> {
        let tags = self.list_tags();
        let data_offset = HEADER_LEN + size_of::<u32>() + TAG_ENTRY_LEN * tags.len();
        let mut table = (tags.len() as u32).to_be_bytes().to_vec();
        let mut data = Vec::new();
        for (signature, value) in tags {
            table.extend(signature);
            table.extend(((data_offset + data.len()) as u32).to_be_bytes());
            table.extend((value.len() as u32).to_be_bytes());
            data.extend(value);
            data.resize(data.len().next_multiple_of(4), 0);
        }
        [self.make_header(data_offset + data.len()), table, data].concat()
    }

    /// ICC.1:2022 section 7.2.
    fn make_header(&self, profile_len: usize) -> Vec<u8> {
        let mut header = vec![0; HEADER_LEN];
        let mut set_field = |offset: usize, value: &[u8]| header[offset..][..value.len()].copy_from_slice(value);
        set_field(0, &(profile_len as u32).to_be_bytes());
        set_field(8, &VERSION_4_4);
        set_field(12, b"mntr");
        set_field(16, if self.chromaticities.is_some() { b"RGB " } else { b"GRAY" });
        set_field(20, b"XYZ ");
        set_field(24, CREATION_DATE.map(u16::to_be_bytes).as_flattened());
        set_field(36, b"acsp");
        set_field(68, &encode_fixed_point(&D50));
        header
    }

    /// Returns the signature and the value of each tag.
    fn list_tags(&self) -> Vec<(&'static [u8; 4], Vec<u8>)> {
        let mut tags = vec![
            (b"desc", encode_text(self.description)),
            (b"cprt", encode_text("Public Domain")),
            (b"wtpt", make_value(b"XYZ ", &encode_fixed_point(&D50))),
        ];
        let curve = self.tone_curve.encode();
        let Some(chromaticities) = self.chromaticities else {
            tags.push((b"kTRC", curve));
            return tags;
        };
        let adaptation = chromaticities.compute_adaptation();
        tags.push((b"chad", make_value(b"sf32", &encode_fixed_point(adaptation.as_flattened()))));
        for (signature, colorant) in [b"rXYZ", b"gXYZ", b"bXYZ"].into_iter().zip(chromaticities.compute_colorants()) {
            tags.push((signature, make_value(b"XYZ ", &encode_fixed_point(&colorant))));
        }
        tags.extend([b"rTRC", b"gTRC", b"bTRC"].map(|signature| (signature, curve.clone())));
        tags.extend(self.code_points.map(|code_points| (b"cicp", make_value(b"cicp", &code_points))));
        tags
    }
}

impl ToneCurve {
    fn encode(self) -> Vec<u8> {
        let encode_table = |entries: &[u16]| {
            let mut data = (entries.len() as u32).to_be_bytes().to_vec();
            data.extend(entries.iter().flat_map(|entry| entry.to_be_bytes()));
            make_value(b"curv", &data)
        };
        match self {
            // A table of one entry is an exponent with 8 fractional bits.
            Self::Power { exponent } => encode_table(&[(exponent * 256.0).round() as u16]),
            Self::LinearThenPower { slope, threshold, offset, exponent } => {
                const FUNCTION_TYPE_3: &[u8] = &[0, 3, 0, 0];
                let parameters = [exponent, 1.0 / (1.0 + offset), offset / (1.0 + offset), 1.0 / slope, threshold];
                make_value(b"para", &[FUNCTION_TYPE_3, &encode_fixed_point(&parameters)].concat())
            }
            Self::Sampled(to_linear) => {
                let values = (0..SAMPLED_CURVE_LEN).map(|index| f64::from(index) / f64::from(SAMPLED_CURVE_LEN - 1));
                let entries: Vec<_> = values.map(|value| (to_linear(value) * 65535.0).round() as u16).collect();
                encode_table(&entries)
            }
        }
    }
}

impl Chromaticities {
    /// False if the primaries are collinear, or the white point has no luminance.
    pub fn is_valid(self) -> bool {
        self.compute_colorants().as_flattened().iter().all(|value| value.is_finite())
    }

    /// Returns the XYZ of the white point, with Y = 1.
    fn compute_white(self) -> Vector {
        let [x, y] = self.white;
        [x / y, 1.0, (1.0 - x - y) / y]
    }

    /// Returns the matrix that adapts XYZ from the white point to D50.
    fn compute_adaptation(self) -> Matrix {
        let source_response = transform(BRADFORD, self.compute_white());
        let target_response = transform(BRADFORD, D50);
        let scaled_rows =
            [0, 1, 2].map(|cone| BRADFORD[cone].map(|value| value * target_response[cone] / source_response[cone]));
        transpose(transpose(scaled_rows).map(|column| transform(invert(BRADFORD), column)))
    }

    /// Returns the XYZ of red, green and blue, scaled so that their sum is the white point, and adapted to D50.
    fn compute_colorants(self) -> [Vector; 3] {
        let primaries = self.primaries.map(|[x, y]| [x, y, 1.0 - x - y]);
        let scales = transform(invert(transpose(primaries)), self.compute_white());
        let adaptation = self.compute_adaptation();
        [0, 1, 2].map(|index| transform(adaptation, primaries[index].map(|value| value * scales[index])))
    }
}

fn transform(matrix: Matrix, vector: Vector) -> Vector {
    matrix.map(|row| dot(row, vector))
}

fn transpose(matrix: Matrix) -> Matrix {
    [0, 1, 2].map(|column| matrix.map(|row| row[column]))
}

fn invert(matrix: Matrix) -> Matrix {
    let cross =
        |a: Vector, b: Vector| [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
    let cofactors = [cross(matrix[1], matrix[2]), cross(matrix[2], matrix[0]), cross(matrix[0], matrix[1])];
    let determinant = dot(matrix[0], cofactors[0]);
    transpose(cofactors).map(|row| row.map(|value| value / determinant))
}

fn dot(a: Vector, b: Vector) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

/// Returns a tag's value: the signature of its type, four reserved bytes and `data`.
fn make_value(type_signature: &[u8; 4], data: &[u8]) -> Vec<u8> {
    [type_signature, &[0; 4], data].concat()
}

/// Encodes `values` as s15Fixed16Number.
fn encode_fixed_point(values: &[f64]) -> Vec<u8> {
    values.iter().flat_map(|value| ((value * 65536.0).round() as i32).to_be_bytes()).collect()
}

/// Encodes `text` as a multiLocalizedUnicodeType with one record.
fn encode_text(text: &str) -> Vec<u8> {
    const RECORD_COUNT: u32 = 1;
    const RECORD_LEN: u32 = 12;
    const TEXT_OFFSET: u32 = 28;
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
    let fields = [RECORD_COUNT, RECORD_LEN, u32::from_be_bytes(*b"enUS"), utf16.len() as u32, TEXT_OFFSET];
    make_value(b"mluc", &[fields.map(u32::to_be_bytes).as_flattened(), &utf16].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn computes_published_srgb_colorants() {
        let srgb = Chromaticities { white: [0.3127, 0.329], primaries: [[0.64, 0.33], [0.3, 0.6], [0.15, 0.06]] };
        let expected = [[0.4361, 0.2225, 0.0139], [0.3851, 0.7169, 0.0971], [0.1431, 0.0606, 0.7141]];
        for (actual, expected) in srgb.compute_colorants().as_flattened().iter().zip(expected.as_flattened()) {
            assert!((actual - expected).abs() < 3e-4, "{actual}, expected {expected}");
        }
    }
}
