//! Tag numbers, from TIFF 6.0, EXIF 3.0, GeoTIFF 1.1 and their common extensions.

pub const NEW_SUBFILE_TYPE: u16 = 254;
pub const SUBFILE_TYPE: u16 = 255;
pub const IMAGE_WIDTH: u16 = 256;
pub const IMAGE_LENGTH: u16 = 257;
pub const BITS_PER_SAMPLE: u16 = 258;
pub const COMPRESSION: u16 = 259;
pub const PHOTOMETRIC: u16 = 262;
pub const FILL_ORDER: u16 = 266;
pub const IMAGE_DESCRIPTION: u16 = 270;
pub const STRIP_OFFSETS: u16 = 273;
pub const ORIENTATION: u16 = 274;
pub const SAMPLES_PER_PIXEL: u16 = 277;
pub const ROWS_PER_STRIP: u16 = 278;
pub const STRIP_BYTE_COUNTS: u16 = 279;
pub const X_RESOLUTION: u16 = 282;
pub const Y_RESOLUTION: u16 = 283;
pub const PLANAR_CONFIGURATION: u16 = 284;
pub const T4_OPTIONS: u16 = 292;
pub const RESOLUTION_UNIT: u16 = 296;
pub const PREDICTOR: u16 = 317;
pub const COLOR_MAP: u16 = 320;
pub const TILE_WIDTH: u16 = 322;
pub const TILE_LENGTH: u16 = 323;
pub const TILE_OFFSETS: u16 = 324;
pub const TILE_BYTE_COUNTS: u16 = 325;
pub const SUB_IFDS: u16 = 330;
pub const INK_SET: u16 = 332;
pub const EXTRA_SAMPLES: u16 = 338;
pub const SAMPLE_FORMAT: u16 = 339;
pub const JPEG_TABLES: u16 = 347;
pub const DECODE: u16 = 433;
pub const YCBCR_COEFFICIENTS: u16 = 529;
pub const YCBCR_SUBSAMPLING: u16 = 530;
pub const REFERENCE_BLACK_WHITE: u16 = 532;
pub const XMP: u16 = 700;
/// Tags from this one up are private: registered by, or specific to, one vendor.
pub const FIRST_PRIVATE: u16 = 32768;
pub const MATTEING: u16 = 32995;
pub const DATA_TYPE: u16 = 32996;
pub const IMAGE_DEPTH: u16 = 32997;
pub const MODEL_PIXEL_SCALE: u16 = 33550;
/// It has six values for each slice of a MetaMorph stack.
pub const METAMORPH_UIC2: u16 = 33629;
pub const IPTC: u16 = 33723;
pub const MODEL_TIEPOINT: u16 = 33922;
pub const MODEL_TRANSFORMATION: u16 = 34264;
pub const PHOTOSHOP: u16 = 34377;
pub const EXIF_IFD: u16 = 34665;
pub const ICC_PROFILE: u16 = 34675;
pub const GEO_KEY_DIRECTORY: u16 = 34735;
pub const MAKER_NOTE: u16 = 37500;
pub const GDAL_NODATA: u16 = 42113;
pub const RPC_COEFFICIENTS: u16 = 50844;
/// The number of bytes by which the maker note has moved from its original offset.
pub const OFFSET_SCHEMA: u16 = 59933;

pub const RESOLUTION: [u16; 3] = [X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT];
/// The tags of a GeoJP2 box.
pub const GEOTIFF: [u16; 7] =
    [MODEL_PIXEL_SCALE, MODEL_TIEPOINT, MODEL_TRANSFORMATION, GEO_KEY_DIRECTORY, 34736, 34737, RPC_COEFFICIENTS];
/// Tags that point to a directory even if their type is LONG: TIFF-FX's parameters, EXIF, GPS and interoperability.
pub const DIRECTORY_POINTERS: [u16; 4] = [400, EXIF_IFD, 34853, 40965];
/// Tags that contain a byte stream, although some writers declare them as LONG.
pub const BYTE_STREAMS: [u16; 4] = [XMP, IPTC, PHOTOSHOP, ICC_PROFILE];

/// Whether `tag`, in an image's directory, describes how samples are stored, or has a dedicated box in a JPH file.
pub fn is_structural(tag: u16) -> bool {
    matches!(
        tag,
        254..=259 | 262 | 266 | 273 | 277..=279 | 284 | 288 | 289 | 292 | 293 | 317 | 322..=325 | 330 | 338 | 339
            | 347 | 512..=521 | 529 | 530 | 532 | XMP | 32995..=32998 | ICC_PROFILE
    )
}
