//! What batches of both directions share: a result for each item, the check for overlap, and the division into groups.

use crate::caller_image::CallerImage;
use crate::footprint::{Access, find_overlaps};
use crate::jphast_status::{self, *};
use crate::last_error::CallError;
use crate::pointers::{PointerError, to_raw_slice};
use core::ffi::c_char;
use std::ffi::CString;

/// The items of one group have at most this many bytes of internal buffers, unless a single item has more.
const MAX_GROUP_STAGING_LEN: usize = 128 << 20;

/// The result of one item.
#[repr(C)]
pub struct jphast_result {
    pub status: jphast_status,
    /// The one-line error message, or "". The encoder or the decoder owns it, and it is valid until that one's next use.
    pub message: *const c_char,
    /// `JPHAST_BACKEND_CPU` or `JPHAST_BACKEND_CUDA`, or 0 after an error.
    pub backend: u8,
}

/// Returns the `count` items at `items`, which may be null if `count` is 0.
pub fn to_raw_items<Item>(items: *mut Item, count: usize) -> Result<*mut [Item], PointerError> {
    to_raw_slice(items.cast(), count.saturating_mul(size_of::<Item>()), "items")
}

/// An item whose arguments are valid.
pub struct Job<Options> {
    pub item_index: usize,
    pub image: CallerImage,
    pub options: Options,
}

/// For each item, the constant of the backend that has coded it, or its error.
pub struct Outcomes(Vec<Result<u8, CallError>>);

impl Outcomes {
    /// Until an item is coded or rejected, it has an internal error. The message is empty, to avoid an allocation.
    pub fn new(item_count: usize) -> Self {
        Self((0..item_count).map(|_| Err(CallError::new(JPHAST_ERROR_INTERNAL, String::new()))).collect())
    }

    pub fn set(&mut self, item_index: usize, outcome: Result<u8, CallError>) {
        self.0[item_index] = outcome;
    }

    /// Returns the value of `result`, or records its error.
    pub fn check<T>(&mut self, item_index: usize, result: Result<T, CallError>) -> Option<T> {
        result.map_err(|error| self.set(item_index, Err(error))).ok()
    }

    /// Removes each job that writes memory which overlaps another of `accesses`, and records its error.
    pub fn reject_overlaps<Options>(&mut self, jobs: &mut Vec<Job<Options>>, accesses: Vec<Access>) {
        let is_rejected =
            |outcome: &Result<_, CallError>| matches!(outcome, Err(error) if error.status == JPHAST_ERROR_ARGUMENT);
        find_overlaps(accesses, |write, other| {
            if !is_rejected(&self.0[write.item_index]) {
                let mut message = format!("`{}` overlaps `{}`", write.field, other.field);
                if other.item_index != write.item_index {
                    message += &format!(" of item {}", other.item_index);
                }
                self.set(write.item_index, Err(CallError::new(JPHAST_ERROR_ARGUMENT, message)));
            }
        });
        jobs.retain(|job| !is_rejected(&self.0[job.item_index]));
    }

    /// Calls `set_result` for each item, with its message stored in `messages`. Returns the first error.
    pub fn report(
        self,
        messages: &mut Vec<CString>,
        mut set_result: impl FnMut(usize, jphast_result),
    ) -> Result<(), CallError> {
        messages.clear();
        for (item_index, outcome) in self.0.iter().enumerate() {
            let result = match outcome {
                Ok(backend) => jphast_result { status: JPHAST_OK, message: c"".as_ptr(), backend: *backend },
                Err(error) => {
                    messages.push(CString::new(error.message.as_str()).unwrap_or_default());
                    jphast_result { status: error.status, message: messages[messages.len() - 1].as_ptr(), backend: 0 }
                }
            };
            set_result(item_index, result);
        }
        let item_count = self.0.len();
        match self.0.into_iter().enumerate().find_map(|(item_index, outcome)| Some((item_index, outcome.err()?))) {
            None => Ok(()),
            Some((_, error)) if item_count == 1 => Err(error),
            Some((index, error)) => Err(CallError::new(error.status, format!("item {index}: {}", error.message))),
        }
    }
}

/// Divides `jobs` into the runs that the library codes as one batch. `is_compatible` compares a job's options to those
/// of the first in its group.
pub fn group_jobs<Options>(
    jobs: Vec<Job<Options>>,
    is_compatible: fn(&Options, &Options) -> bool,
) -> Vec<Vec<Job<Options>>> {
    let mut groups: Vec<Vec<Job<Options>>> = Vec::new();
    let mut staging_len = 0usize;
    for job in jobs {
        staging_len = staging_len.saturating_add(job.image.staging_len());
        match groups.last_mut() {
            Some(group) if staging_len <= MAX_GROUP_STAGING_LEN && is_compatible(&group[0].options, &job.options) => {
                group.push(job);
            }
            _ => {
                staging_len = job.image.staging_len();
                groups.push(vec![job]);
            }
        }
    }
    groups
}

/// Grows `staging` to the length that binding all `jobs` needs. If that fails, binding reports the lack of memory.
pub fn reserve_staging<Options>(staging: &mut Vec<u32>, jobs: &[Job<Options>]) {
    let word_count = jobs.iter().map(|job| job.image.count_staging_words()).fold(0, usize::saturating_add);
    if word_count > staging.len() && staging.try_reserve_exact(word_count - staging.len()).is_ok() {
        staging.resize(word_count, 0);
    }
}
