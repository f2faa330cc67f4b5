//! The worker threads that all codecs of a process share.
//!
//! A *job* is a parallel loop. The thread that owns it publishes it, and claims indexes from it like any helper. A job
//! and the jobs that its tasks start form a *team*, which has a limit on its threads. Workers prefer the oldest job, so
//! the frames of a batch start first, and only the last ones are shared. No job depends on a worker, so a codec makes
//! progress while all workers are busy, and if none can be started.

use crate::memory::{lock_ignoring_poison, set_pool_shard};
use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// A thread without work polls for this long before it sleeps. That bridges the serial steps between the jobs of an
/// image, each of which would otherwise be followed by waking all workers.
const POLLING_DURATION: Duration = Duration::from_micros(200);
/// A worker exits after sleeping for this long.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);

thread_local! {
    /// The job whose task this thread is running, or null.
    static CURRENT_JOB: Cell<*const Job<'static>> = const { Cell::new(ptr::null()) };
}

/// Calls `task` once with each index below `count`, starting them in ascending order. The calling thread first calls
/// `prologue`, if there is one, while other threads already run tasks.
///
/// At most `thread_count` threads take part. Within a task of another job, the limit of that job applies instead.
pub(super) fn run_job(
    thread_count: usize,
    count: usize,
    task: &(dyn Fn(usize) + Sync),
    prologue: Option<&mut dyn FnMut()>,
) {
    // SAFETY: `CURRENT_JOB` is only set during a call of `Job::run_guarded`, which encloses this call.
    let parent = unsafe { CURRENT_JOB.get().as_ref() };
    let new_team = Team { max_helper_count: thread_count.saturating_sub(1), helper_count: AtomicUsize::new(0) };
    let job = Job {
        task,
        count,
        next_index: AtomicUsize::new(0),
        team: parent.map_or(&new_team, |parent| parent.team),
        depth: parent.map_or(0, |parent| parent.depth + 1),
        helper_count: AtomicUsize::new(0),
        panic: Mutex::new(None),
    };
    let pool = ThreadPool::get();
    // Nothing from here to the end of `retire_job` unwinds, so `job` outlives its entry and its helpers.
    pool.publish_job(&job, prologue.is_none().into());
    if let Some(prologue) = prologue {
        job.run_guarded(prologue);
    }
    job.run_tasks();
    pool.retire_job(&job);
    if let Some(panic) = job.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
        resume_unwind(panic);
    }
}

/// Calls `callback`, which is the user's code, so that the jobs that it starts form their own teams. A codec that it
/// calls then keeps its own thread limit, and never runs the tasks of the calling codec.
pub(crate) fn run_outside_team(callback: &mut dyn FnMut()) {
    // After a panic, `Job::run_guarded` restores the value.
    let job = CURRENT_JOB.replace(ptr::null());
    callback();
    CURRENT_JOB.set(job);
}

/// The helper counts of teams and jobs change only under the pool's lock.
struct Team {
    max_helper_count: usize,
    helper_count: AtomicUsize,
}

impl Team {
    fn count_vacancies(&self) -> usize {
        self.max_helper_count - self.helper_count.load(Ordering::Relaxed)
    }
}

struct Job<'a> {
    task: &'a (dyn Fn(usize) + Sync),
    count: usize,
    next_index: AtomicUsize,
    team: &'a Team,
    /// The number of jobs that enclose this one.
    depth: usize,
    /// The threads other than the owner that are accessing the job.
    helper_count: AtomicUsize,
    /// A panic of a task, which the owner resumes.
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Job<'_> {
    fn count_unclaimed(&self) -> usize {
        self.count.saturating_sub(self.next_index.load(Ordering::Relaxed))
    }

    /// Runs tasks until all have been claimed.
    fn run_tasks(&self) {
        self.run_guarded(&mut || {
            while let index = self.next_index.fetch_add(1, Ordering::Relaxed)
                && index < self.count
            {
                (self.task)(index);
            }
        });
    }

    /// Calls `work` as a part of this job. A panic is recorded, and cancels the unclaimed tasks.
    fn run_guarded(&self, work: &mut dyn FnMut()) {
        let previous_job = CURRENT_JOB.replace(ptr::from_ref(self).cast());
        if let Err(panic) = catch_unwind(AssertUnwindSafe(work)) {
            self.next_index.fetch_max(self.count, Ordering::Relaxed);
            // Dropping an earlier payload could panic again.
            std::mem::forget(lock_ignoring_poison(&self.panic).replace(panic));
        }
        CURRENT_JOB.set(previous_job);
    }
}

/// A published job. It is valid while it is in [`PoolState::jobs`], and while a thread is counted as its helper.
#[derive(Clone, Copy)]
struct JobPointer(*const Job<'static>);

// SAFETY: `Job` is `Sync`.
unsafe impl Send for JobPointer {}

#[derive(Default)]
struct PoolState {
    /// From the oldest.
    jobs: Vec<JobPointer>,
    worker_count: usize,
    /// The workers without a job. Those that are not sleeping are about to look for one.
    idle_count: usize,
    sleeping_count: usize,
    /// The owners that sleep until the helpers of their jobs have finished.
    sleeping_owner_count: usize,
}

impl PoolState {
    fn iter_jobs(&self) -> impl Iterator<Item = &Job<'static>> {
        // SAFETY: an owner removes its job from `jobs` before dropping it, which the borrow of `self` prevents.
        self.jobs.iter().map(|job| unsafe { &*job.0 })
    }

    /// Returns the oldest job with unclaimed tasks for which `is_eligible` is true.
    fn find_job(&self, is_eligible: &dyn Fn(&Job) -> bool) -> Option<JobPointer> {
        self.iter_jobs().find(|job| job.count_unclaimed() > 0 && is_eligible(job)).map(|job| JobPointer(job))
    }
}

type StateGuard<'a> = MutexGuard<'a, PoolState>;

#[derive(Default)]
struct ThreadPool {
    process_id: u32,
    state: Mutex<PoolState>,
    /// Incremented under the lock when a job is published or loses its last helper. Polling threads read only this.
    event_count: AtomicUsize,
    worker_wakeup: Condvar,
    owner_wakeup: Condvar,
}

impl ThreadPool {
    /// Returns the pool of this process. The child of a `fork` has no workers and may have inherited a locked mutex, so
    /// it creates a new pool.
    fn get() -> &'static Self {
        static POOL: AtomicPtr<ThreadPool> = AtomicPtr::new(ptr::null_mut());
        let process_id = if cfg!(unix) { std::process::id() } else { 0 };
        loop {
            let current = POOL.load(Ordering::Acquire);
            // SAFETY: `POOL` is null or points to a leaked pool.
            if let Some(pool) = unsafe { current.as_ref() }.filter(|pool| pool.process_id == process_id) {
                return pool;
            }
            let created = Box::into_raw(Box::new(Self { process_id, ..Self::default() }));
            // If another thread is first, this unused pool is leaked.
            _ = POOL.compare_exchange(current, created, Ordering::Release, Ordering::Relaxed);
        }
    }

    fn lock_state(&self) -> StateGuard<'_> {
        lock_ignoring_poison(&self.state)
    }

    /// Makes `job` visible, and wakes or starts the workers that its team can use. Its owner is about to claim
    /// `owner_task_count` tasks.
    fn publish_job(&'static self, job: &Job, owner_task_count: usize) {
        let mut state = self.lock_state();
        state.jobs.push(JobPointer(ptr::from_ref(job).cast()));
        let team_jobs = state.iter_jobs().filter(|other| ptr::eq(other.team, job.team));
        let unclaimed_count: usize = team_jobs.map(Job::count_unclaimed).sum();
        let demand = unclaimed_count.saturating_sub(owner_task_count).min(job.team.count_vacancies());
        let sleeping_count = state.sleeping_count;
        let wake_count = demand.saturating_sub(state.idle_count - sleeping_count).min(sleeping_count);
        // The pool grows to the size of the largest team, and not to the sum of all teams.
        let max_start_count = job.team.max_helper_count.saturating_sub(state.worker_count);
        let start_count = demand.saturating_sub(state.idle_count).min(max_start_count);
        let new_workers = state.worker_count..state.worker_count + start_count;
        state.worker_count += start_count;
        state.idle_count += start_count;
        self.signal_event(&state);
        drop(state);
        if wake_count > 0 && wake_count == sleeping_count {
            self.worker_wakeup.notify_all();
        } else {
            (0..wake_count).for_each(|_| self.worker_wakeup.notify_one());
        }
        new_workers.for_each(|index| self.start_worker(index));
    }

    fn signal_event(&self, state: &PoolState) {
        self.event_count.fetch_add(1, Ordering::Relaxed);
        if state.sleeping_owner_count > 0 {
            self.owner_wakeup.notify_all();
        }
    }

    /// Removes `job`, whose tasks have all been claimed, and waits for its helpers. Meanwhile, this thread helps the
    /// team's other jobs. It skips the enclosing ones, whose tasks are long and would nest without bound.
    fn retire_job(&self, job: &Job) {
        let mut state = self.lock_state();
        state.jobs.retain(|other| !ptr::addr_eq(other.0, job));
        let mut polling_end = None;
        while job.helper_count.load(Ordering::Relaxed) > 0 {
            if let Some(other) = state.find_job(&|other| ptr::eq(other.team, job.team) && other.depth >= job.depth) {
                state = self.help_job(state, other, 0);
                polling_end = None;
            } else if let Some(end) = continue_polling(&mut polling_end) {
                state = self.poll_for_event(state, end);
            } else {
                state.sleeping_owner_count += 1;
                state = self.owner_wakeup.wait(state).unwrap_or_else(PoisonError::into_inner);
                state.sleeping_owner_count -= 1;
            }
        }
    }

    /// Runs tasks of `job`, which is in `state`. `new_member_count` is 1 if this thread is not in its team yet.
    fn help_job<'a>(&'a self, state: StateGuard<'a>, job: JobPointer, new_member_count: usize) -> StateGuard<'a> {
        // SAFETY: the job is published, and its owner then waits until it finds no helper under the lock. The last
        // access is under the lock. The team belongs to the job or to one that encloses it.
        let job = unsafe { &*job.0 };
        job.helper_count.fetch_add(1, Ordering::Relaxed);
        job.team.helper_count.fetch_add(new_member_count, Ordering::Relaxed);
        drop(state);
        job.run_tasks();
        let state = self.lock_state();
        job.team.helper_count.fetch_sub(new_member_count, Ordering::Relaxed);
        if job.helper_count.fetch_sub(1, Ordering::Relaxed) == 1 {
            self.signal_event(&state);
        }
        state
    }

    /// Releases the lock until there is an event or it is `end`.
    fn poll_for_event<'a>(&'a self, state: StateGuard<'a>, end: Instant) -> StateGuard<'a> {
        let event_count = self.event_count.load(Ordering::Relaxed);
        drop(state);
        while self.event_count.load(Ordering::Relaxed) == event_count && Instant::now() < end {
            std::thread::yield_now();
        }
        self.lock_state()
    }

    /// Starts a worker that has been counted as idle.
    fn start_worker(&'static self, index: usize) {
        if std::thread::Builder::new().name("jphast".into()).spawn(move || self.run_worker(index)).is_err() {
            let mut state = self.lock_state();
            state.worker_count -= 1;
            state.idle_count -= 1;
        }
    }

    fn run_worker(&self, index: usize) {
        set_pool_shard(index);
        let mut state = self.lock_state();
        let mut polling_end = None;
        let mut has_timed_out = false;
        loop {
            if let Some(job) = state.find_job(&|job| job.team.count_vacancies() > 0) {
                state.idle_count -= 1;
                state = self.help_job(state, job, 1);
                state.idle_count += 1;
                polling_end = None;
                has_timed_out = false;
            } else if has_timed_out {
                state.worker_count -= 1;
                state.idle_count -= 1;
                return;
            } else if let Some(end) = continue_polling(&mut polling_end) {
                state = self.poll_for_event(state, end);
            } else {
                state.sleeping_count += 1;
                let wakeup = self.worker_wakeup.wait_timeout(state, IDLE_TIMEOUT);
                let timeout;
                (state, timeout) = wakeup.unwrap_or_else(PoisonError::into_inner);
                state.sleeping_count -= 1;
                polling_end = None;
                has_timed_out = timeout.timed_out();
            }
        }
    }
}

/// Returns the end of the current period of polling, which starts now if `end` is `None`, unless that has passed.
fn continue_polling(end: &mut Option<Instant>) -> Option<Instant> {
    let now = Instant::now();
    Some(*end.get_or_insert(now + POLLING_DURATION)).filter(|&end| now < end)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::Barrier;
    use std::thread;

    #[test]
    fn runs_nested_jobs_within_thread_limit() {
        let running_count = AtomicUsize::new(0);
        let max_running_count = AtomicUsize::new(0);
        let finished_count = AtomicUsize::new(0);
        let task = |_| {
            max_running_count.fetch_max(running_count.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
            thread::sleep(Duration::from_micros(300));
            running_count.fetch_sub(1, Ordering::SeqCst);
            finished_count.fetch_add(1, Ordering::SeqCst);
        };
        // This leaves more workers than the next team may use.
        run_job(8, 8, &|_| {}, None);
        run_job(3, 5, &|_| run_job(8, 7, &task, None), None);
        assert_eq!(finished_count.into_inner(), 35);
        assert!(max_running_count.into_inner() <= 3);
    }

    #[test]
    fn runs_tasks_concurrently_with_prologue() {
        let barrier = Barrier::new(4);
        run_job(4, 3, &|_| _ = barrier.wait(), Some(&mut || _ = barrier.wait()));
    }

    #[test]
    fn callback_starts_separate_team() {
        // Within the team of one thread, the two tasks would never meet.
        let barrier = Barrier::new(2);
        let mut callback = || run_job(2, 2, &|_| _ = barrier.wait(), None);
        run_job(1, 0, &|_| {}, Some(&mut || run_outside_team(&mut callback)));
    }

    #[test]
    fn shares_workers_between_callers() {
        let thread_ids = Mutex::new(std::collections::HashSet::new());
        let task = |_| {
            thread_ids.lock().unwrap().insert(thread::current().id());
            thread::sleep(Duration::from_micros(300));
        };
        thread::scope(|scope| (0..16).for_each(|_| _ = scope.spawn(|| run_job(16, 64, &task, None))));
        // Other tests may have made the pool as large as the machine, or 64 threads.
        let max_worker_count = thread::available_parallelism().map_or(1, usize::from).max(64);
        assert!(thread_ids.into_inner().unwrap().len() <= 16 + max_worker_count);
    }

    #[test]
    fn resumes_panic_of_task_and_remains_usable() {
        let panic = catch_unwind(|| run_job(4, 100, &|index| assert!(index != 50, "task failed"), None)).unwrap_err();
        assert_eq!(panic.downcast_ref::<&str>(), Some(&"task failed"));
        let finished_count = AtomicUsize::new(0);
        run_job(4, 100, &|_| _ = finished_count.fetch_add(1, Ordering::Relaxed), None);
        assert_eq!(finished_count.into_inner(), 100);
    }
}
