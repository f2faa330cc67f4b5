"""The keyword arguments of the public functions, and their documentation."""

import doctest
import inspect

import numpy as np
import pytest

import jphast
import jphast.dicom
import jphast.numcodecs
import jphast.pillow
import jphast.zarr

IMAGE = np.arange(20 * 30, dtype=np.uint16).reshape(20, 30)
ENCODING_FUNCTIONS = [jphast.encode, jphast.encode_all]
DECODING_FUNCTIONS = [
    jphast.decode,
    jphast.decode_all,
    jphast.decode_planes,
    jphast.decode_to_device,
    jphast.decode_all_to_device,
]


def get_option_parameters(function):
    """Return the keyword-only parameters of `function`, except those that describe an array or a batch."""
    parameters = inspect.signature(function).parameters.values()
    return {
        parameter.name: parameter
        for parameter in parameters
        if parameter.kind == parameter.KEYWORD_ONLY and parameter.name not in ("channel_axis", "out", "regions")
    }


@pytest.mark.parametrize(
    ("functions", "options_type"), [(ENCODING_FUNCTIONS, jphast.Options), (DECODING_FUNCTIONS, jphast.DecodeOptions)]
)
def test_signatures_match_the_options_type(functions, options_type):
    expected = get_option_parameters(functions[0])
    assert {name: parameter.annotation for name, parameter in expected.items()} == options_type.__annotations__
    for function in functions[1:]:
        assert get_option_parameters(function) == expected, function.__name__


@pytest.mark.parametrize(
    "function", [jphast.encode, jphast.decode, jphast.info, jphast.transcode, jphast.dicom.compress]
)
def test_docstring_describes_every_parameter(function):
    lines = inspect.getdoc(function).splitlines()
    documented_names = {line.strip().partition(":")[0] for line in lines}
    assert inspect.signature(function).parameters.keys() - documented_names == set()


@pytest.mark.parametrize("function", ENCODING_FUNCTIONS + DECODING_FUNCTIONS)
def test_rejects_unknown_keyword(function):
    with pytest.raises(TypeError, match="qualty"):
        function(IMAGE, qualty=9)


def test_none_selects_the_default_of_every_encoding_option():
    assert jphast.encode(IMAGE, **dict.fromkeys(jphast.Options.__optional_keys__)) == jphast.encode(IMAGE)


@pytest.mark.parametrize("name", sorted(jphast.Options.__optional_keys__))
def test_every_encoding_option_reaches_the_native_module(name):
    with pytest.raises(jphast.InvalidArgumentError, match=f"^invalid `{name}`"):
        jphast.encode(IMAGE, **{name: object()})
    with pytest.raises(jphast.InvalidArgumentError, match=f"^invalid `{name}`"):
        jphast.encode_all([IMAGE], **{name: object()})


@pytest.mark.parametrize("module", [jphast, jphast.dicom, jphast.numcodecs, jphast.pillow, jphast.zarr])
def test_docstring_examples_pass(module):
    results = doctest.testmod(module)
    assert results.attempted > 0
    assert results.failed == 0
