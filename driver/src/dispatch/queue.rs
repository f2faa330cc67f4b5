//! The typed side of the queue: it owns the caller's frames, and passes them to the scheduler as trait objects, so that
//! the scheduler is compiled once for each direction.

use super::QueueState;
use crate::backend::{Direction, WorkSize};
use crate::{Error, Route};
use std::collections::VecDeque;

/// An image or a block list, which owns or borrows its input and its output.
pub(crate) trait Frame<D: Direction> {
    /// Returns the frame's input and output, or the error of a frame that failed when it was created. The result is
    /// `Ok` either always or never.
    fn as_io(&mut self) -> Result<D::FrameIo<'_>, Error>;
}

impl<D: Direction> Frame<D> for &mut dyn Frame<D> {
    fn as_io(&mut self) -> Result<D::FrameIo<'_>, Error> {
        (**self).as_io()
    }
}

/// The frames of a queue, as the scheduler sees them.
pub(crate) trait FrameStore<D: Direction> {
    /// Appends the next frame of the input, and returns its size or its error. Returns `None` at the end of the input.
    fn take_frame(&mut self, parameters: &D::Parameters) -> Option<Result<WorkSize, Error>>;

    /// Returns a lower bound on the number of frames that have not been taken.
    fn min_remaining_count(&self) -> usize;

    /// Returns the frames that have been taken and not yet returned to the caller, oldest first.
    fn frames(&mut self) -> Box<dyn Iterator<Item = &mut dyn Frame<D>> + '_>;
}

/// A stream of frames that are coded ahead in groups, and returned in order.
pub(crate) struct FrameQueue<D: Direction, Items: Iterator, F> {
    store: TypedFrames<D, Items, F>,
    state: QueueState,
}

struct TypedFrames<D: Direction, Items: Iterator, F> {
    items: Items,
    create_frame: fn(&D::Parameters, Items::Item) -> F,
    frames: VecDeque<F>,
}

impl<D: Direction, Items: Iterator, F: Frame<D>> FrameStore<D> for TypedFrames<D, Items, F> {
    fn take_frame(&mut self, parameters: &D::Parameters) -> Option<Result<WorkSize, Error>> {
        let mut frame = (self.create_frame)(parameters, self.items.next()?);
        // Measuring runs the caller's code. If that panics, the frame must not be stored without a state.
        let size = frame.as_io().map(|io| D::measure_frame(&io));
        self.frames.push_back(frame);
        Some(size)
    }

    fn min_remaining_count(&self) -> usize {
        self.items.size_hint().0
    }

    fn frames(&mut self) -> Box<dyn Iterator<Item = &mut dyn Frame<D>> + '_> {
        Box::new(self.frames.iter_mut().map(|frame| frame as &mut dyn Frame<D>))
    }
}

impl<D: Direction, Items: Iterator, F: Frame<D>> FrameQueue<D, Items, F> {
    /// Returns a queue that calls `create_frame` for each of `items` when it needs another frame.
    pub fn new(items: Items, create_frame: fn(&D::Parameters, Items::Item) -> F) -> Self {
        Self { store: TypedFrames { items, create_frame, frames: VecDeque::new() }, state: QueueState::default() }
    }

    /// Returns the next frame and its route, or its error. `run_frame` must call
    /// [`Dispatcher::run_queued_frame`](super::Dispatcher::run_queued_frame), always on the same dispatcher.
    pub fn next(
        &mut self,
        run_frame: impl FnOnce(&mut QueueState, &mut dyn FrameStore<D>) -> Option<Result<Route, Error>>,
    ) -> Option<Result<(F, Route), Error>> {
        let outcome = run_frame(&mut self.state, &mut self.store)?;
        let frame = self.store.frames.pop_front().expect("each state has a frame");
        Some(outcome.map(|route| (frame, route)))
    }

    /// Returns the bounds on the number of remaining results.
    pub fn size_hint(&self) -> (usize, Option<usize>) {
        let (min_count, max_count) = self.store.items.size_hint();
        let taken_count = self.store.frames.len();
        (min_count.saturating_add(taken_count), max_count.and_then(|count| count.checked_add(taken_count)))
    }
}
