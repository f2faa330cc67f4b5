//! End-to-end tests of the `jphast` command.
#![cfg(feature = "cli")]

mod directories;
mod dpx;
mod files;
mod formats;
mod harness;
mod images;
mod irregular;
mod jpeg;
mod messages;
mod options;
mod pages;
mod receive;
mod signals;
mod streaming;
mod tiff_and_png;
mod tiff_builder;
mod video;
