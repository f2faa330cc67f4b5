//! The extension module `jphast._native`.
//!
//! It is private to the Python package: its functions take raw addresses, which the package's Python code validates.

mod buffer;
mod codec_cache;
mod decode;
mod device;
mod dlpack;
mod encode;
mod encode_options;
mod errors;
mod file_object;
mod info;
mod lab;
mod request;
mod signals;
mod source;
mod transcode;
mod view;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use super::codec_cache::last_route;
    #[pymodule_export]
    use super::decode::{decode_into, decode_list, decode_stack};
    #[pymodule_export]
    use super::device::{DeviceAllocation, Stream, find_device};
    #[pymodule_export]
    use super::dlpack::{DlpackTensor, export_dlpack};
    #[pymodule_export]
    use super::encode::{encode, encode_batch};
    #[pymodule_export]
    use super::errors::{
        Error, GpuError, InvalidArgumentError, InvalidDataError, LimitExceededError, TruncatedDataError,
        UnsupportedFeatureError,
    };
    #[pymodule_export]
    use super::file_object::FileObjectSource;
    #[pymodule_export]
    use super::info::{find_resolution_ends, read_info};
    #[pymodule_export]
    use super::request::{DecodeRequest, open_all};
    #[pymodule_export]
    use super::transcode::transcode;
}
