"""`jphast.dicom`: the decoding plugin and `compress`. OpenJPEG is the independent codec."""

import copy
import io
import struct

import imagecodecs
import numpy as np
import pydicom
import pytest
from dicom_datasets import (
    TEST_FILES,
    create_dataset,
    decode_with_openjpeg,
    set_compressed_frames,
    write_and_read,
    write_dataset,
)
from PIL import ImageCms
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate, generate_frames, parse_basic_offsets
from pydicom.pixels import get_decoder, pack_bits, pixel_array

import jphast
from jphast.dicom import _frames, compress

rng = np.random.default_rng(9)
GREY = rng.integers(0, 4096, (3, 9, 14), np.uint16)
RGB = rng.integers(0, 256, (2, 9, 14, 3), np.uint8)


def create_part_1_dataset(frames, interpretation, bits_stored, transfer_syntax, **options):
    options = {"codecformat": "j2k", "reversible": True, "bitspersample": bits_stored} | options
    codestreams = [imagecodecs.jpeg2k_encode(frame, **options) for frame in frames]
    return set_compressed_frames(create_dataset(frames, interpretation, bits_stored), codestreams, transfer_syntax)


def compress_and_read(dataset, *arguments, **options):
    compress(dataset, *arguments, **options)
    return write_and_read(dataset)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("name", "expected_syntax", "expected_interpretation"),
    [
        ("MR_small_implicit", uid.HTJ2KLosslessRPCL, "MONOCHROME2"),
        ("MR_small_bigendian", uid.HTJ2KLosslessRPCL, "MONOCHROME2"),
        ("MR_small_padded", uid.HTJ2KLosslessRPCL, "MONOCHROME2"),
        ("MR_small_jp2klossless", uid.HTJ2KLossless, "MONOCHROME2"),
        ("ExplVR_BigEnd", uid.HTJ2KLosslessRPCL, "YBR_RCT"),
        ("SC_rgb_small_odd_big_endian", uid.HTJ2KLosslessRPCL, "YBR_RCT"),
        ("SC_rgb_rle_16bit", uid.HTJ2KLosslessRPCL, "YBR_RCT"),
        ("SC_rgb_gdcm_KY", uid.HTJ2K, "RGB"),
        ("SC_rgb_dcmtk_+eb+cy+s2", uid.HTJ2KLosslessRPCL, "YBR_FULL"),
        ("SC_ybr_full_422_uncompressed", uid.HTJ2KLosslessRPCL, "YBR_FULL"),
        ("rtdose_expb", uid.HTJ2KLosslessRPCL, "MONOCHROME2"),
    ],
)
def test_pydicom_test_files_keep_their_pixels_and_attributes(name, expected_syntax, expected_interpretation):
    source = pydicom.dcmread(TEST_FILES / f"{name}.dcm")
    written = compress_and_read(pydicom.dcmread(TEST_FILES / f"{name}.dcm"))
    assert written.file_meta.TransferSyntaxUID == expected_syntax
    assert written.PhotometricInterpretation == expected_interpretation
    assert written.get("PlanarConfiguration") == (0 if source.SamplesPerPixel == 3 else None)
    assert written.preamble == bytes(128)
    assert np.array_equal(written.pixel_array, source.pixel_array)
    if source.BitsStored < 32:
        assert np.array_equal(decode_with_openjpeg(written), source.pixel_array)
    changed_keywords = ("PixelData", "PhotometricInterpretation", "PlanarConfiguration")
    for element in source:
        if element.tag.element and element.keyword not in changed_keywords:
            assert written[element.tag].value == element.value


@pytest.mark.parametrize("transfer_syntax", [uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K])
@pytest.mark.parametrize(
    ("frames", "interpretation", "bits_stored"),
    [(GREY.astype("i2") - 2048, "MONOCHROME1", 12), (GREY >> 5, "MONOCHROME2", 7), (RGB, "YBR_FULL", 8)],
)
def test_frames_round_trip(transfer_syntax, frames, interpretation, bits_stored):
    dataset = create_dataset(frames, interpretation, bits_stored)
    instance_uid = dataset.SOPInstanceUID
    written = compress_and_read(dataset, transfer_syntax)
    assert (written.file_meta.TransferSyntaxUID, written.SOPInstanceUID) == (transfer_syntax, instance_uid)
    assert (written.PhotometricInterpretation, "LossyImageCompression" in written) == (interpretation, False)
    assert len(parse_basic_offsets(written.PixelData)) == len(frames)
    assert {jphast.info(frame)["depth"] for frame in generate_frames(written.PixelData)} == {bits_stored}
    assert np.array_equal(decode_with_openjpeg(written, raw=True), frames)
    assert pixel_array(written, raw=True).tobytes() == frames.tobytes()


def test_packed_native_frames_round_trip():
    bits = rng.integers(0, 2, (3, 5, 3), np.uint8)
    dataset = create_dataset(bits, "MONOCHROME2", 1, BitsAllocated=1, PixelData=pack_bits(bits))
    assert np.array_equal(decode_with_openjpeg(compress_and_read(dataset)), bits)
    dataset = create_dataset(RGB, "YBR_FULL", 8, PhotometricInterpretation="YBR_FULL_422")
    dataset.PixelData = dataset.PixelData[: RGB.size * 2 // 3]
    expected = dataset.pixel_array
    assert np.array_equal(decode_with_openjpeg(compress_and_read(dataset)), expected)


def test_signed_samples_without_sign_extension_keep_their_values():
    dataset = create_dataset(GREY, "MONOCHROME2", 12, PixelRepresentation=1)
    expected = dataset.pixel_array
    assert expected.min() < 0
    assert np.array_equal(decode_with_openjpeg(compress_and_read(dataset)), expected)
    mixed = create_dataset(np.stack([GREY[0].astype("i2"), expected[1]], axis=1).reshape(9, -1), "MONOCHROME2", 16)
    mixed.update({"BitsStored": 12, "HighBit": 11})
    expected = mixed.pixel_array
    with pytest.warns(UserWarning, match="bit 11 set are negative"):
        assert np.array_equal(compress_and_read(mixed).pixel_array, expected)


def test_icc_profile_of_a_jp2_header_moves_to_the_dataset():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    frames = jphast.encode_all(RGB, icc_profile=profile)
    dataset = set_compressed_frames(create_dataset(RGB, "RGB", 8), frames, uid.HTJ2KLosslessRPCL)
    written = compress_and_read(dataset, uid.HTJ2KLossless)
    assert written.ICCProfile == profile
    assert all(jphast.info(frame)["codestream"] for frame in generate_frames(written.PixelData))
    assert np.array_equal(decode_with_openjpeg(written), RGB)


def test_extended_offset_table_is_rewritten():
    dataset = create_dataset(GREY, "PALETTE COLOR", 12)
    dataset.compress(uid.RLELossless, encapsulate_ext=True)
    dataset.EncapsulatedPixelDataValueTotalLength = 1
    written = compress_and_read(dataset)
    assert ("EncapsulatedPixelDataValueTotalLength" in written, parse_basic_offsets(written.PixelData)) == (False, [])
    assert len(written.ExtendedOffsetTable) == 8 * len(GREY)
    assert np.array_equal(decode_with_openjpeg(written, index=2), GREY[2])


@pytest.mark.parametrize(
    ("source_syntax", "options", "expected_syntax", "expected_interpretation"),
    [
        (uid.JPEG2000Lossless, {"mct": True}, uid.HTJ2KLossless, "YBR_RCT"),
        (uid.JPEG2000Lossless, {"mct": False, "codecformat": "jp2"}, uid.HTJ2KLossless, "RGB"),
        (uid.JPEG2000, {"mct": True, "reversible": False, "level": 30}, uid.HTJ2K, "YBR_ICT"),
    ],
)
def test_part_1_is_transcoded(source_syntax, options, expected_syntax, expected_interpretation):
    source = create_part_1_dataset(RGB, "RGB", 8, source_syntax, **options)
    written = compress_and_read(copy.deepcopy(source))
    assert written.file_meta.TransferSyntaxUID == expected_syntax
    assert (written.PhotometricInterpretation, written.SOPInstanceUID) == (
        expected_interpretation,
        source.SOPInstanceUID,
    )
    assert written.get("LossyImageCompressionMethod") == ("ISO_15444_1" if source_syntax == uid.JPEG2000 else None)
    assert np.array_equal(decode_with_openjpeg(written), decode_with_openjpeg(source))
    for frame, source_frame in zip(generate_frames(written.PixelData), generate_frames(source.PixelData), strict=True):
        assert frame.rstrip(b"\0") == jphast.transcode(source_frame, codestream=True)


@pytest.mark.parametrize(
    ("source_syntax", "requested_syntax", "attributes", "expected_syntax", "expected_depth"),
    [
        (uid.JPEG2000Lossless, uid.HTJ2KLosslessRPCL, {}, uid.HTJ2KLosslessRPCL, 12),
        (uid.JPEG2000, uid.HTJ2KLossless, {}, uid.HTJ2KLossless, 12),
        (uid.JPEG2000, None, {"PhotometricInterpretation": "PALETTE COLOR"}, uid.HTJ2KLosslessRPCL, 12),
        (uid.JPEG2000Lossless, None, {"PixelRepresentation": 1}, uid.HTJ2KLosslessRPCL, 12),
        (uid.JPEG2000Lossless, None, {"BitsStored": 16, "HighBit": 15}, uid.HTJ2KLosslessRPCL, 16),
        (uid.JPEG2000, None, {"BitsStored": 14, "HighBit": 13, "WindowWidth": 99}, uid.HTJ2KLosslessRPCL, 14),
    ],
)
def test_attributes_agree_with_the_result(source_syntax, requested_syntax, attributes, expected_syntax, expected_depth):
    source = create_part_1_dataset(GREY, "MONOCHROME2", 12, source_syntax)
    source.update(attributes)
    written = compress_and_read(copy.deepcopy(source), requested_syntax)
    header = jphast.info(next(generate_frames(written.PixelData)))
    assert written.file_meta.TransferSyntaxUID == expected_syntax
    assert (header["depth"], written.BitsStored, written.HighBit + 1) == (expected_depth,) * 3
    assert header["dtype"].kind == "ui"[written.PixelRepresentation]
    assert np.array_equal(decode_with_openjpeg(written), decode_with_openjpeg(source))


def test_bits_stored_takes_a_higher_depth_only_with_a_window():
    source = create_part_1_dataset(GREY >> 2, "MONOCHROME2", 12, uid.JPEG2000)
    source.update({"BitsStored": 10, "HighBit": 9})
    written = compress_and_read(copy.deepcopy(source))
    assert (written.file_meta.TransferSyntaxUID, written.BitsStored) == (uid.HTJ2KLosslessRPCL, 10)
    source.update({"WindowCenter": 500, "WindowWidth": 1000})
    with pytest.warns(UserWarning, match="BitsStored 10 becomes 12"):
        written = compress_and_read(source)
    assert (written.file_meta.TransferSyntaxUID, written.BitsStored, written.HighBit) == (uid.HTJ2K, 12, 11)
    assert np.array_equal(decode_with_openjpeg(written), GREY >> 2)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["SC_rgb_small_odd_jpeg", "MR_small_RLE", "MR_small_jp2klossless"])
def test_undeclared_frame_without_an_offset_table_is_rejected(name):
    dataset = pydicom.dcmread(TEST_FILES / f"{name}.dcm")
    dataset.PixelData = encapsulate([*generate_frames(dataset.PixelData)] * 2, has_bot=False)
    with pytest.raises(jphast.Error, match="2 frames, but NumberOfFrames is 1|several images"):
        compress(dataset)


def test_lossy_coding_creates_a_derived_instance():
    frame_type = Dataset()
    frame_type.FrameType = ["ORIGINAL", "PRIMARY"]
    group = Dataset()
    group.MRImageFrameTypeSequence = [frame_type]
    attributes = {"ImageType": ["ORIGINAL", "PRIMARY"], "SharedFunctionalGroupsSequence": [group]}
    dataset = write_and_read(create_dataset(RGB, "RGB", 8, **attributes))
    instance_uids = []
    for options in [{"quality": 90}, {"step": 0.02}]:
        instance_uids.append(dataset.SOPInstanceUID)
        dataset = compress_and_read(dataset, **options)
    assert (dataset.file_meta.TransferSyntaxUID, dataset.PhotometricInterpretation) == (uid.HTJ2K, "YBR_ICT")
    assert dataset.SOPInstanceUID not in instance_uids
    assert (dataset.LossyImageCompression, dataset.LossyImageCompressionMethod) == ("01", ["ISO_15444_15"] * 2)
    assert dataset.LossyImageCompressionRatio[1] == pytest.approx(RGB.size / len(dataset.PixelData), rel=0.1)
    written_frame_type = dataset.SharedFunctionalGroupsSequence[0].MRImageFrameTypeSequence[0].FrameType
    assert dataset.ImageType == written_frame_type == ["DERIVED", "PRIMARY"]
    references = dataset.SourceImageSequence
    assert [reference.ReferencedSOPInstanceUID for reference in references] == instance_uids
    assert [reference.PurposeOfReferenceCodeSequence[0].CodeValue for reference in references] == ["121320", "121330"]
    assert 0 < np.abs(decode_with_openjpeg(dataset).astype(int) - RGB).mean() < 16


def test_target_size_gives_all_frames_the_same_colour_transform():
    frames = np.stack([np.zeros_like(RGB[0]), RGB[0]])
    written = compress_and_read(create_dataset(frames, "RGB", 8), bpp=24)
    assert written.PhotometricInterpretation == "YBR_ICT"
    assert [jphast.info(frame)["reversible"] for frame in generate_frames(written.PixelData)] == [False, False]
    written = compress_and_read(create_dataset(frames, "RGB", 8), bpp=100)
    assert (written.PhotometricInterpretation, "LossyImageCompression" in written) == ("YBR_RCT", False)


def test_loss_of_the_source_is_recorded():
    dataset = pydicom.dcmread(TEST_FILES / "SC_rgb_small_odd_jpeg.dcm")
    for keyword in ["LossyImageCompression", "LossyImageCompressionMethod", "LossyImageCompressionRatio"]:
        dataset.pop(keyword, None)
    written = compress_and_read(dataset)
    assert (written.LossyImageCompression, written.LossyImageCompressionMethod) == ("01", "ISO_10918_1")


def test_encapsulated_icon_becomes_native():
    pixels = RGB[0, :3, :5, 0].copy()
    icon = create_dataset(pixels, "MONOCHROME2", 8)
    icon.compress(uid.RLELossless)
    dataset = create_dataset(GREY, "MONOCHROME2", 12, IconImageSequence=[icon])
    dataset.compress(uid.RLELossless)
    element = compress_and_read(write_and_read(dataset)).IconImageSequence[0]["PixelData"]
    assert (element.value, element.is_undefined_length) == (pixels.tobytes() + b"\0", False)


@pytest.mark.parametrize("is_parsed", [False, True])
def test_big_endian_words_are_swapped_at_every_depth(is_parsed):
    item = Dataset()
    item.add_new("LUTData", "OW", b"\1\2\3\4")
    dataset = create_dataset(GREY, "MONOCHROME2", 12, VOILUTSequence=[item], PixelData=GREY.byteswap().tobytes())
    dataset.PointCoordinatesData = struct.pack(">f", 1.5)
    dataset.FrameIncrementPointer = 0x0018_1063
    dataset.add_new(0x0009_1001, "UN", b"\1\2")
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRBigEndian
    written = compress_and_read(dataset if is_parsed else write_and_read(dataset))
    assert (written.VOILUTSequence[0].LUTData, written[0x0009_1001].value) == (b"\2\1\4\3", b"\1\2")
    assert (written.PointCoordinatesData, written.FrameIncrementPointer) == (struct.pack("<f", 1.5), 0x0018_1063)
    assert np.array_equal(decode_with_openjpeg(written), GREY)


def test_implicit_vr_values_keep_their_bytes():
    item = Dataset()
    item.add_new("RealWorldValueFirstValueMapped", "SS", -5)
    attributes = {"SpecificCharacterSet": "ISO_IR 192", "PatientName": "ABCD", "RealWorldValueMappingSequence": [item]}
    dataset = create_dataset(GREY.astype("i2"), "MONOCHROME2", 16, **attributes)
    dataset.private_block(0x0009, "GEMS_IDEN_01", create=True).add_new(0x27, "OB", b"\1\2\3\4\5\6")
    dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    invalid_utf_8 = b"A\xff\xfeD"
    written = compress_and_read(pydicom.dcmread(io.BytesIO(write_dataset(dataset).replace(b"ABCD", invalid_utf_8))))
    assert written.get_item("PatientName").value == invalid_utf_8
    assert written.get_item(0x0009_1027)[1:4] == ("UN", 6, b"\1\2\3\4\5\6")
    assert written.RealWorldValueMappingSequence[0].RealWorldValueFirstValueMapped == -5


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("attributes", "options", "message"),
    [
        ({"BitsStored": 11, "HighBit": 10}, {}, "data outside BitsStored 11"),
        ({"BitsStored": 11, "HighBit": 10, "PixelRepresentation": 1}, {}, "data outside BitsStored 11"),
        ({"HighBit": 15}, {}, "HighBit is 15, expected 11"),
        ({"BitsStored": 17}, {}, "BitsStored is 17"),
        ({"NumberOfFrames": 2}, {}, "3 frames, but NumberOfFrames is 2"),
        ({"NumberOfFrames": 4}, {}, "less than expected"),
        ({"Rows": None}, {}, "Rows"),
        ({"Rows": 8}, {}, "756 bytes, expected 672"),
        ({"PhotometricInterpretation": "YBR_PARTIAL_422"}, {}, "does not allow"),
        ({"PhotometricInterpretation": "PALETTE COLOR", "PixelRepresentation": 1}, {}, "PixelRepresentation is 1"),
        ({"PhotometricInterpretation": "PALETTE COLOR"}, {"transfer_syntax": uid.HTJ2K}, "PALETTE COLOR"),
        ({"SegmentationType": "LABELMAP"}, {"quality": 90}, "label map"),
        ({"FloatPixelData": bytes(4)}, {}, "floating-point"),
        ({"DigitalSignaturesSequence": [Dataset()]}, {}, "signatures"),
        ({}, {"transfer_syntax": uid.HTJ2KLossless, "quality": 90}, "for lossy coding"),
        ({}, {"transfer_syntax": uid.JPEG2000}, "`transfer_syntax` must be"),
        ({}, {"quality": 0}, "quality"),
    ],
)
def test_rejected_dataset_is_unchanged(attributes, options, message):
    dataset = create_dataset(GREY, "MONOCHROME2", 12, **attributes)
    expected = write_dataset(dataset)
    with pytest.raises(jphast.Error, match=message):
        compress(dataset, **options)
    assert write_dataset(dataset) == expected


def test_verification_detects_a_wrong_frame(monkeypatch):
    monkeypatch.setattr(
        _frames, "encode_all", lambda *arguments, **options: jphast.encode_all(*arguments, **options)[::-1]
    )
    dataset = create_dataset(GREY, "MONOCHROME2", 12)
    with pytest.raises(jphast.Error, match="verification failed: frame 0"):
        compress(dataset)
    assert np.array_equal(dataset.pixel_array, GREY)


def test_plugin_is_tried_first_and_accepts_mislabelled_planar_data():
    dataset = create_part_1_dataset(RGB, "RGB", 8, uid.JPEG2000Lossless, mct=True)
    dataset.update({"PlanarConfiguration": 1, "PhotometricInterpretation": "YBR_RCT"})
    assert np.array_equal(dataset.pixel_array, RGB)
    samples, properties = get_decoder(uid.JPEG2000Lossless).as_buffer(dataset)
    assert (samples, properties["photometric_interpretation"]) == (RGB.tobytes(), "RGB")


def test_plugin_upsamples_chroma():
    planes = [RGB[0, ..., 0], RGB[0, ::2, ::2, 1], RGB[0, ::2, ::2, 2]]
    dataset = create_dataset(RGB[0], "YBR_FULL", 8, PhotometricInterpretation="YBR_FULL_422")
    set_compressed_frames(dataset, [jphast.encode_planes(planes, codestream=True)], uid.HTJ2K)
    rows, columns = np.indices(planes[0].shape) // 2
    expected = np.dstack([planes[0], planes[1][rows, columns], planes[2][rows, columns]])
    assert np.array_equal(pixel_array(dataset, raw=True), expected)
    assert np.array_equal(decode_with_openjpeg(compress_and_read(dataset, uid.HTJ2KLossless), raw=True), expected)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [({"Rows": 14, "Columns": 9}, "Rows, Columns"), ({"BitsAllocated": 8, "BitsStored": 8}, "exceed Bits Allocated 8")],
)
def test_plugin_rejects_a_codestream_that_does_not_fit_the_attributes(attributes, message):
    dataset = create_part_1_dataset(GREY, "MONOCHROME2", 12, uid.JPEG2000Lossless)
    dataset.update(attributes)
    with pytest.raises(RuntimeError, match=message):
        pixel_array(dataset, decoding_plugin="jphast")
