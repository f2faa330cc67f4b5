"""Random TIFF and PNG files from tifffile, Pillow and GDAL, for the differential test.

Each generator writes one file, and returns a part of the expected error message, or `None` if jphast must accept it.
"""

from pathlib import Path
from random import Random
from typing import Any

import imagecodecs
import numpy as np
import rasterio
import tifffile
from PIL import ExifTags, Image, ImageCms, PngImagePlugin
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from rasterio.transform import Affine

SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
GREY_PROFILE = imagecodecs.cms_profile("gray", gamma=2.2)
CMYK_PROFILE = SRGB_PROFILE[:12] + b"prtrCMYK" + SRGB_PROFILE[20:]
XMP = '<x:xmpmeta xmlns:x="adobe:ns:meta/">é</x:xmpmeta>'.encode()
# The code of a TIFF tag, by its name.
TAG = tifffile.TIFF.TAGS
INTEGER_TYPES = ["u1", "u1", "u1", "i1", "u2", "u2", "i2", "u4", "i4"]
COLOUR_COUNTS = {"minisblack": 1, "miniswhite": 1, "palette": 1, "rgb": 3, "separated": 4, "ycbcr": 3, "cielab": 3}


def make_samples(random: Random, channel_count: int, dtype: str, depth: int | None = None) -> np.ndarray:
    """Return noise over the full range, with runs of equal pixels, in the shape (height, width, channel_count)."""
    shape = (random.choice([1, 2, 17, 40, 75]), random.choice([1, 5, 16, 33, 70]), channel_count)
    generator = np.random.default_rng(random.getrandbits(32))
    if np.dtype(dtype).kind == "f":
        samples = generator.normal(0, 1000, shape).astype(dtype)
        samples.flat[:3] = [np.nan, -0.0, np.inf]
    else:
        limits = np.iinfo(dtype)
        samples = generator.integers(limits.min, 2**depth - 1 if depth else limits.max, shape, dtype, endpoint=True)
    right_half = samples[:, shape[1] // 2 :]
    right_half[...] = right_half[:, :1]
    return samples


def make_gradient(random: Random, channel_count: int) -> np.ndarray:
    rows, columns, channels = np.indices((random.choice([16, 40, 75]), random.choice([16, 33, 70]), channel_count))
    return (rows + columns * 2 + channels * 13).astype("u1")


def make_colour_map(random: Random, entry_count: int) -> np.ndarray:
    """Return 16-bit colours. Some maps have 8-bit precision, and some have few distinct colours."""
    value_count, scale = random.choice([(65536, 1), (256, 257), (256, 256), (2, 65535)])
    generator = np.random.default_rng(random.getrandbits(32))
    return (generator.integers(0, value_count, (3, entry_count)) * scale).astype("u2")


def choose_tifffile_storage(random: Random) -> dict[str, Any]:
    chunks = random.choice([{}, {"rowsperstrip": 16}, {"tile": (16, 32)}, {"tile": (128, 128)}])
    tags = [
        (TAG["Artist"], "s", 0, "artist"),
        (TAG["Orientation"], "H", 1, 6),
        (TAG["XMP"], "B", None, XMP),
        (TAG["ImageResources"], "B", 13, b"8BIM\x04\x0a\0\0\0\0\0\1\1"),
        # Private tags.
        (40000, "d", 2, (0.1, -2.5)),
        (40001, "2i", 1, (-1, 3)),
    ]
    resolution = random.choice([(300, 600), (72.5, 72.5), (1234.567, 0.25)])
    return chunks | {
        "byteorder": random.choice("<>"),
        "bigtiff": random.random() < 0.3,
        "extratags": random.sample(tags, random.randrange(4)),
        **random.choice([{}, {"resolution": resolution, "resolutionunit": random.choice([1, 2, 3])}]),
    }


def write_with_tifffile(random: Random, path: Path) -> str | None:
    photometric = random.choice([*COLOUR_COUNTS, "minisblack", "rgb", "rgb"])
    allows_any_dtype = photometric in ("minisblack", "miniswhite", "rgb")
    dtype = random.choice([*INTEGER_TYPES, "f2", "f4", "f4", "f8"] if allows_any_dtype else ["u1", "u1", "u2"])
    options = choose_tifffile_storage(random) | {"photometric": photometric}
    extra_samples = random.choice([[], [], [0], [1], [2], [0, 0, 0], [2, 0], [0, 2]])
    if photometric in ("palette", "ycbcr"):
        extra_samples = []
    depth = None
    if dtype in ("u1", "u2") and photometric not in ("cielab", "ycbcr") and random.random() < 0.3:
        depth = options["bitspersample"] = random.choice([2, 3, 4, 6] if dtype == "u1" else [10, 12, 14])
        options.pop("tile", None)
    else:
        options["compression"] = random.choice([None, "lzw", "zlib", "packbits", "zstd", "lzma"])
        options["predictor"] = options["compression"] not in (None, "packbits") and random.random() < 0.5
    samples = make_samples(random, COLOUR_COUNTS[photometric] + len(extra_samples), dtype, depth)
    if photometric == "palette":
        options["colormap"] = make_colour_map(random, 256**samples.itemsize)
    if photometric == "ycbcr":
        options["subsampling"] = (1, 1)
        if dtype == "u2":
            full_range = (0, 1, 65535, 1) + (32768, 1, 65535, 1) * 2
            options["extratags"].append((TAG["ReferenceBlackWhite"], "2I", 6, full_range))
    profile = {"minisblack": GREY_PROFILE, "rgb": SRGB_PROFILE, "separated": CMYK_PROFILE}.get(photometric)
    options["iccprofile"] = random.choice([None, profile])
    if samples.shape[2] == 1:
        samples = samples[..., 0]
    else:
        options |= {"planarconfig": random.choice(["contig", "separate"]), "extrasamples": extra_samples}
        samples = samples.transpose(2, 0, 1) if options["planarconfig"] == "separate" else samples
    tifffile.imwrite(path, samples, **options)
    if dtype == "f8":
        return "64 bits"
    return "WhiteIsZero with associated alpha" if photometric == "miniswhite" and extra_samples == [1] else None


def write_image_codec_with_tifffile(random: Random, path: Path) -> str | None:
    compression = random.choice(["jpeg"] * 6 + ["webp"] * 2 + ["lerc", "jpegxl", "png"])
    channel_count = random.choice([3, 4] if compression == "webp" else [1, 3, 3])
    options = choose_tifffile_storage(random) | {"photometric": "rgb" if channel_count > 1 else "minisblack"}
    if compression == "jpeg" and channel_count == 3:
        options |= {"subsampling": random.choice([(1, 1), (2, 1), (2, 2)]), "iccprofile": SRGB_PROFILE}
    tifffile.imwrite(path, make_gradient(random, channel_count).squeeze(), compression=compression, **options)
    return {"lerc": "LERC", "jpegxl": "JPEG XL", "png": "(PNG)"}.get(compression)


def make_pillow_image(random: Random, mode: str) -> Image.Image:
    if mode == "1":
        return Image.fromarray(make_samples(random, 1, "u1")[..., 0] > 127)
    dtype = {"I": "i4", "F": "f4", "I;16": "u2", "I;16B": "u2"}.get(mode, "u1")
    samples = make_samples(random, Image.getmodebands(mode), dtype, 4 if mode == "P" else None)
    image = Image.frombytes(mode, samples.shape[1::-1], samples.tobytes())
    if mode in ("P", "PA"):
        image.putpalette((make_colour_map(random, random.choice([16, 256]) if mode == "P" else 256).T >> 8).flatten())
    return image


def make_exif(random: Random) -> bytes:
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = "odd"
    if random.random() < 0.5:
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.FNumber: 2.5, ExifTags.Base.MakerNote: b"maker note"}
        exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N"}
    return exif.tobytes()


def write_tiff_with_pillow(random: Random, path: Path) -> str | None:
    mode = random.choice("1 1 1 1 L LA P PA RGB RGBA RGBX CMYK YCbCr LAB I F I;16 I;16B".split())
    compressions = ["raw", "tiff_lzw", "tiff_adobe_deflate", "packbits", "lzma", "zstd"]
    if mode == "1":
        compressions += ["group3", "group4", "tiff_ccitt"] * 3
    elif mode in ("L", "RGB", "CMYK"):
        compressions.append("jpeg")
    options: dict[str, Any] = {"compression": random.choice(compressions), "strip_size": random.choice([500, 65536])}
    tags: dict[int, Any] = {TAG["Software"]: "Pillow"}
    if options["compression"] == "raw":
        # Pillow's big-endian BigTIFF is invalid.
        options |= random.choice([{}, {"exif": make_exif(random)}, {"big_tiff": mode != "I;16B"}])
    elif mode == "1":
        tags[TAG["FillOrder"]] = random.choice([1, 2])
        tags[TAG["PhotometricInterpretation"]] = random.choice([0, 1])
        if options["compression"] == "group3":
            tags[TAG["T4Options"]] = random.choice([0, 1, 4, 5])
    elif mode in ("L", "RGB") and options["compression"] in ("tiff_lzw", "zstd"):
        tags[TAG["Predictor"]] = int(tifffile.PREDICTOR.HORIZONTAL)
    options |= random.choice([{}, {"dpi": (300, 150)}, {"icc_profile": SRGB_PROFILE} if mode[:3] == "RGB" else {}])
    image = make_pillow_image(random, mode)
    if random.random() < 0.03:
        image.save(path, save_all=True, append_images=[image])
        return "further pages"
    if "exif" not in options:
        options["tiffinfo"] = tags
    image.save(path, **options)
    return None


def make_png_chunks(random: Random) -> PngImagePlugin.PngInfo:
    chunks = PngImagePlugin.PngInfo()
    additions = [
        lambda: chunks.add_text("Author", "é"),
        lambda: chunks.add_text("Comment", "long " * 50, zip=True),
        lambda: chunks.add_itxt("Title", "日本", "ja", "題", zip=True),
        lambda: chunks.add_itxt("XML:com.adobe.xmp", XMP.decode(), zip=random.random() < 0.5),
        lambda: chunks.add(b"gAMA", random.choice([45455, 100000, 55000]).to_bytes(4, "big")),
        lambda: chunks.add(b"cHRM", np.array([31270, 32900, 64000, 33000, 21000, 71000, 15000, 6000], ">u4").tobytes()),
        lambda: chunks.add(b"cICP", bytes(random.choice([[1, 13, 0, 1], [9, 16, 0, 1], [12, 13, 0, 1]]))),
        lambda: chunks.add(b"tIME", b"\x07\xd0\1\1\0\0\0"),
        lambda: chunks.add(b"prVt", b"private", after_idat=random.random() < 0.5),
    ]
    for add_chunk in random.sample(additions, random.randrange(5)):
        add_chunk()
    return chunks


def write_png_with_pillow(random: Random, path: Path) -> str | None:
    mode = random.choice("1 L LA P P P RGB RGBA I;16".split())
    image = make_pillow_image(random, mode)
    options: dict[str, Any] = {"pnginfo": make_png_chunks(random), "compress_level": random.choice([0, 6])}
    profile = SRGB_PROFILE if mode in ("P", "RGB", "RGBA") else GREY_PROFILE
    options |= random.sample([{"dpi": (300, 9600)}, {"icc_profile": profile}, {"exif": make_exif(random)}, {}], 1)[0]
    if mode in ("L", "P", "RGB") and random.random() < 0.4:
        options["transparency"] = random.randbytes(9) if mode == "P" else image.getpixel((0, 0))
    if random.random() < 0.03:
        image.convert("RGB").save(path, save_all=True, append_images=[Image.new("RGB", image.size)])
        return "animated"
    image.save(path, **options)
    return None


def choose_georeferencing(random: Random) -> dict[str, Any]:
    control_points = [
        GroundControlPoint(row, column, 10 + column, 50 - row) for row, column in [(0, 0), (9, 1), (2, 8)]
    ]
    return random.choice(
        [
            {"crs": "EPSG:32633", "transform": Affine(10, 0, 500_000, 0, -10, 4_000_000)},
            {"crs": "EPSG:4326", "transform": Affine(0.001, 0, -70.5, 0, -0.002, 33.25)},
            {"crs": "+proj=laea +lat_0=52 +lon_0=11 +ellps=GRS80", "transform": Affine(3, 1, 900, 2, -4, 7000)},
            {"crs": "EPSG:4326", "gcps": control_points},
        ]
    )


def choose_gdal_options(random: Random, dtype: str, band_count: int) -> dict[str, Any]:
    options: dict[str, Any] = {
        "compress": random.choice(["none", "lzw", "deflate", "packbits", "zstd"]),
        "interleave": random.choice(["pixel", "band"]),
        "endianness": random.choice(["little", "big"]),
        "bigtiff": random.choice(["yes", "no"]),
        "sparse_ok": random.random() < 0.5,
        "nodata": random.choice([None, 0, 1, float("nan") if dtype == "f4" else 1]),
        **random.choice([{}, {"blockysize": 8}, {"tiled": True, "blockxsize": 16, "blockysize": 32}]),
    }
    if dtype[0] == "u" and random.random() < 0.3:
        options["nbits"] = random.choice({"u1": [1, 2, 4, 7], "u2": [9, 12, 15], "u4": [17, 24, 31]}[dtype])
    elif options["compress"] in ("lzw", "deflate", "zstd"):
        options["predictor"] = random.choice([1, 2, 3 if dtype == "f4" else 2])
    elif dtype == "u1" and band_count == 3 and random.random() < 0.7:
        options = {"compress": "jpeg", "photometric": random.choice(["ycbcr", "rgb"]), "tiled": random.random() < 0.5}
    return options


def write_with_gdal(random: Random, path: Path) -> str | None:
    dtype = random.choice([*INTEGER_TYPES, "f4", "f4"])
    band_count = random.choice([1, 1, 2, 3, 3, 4, 7])
    options = choose_gdal_options(random, dtype, band_count) | choose_georeferencing(random)
    samples = make_samples(random, band_count, dtype, options.get("nbits"))
    samples[32:] = options.get("nodata") or 0
    if options["compress"] == "jpeg":
        samples = make_gradient(random, band_count)
    height, width = samples.shape[:2]
    has_mask = random.random() < 0.03
    with rasterio.open(path, "w", "GTiff", width, height, band_count, dtype=samples.dtype, **options) as dataset:
        if band_count == 1 and dtype == "u1" and random.random() < 0.5:
            colours = make_colour_map(random, 2 ** options.get("nbits", 8)).T >> 8
            dataset.write_colormap(1, {index: tuple(colour) for index, colour in enumerate(colours.tolist())})
        if band_count == 4:
            last_band = random.choice([ColorInterp.alpha, ColorInterp.undefined])
            dataset.colorinterp = [ColorInterp.red, ColorInterp.green, ColorInterp.blue, last_band]
        dataset.update_tags(AREA_OR_POINT=random.choice(["Area", "Point"]), SENSOR="test")
        dataset.set_band_description(1, "first")
        dataset.write(samples.transpose(2, 0, 1))
        if has_mask:
            dataset.write_mask(np.eye(height, width, dtype=bool))
        elif min(height, width) > 8 and random.random() < 0.2:
            dataset.build_overviews([2, 4])
    return "transparency mask" if has_mask else None


def write_png_with_gdal(random: Random, path: Path) -> str | None:
    samples = make_samples(random, random.randint(1, 4), random.choice(["u1", "u2"]))
    height, width, band_count = samples.shape
    with rasterio.open(path, "w", "PNG", width, height, band_count, dtype=samples.dtype, title="text") as dataset:
        dataset.write(samples.transpose(2, 0, 1))
    return None
