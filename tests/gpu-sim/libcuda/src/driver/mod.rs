//! The state of the mock driver: its contexts, its resources and its log of calls.

mod streams;

pub use streams::{LEGACY_STREAM, StreamPosition, Work};

use crate::result::{CallResult, CuResult, INVALID_VALUE, LAUNCH_FAILED, OUT_OF_MEMORY};
use jphast_gpu_sim::{Device, DriverReport, FaultKind, Kernel, MockConfig, Module};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use streams::WorkQueue;

/// Handles 0 to 2 denote the default streams.
const FIRST_HANDLE: u64 = 3;

thread_local! {
    /// The handle of the thread's current context, or 0 if it has none.
    pub static CURRENT_CONTEXT: Cell<u64> = const { Cell::new(0) };
}

/// Returns the handle of the primary context of `device`.
pub fn context_of_device(device: i32) -> u64 {
    device as u64 + 1
}

pub fn device_of_context(context: u64) -> i32 {
    context as i32 - 1
}

/// An entry of a module. It is decoded at its first launch, because most runs use only a few entries.
pub struct Function {
    name: String,
    kernel: Option<Arc<Kernel>>,
}

impl Function {
    pub fn new(name: String) -> Self {
        Self { name, kernel: None }
    }

    fn get_or_decode(&mut self, module: &Module) -> Result<Arc<Kernel>, String> {
        if let Some(kernel) = &self.kernel {
            return Ok(kernel.clone());
        }
        let kernel = Arc::new(module.kernel(&self.name)?);
        Ok(self.kernel.insert(kernel).clone())
    }
}

/// An object that one call creates and another must release. The handle of a memory allocation is its address.
pub enum Resource {
    DeviceMemory { len: usize },
    PinnedMemory(Vec<u8>),
    Stream,
    Event(StreamPosition),
    Module { module: Box<Module>, functions: BTreeMap<u64, Function> },
}

impl Resource {
    fn byte_count(&self) -> u64 {
        match self {
            Self::DeviceMemory { len } => *len as u64,
            Self::PinnedMemory(bytes) => bytes.len() as u64,
            Self::Stream | Self::Event(_) | Self::Module { .. } => 0,
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::DeviceMemory { len } => format!("{len} bytes on the device"),
            Self::PinnedMemory(bytes) => format!("{} pinned bytes", bytes.len()),
            Self::Stream => "a stream".into(),
            Self::Event(_) => "an event".into(),
            Self::Module { .. } => "a module".into(),
        }
    }
}

struct OwnedResource {
    context: u64,
    resource: Resource,
}

#[derive(Default)]
pub struct Driver {
    pub config: MockConfig,
    /// All simulated devices share this one's memory and executor.
    pub device: Device,
    /// The fields that accumulate over calls. [`Self::build_report`] adds the others.
    pub report: DriverReport,
    pub is_initialised: bool,
    /// Has one element for each reference to a context.
    pub retained_contexts: Vec<u64>,
    /// By handle.
    resources: BTreeMap<u64, OwnedResource>,
    /// By stream ID.
    queues: BTreeMap<u64, WorkQueue>,
    handle_count: u64,
    printed_fault_count: usize,
}

impl Driver {
    pub fn new(config: MockConfig) -> Self {
        Self { config, ..Self::default() }
    }

    /// Logs the call `name`, and returns the error to inject into it, if any.
    pub fn begin_call(&mut self, name: &str) -> CallResult {
        let call_index = self.report.calls.len();
        self.report.calls.push(name.into());
        let Some(failure) = self.config.failure else { return Ok(()) };
        let is_device_lost = failure.is_lasting && call_index >= failure.call;
        if is_device_lost {
            self.queues.values_mut().for_each(WorkQueue::discard_pending);
        }
        if is_device_lost || call_index == failure.call { Err(failure.code) } else { Ok(()) }
    }

    /// Prints the faults that occurred during the current call, and fails if there are any.
    pub fn end_call(&mut self) -> CallResult {
        let new_faults = &self.device.faults[self.printed_fault_count..];
        self.printed_fault_count = self.device.faults.len();
        new_faults.iter().for_each(|fault| eprintln!("gpu-sim: {fault}"));
        if new_faults.is_empty() { Ok(()) } else { Err(LAUNCH_FAILED) }
    }

    /// Records that the current call violates the API's contract, and returns the error code for that.
    pub fn record_misuse(&mut self, message: &str) -> CuResult {
        let call_name = self.report.calls.last().map_or("", String::as_str);
        self.device.record_fault(FaultKind::Misuse, call_name, 0, &|| message.into());
        INVALID_VALUE
    }

    /// Returns the thread's current context, which must be retained.
    pub fn check_current_context(&mut self) -> CallResult<u64> {
        let context = CURRENT_CONTEXT.get();
        if !self.retained_contexts.contains(&context) {
            return Err(self.record_misuse("no retained context is current on this thread"));
        }
        Ok(context)
    }

    pub fn allocate_handle(&mut self) -> u64 {
        let handle = FIRST_HANDLE + self.handle_count;
        self.handle_count += 1;
        handle
    }

    fn allocated_bytes(&self) -> u64 {
        self.resources.values().map(|owned| owned.resource.byte_count()).sum()
    }

    /// Checks that the current context can allocate `len` more bytes.
    pub fn check_free_memory(&mut self, len: usize) -> CallResult {
        self.check_current_context()?;
        if self.allocated_bytes().saturating_add(len as u64) > self.config.memory { Err(OUT_OF_MEMORY) } else { Ok(()) }
    }

    /// Adds `resource` to the current context, under `handle`.
    pub fn add_resource(&mut self, handle: u64, resource: Resource) -> CallResult {
        let context = self.check_current_context()?;
        self.resources.insert(handle, OwnedResource { context, resource });
        self.report.peak_bytes = self.report.peak_bytes.max(self.allocated_bytes());
        Ok(())
    }

    /// Adds a resource that has no address to the current context, and returns its new handle.
    pub fn add_object(&mut self, resource: Resource) -> CallResult<u64> {
        let handle = self.allocate_handle();
        self.add_resource(handle, resource)?;
        Ok(handle)
    }

    /// Returns the resource with `handle`, which must belong to the current context.
    pub fn find_resource(&mut self, handle: u64) -> CallResult<&mut Resource> {
        let context = self.check_current_context()?;
        if self.resources.get(&handle).is_none_or(|owned| owned.context != context) {
            return Err(self.record_misuse(&format!("handle {handle:#x} is not live in the current context")));
        }
        Ok(&mut self.resources.get_mut(&handle).expect("the handle was found above").resource)
    }

    pub fn release_resource(&mut self, handle: u64) -> CallResult {
        match self.find_resource(handle)? {
            Resource::DeviceMemory { .. } => self.device.free(handle),
            Resource::Stream => {
                // The real driver lets the pending work of a destroyed stream complete.
                self.synchronise_stream(handle)?;
                self.queues.remove(&handle);
            }
            _ => {}
        }
        self.resources.remove(&handle);
        Ok(())
    }

    /// Returns the context that owns the device allocation that contains `address`.
    pub fn find_device_memory_context(&self, address: u64) -> Option<u64> {
        let (start, owned) = self.resources.range(..=address).next_back()?;
        matches!(owned.resource, Resource::DeviceMemory { len } if address - start < len as u64)
            .then_some(owned.context)
    }

    /// Returns the address range of the last resource that starts at or before `address`, if that is pinned memory.
    pub fn find_pinned_allocation(&self, address: u64) -> Option<Range<u64>> {
        let (&start, owned) = self.resources.range(..=address).next_back()?;
        matches!(owned.resource, Resource::PinnedMemory(_)).then(|| start..start + owned.resource.byte_count())
    }

    pub fn is_pinned(&self, address: u64, len: usize) -> bool {
        self.find_pinned_allocation(address).is_some_and(|range| address + len as u64 <= range.end)
    }

    /// Returns `len` bytes of pinned memory at `address`, for a queued copy that is now executing.
    fn access_pinned(&mut self, address: u64, len: usize) -> CallResult<&mut [u8]> {
        if !self.is_pinned(address, len) {
            return Err(self.record_misuse("an asynchronous copy uses pinned memory that has been freed"));
        }
        match self.resources.range_mut(..=address).next_back() {
            Some((start, OwnedResource { resource: Resource::PinnedMemory(bytes), .. })) => {
                Ok(&mut bytes[(address - start) as usize..][..len])
            }
            _ => unreachable!("`is_pinned` found the allocation"),
        }
    }

    /// Returns the kernel of the function with `handle`, whose module must be loaded in the current context.
    pub fn find_kernel(&mut self, handle: u64) -> CallResult<Arc<Kernel>> {
        let context = self.check_current_context()?;
        let kernel = self.resources.values_mut().find_map(|owned| match &mut owned.resource {
            Resource::Module { module, functions } if owned.context == context => {
                Some(functions.get_mut(&handle)?.get_or_decode(module))
            }
            _ => None,
        });
        let kernel = kernel.unwrap_or_else(|| Err("the function's module is not loaded in the current context".into()));
        kernel.map_err(|message| self.record_misuse(&message))
    }

    pub fn build_report(&self) -> DriverReport {
        let resources = self.resources.values().map(|owned| owned.resource.describe());
        let contexts = self.retained_contexts.iter().map(|_| "a context".into());
        DriverReport {
            faults: self.device.faults.clone(),
            counts: self.device.counts.clone(),
            pending: self.list_pending_work(),
            live: resources.chain(contexts).collect(),
            ..self.report.clone()
        }
    }
}
