//! A simulated GPU: global memory, module loading and kernel execution.

mod access;
mod block;
mod collective;
mod registers;
mod warp;

use crate::counts::Counts;
use crate::fault::{Fault, FaultKind};
use crate::kernel::Kernel;
use crate::launch::{Launch, to_coordinates};
use crate::memory::{Buffer, Location, StateSpace};
use crate::module::Module;
use crate::parse::parse_module;
use crate::races::RaceDetector;
use crate::warp::WARP_SIZE;
use block::ThreadBlock;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use warp::Warp;

/// The [`Fault::origin`] of a copy between the host and the device.
const COPY_ORIGIN: &str = "memcpy";

/// A GPU that executes each launch synchronously, one thread block after another.
#[derive(Default)]
pub struct Device {
    /// The global memory allocations. Addresses are never reused, so a freed allocation stays as an empty buffer.
    global_buffers: Vec<Buffer>,
    race_detector: RaceDetector,
    /// The faults detected so far.
    pub faults: Vec<Fault>,
    /// The instruction and traffic counts, by kernel name.
    pub counts: BTreeMap<String, Counts>,
}

impl Device {
    /// Adds a fault to [`Self::faults`], unless one with the same `kind`, `origin` and `line` is there already.
    /// `format_detail` is called only for a new fault.
    pub fn record_fault(&mut self, kind: FaultKind, origin: &str, line: usize, format_detail: &dyn Fn() -> String) {
        let is_duplicate = |fault: &Fault| fault.kind == kind && fault.line == line && fault.origin == origin;
        if !self.faults.iter().any(is_duplicate) {
            self.faults.push(Fault { kind, origin: origin.into(), line, detail: format_detail() });
        }
    }

    /// Allocates `len` uninitialised bytes, and returns their address.
    pub fn allocate(&mut self, len: usize) -> u64 {
        self.global_buffers.push(Buffer::new(StateSpace::Global, len));
        StateSpace::Global.buffer_address(self.global_buffers.len() - 1)
    }

    /// Allocates a copy of `bytes`, and returns its address.
    pub fn upload(&mut self, bytes: &[u8]) -> u64 {
        let address = self.allocate(bytes.len());
        self.write(address, bytes);
        address
    }

    /// Frees the allocation at `address`, which [`Self::allocate`] returned.
    pub fn free(&mut self, address: u64) {
        self.global_buffers[StateSpace::Global.locate(address).buffer_index] = Buffer::default();
    }

    /// Returns the location of `address` if `len` bytes from there are in one allocation. Records a fault otherwise.
    fn check_copy_bounds(&mut self, address: u64, len: usize) -> Option<Location> {
        let location = StateSpace::Global.locate(address);
        let buffer = self.global_buffers.get(location.buffer_index);
        if buffer.is_some_and(|buffer| location.offset + len <= buffer.bytes.len()) {
            return Some(location);
        }
        self.record_fault(FaultKind::OutOfBounds, COPY_ORIGIN, 0, &|| format!("{len} bytes at {address:#x}"));
        None
    }

    /// Copies `bytes` from the host to `address`.
    pub fn write(&mut self, address: u64, bytes: &[u8]) {
        if let Some(location) = self.check_copy_bounds(address, bytes.len()) {
            self.global_buffers[location.buffer_index].copy_from_host(location.offset, bytes);
        }
    }

    /// Copies `len` bytes from `address` to the host. Reading uninitialised bytes is a fault.
    pub fn read(&mut self, address: u64, len: usize) -> Vec<u8> {
        let Some(Location { buffer_index, offset, .. }) = self.check_copy_bounds(address, len) else {
            return vec![0; len];
        };
        let buffer = &self.global_buffers[buffer_index];
        let bytes = buffer.bytes[offset..][..len].into();
        if let Some(index) = buffer.is_initialised[offset..][..len].iter().position(|is_initialised| !is_initialised) {
            let format_detail = || format!("byte {index} of {len} at {address:#x}");
            self.record_fault(FaultKind::Uninitialised, COPY_ORIGIN, 0, &format_detail);
        }
        bytes
    }

    /// Parses `ptx`, and allocates and initialises its global variables.
    ///
    /// # Errors
    ///
    /// Returns the line number and a description of the first syntax error.
    pub fn load(&mut self, ptx: &str) -> Result<Module, String> {
        let mut source = parse_module(ptx)?;
        let mut global_addresses = HashMap::new();
        for mut variable in source.variables.extract_if(.., |variable| variable.space == "global") {
            variable.initial_bytes.resize(variable.size, 0);
            global_addresses.insert(variable.name, self.upload(&variable.initial_bytes));
        }
        Ok(Module::new(source, global_addresses))
    }

    /// Executes `kernel`, and updates [`Self::faults`] and [`Self::counts`].
    pub fn launch(&mut self, kernel: &Kernel, launch: &Launch) {
        if let Err(message) = launch.validate(kernel) {
            return self.record_fault(FaultKind::Launch, &kernel.name, 0, &|| message.clone());
        }
        let warp_count = (launch.threads_per_block() as usize).div_ceil(WARP_SIZE);
        let mut warps: Vec<_> = (0..warp_count).map(|warp_index| Warp::new(kernel, warp_index)).collect();
        self.race_detector.start_launch(warp_count);
        let block_count = launch.grid.into_iter().map(u64::from).product();
        // Reverse order exposes kernels that rely on the order of thread blocks.
        for block_index in (0..block_count).rev() {
            let mut block = ThreadBlock::new(self, kernel, launch, to_coordinates(launch.grid, block_index));
            let result = block.run(launch, &mut warps);
            let counts = block.counts;
            *self.counts.entry(kernel.name.clone()).or_default() += counts;
            if result.is_err() {
                return;
            }
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut fields = formatter.debug_struct("Device");
        fields.field("faults", &self.faults).field("counts", &self.counts).finish_non_exhaustive()
    }
}
