//! Holds wake-ups back until the task that caused them has done all that it can.
//!
//! A task that works through a batch appends to other connections' outboxes. If their writers woke
//! at once, another thread would send the batch a few messages at a time.

use std::{cell::RefCell, future::poll_fn, pin::pin, task::Waker};

thread_local! {
    /// `Some` while a corked future is being polled.
    static HELD: RefCell<Option<Vec<Waker>>> = const { RefCell::new(None) };
}

/// Runs `future`, and wakes the writers of the outboxes that it fills only when it pauses or ends.
pub async fn corked<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    poll_fn(|context| {
        let _cork = Cork { outer: HELD.replace(Some(Vec::new())) };
        future.as_mut().poll(context)
    })
    .await
}

pub(super) fn wake(waker: Waker) {
    let now = HELD.with_borrow_mut(|held| match held {
        Some(held) => {
            held.push(waker);
            None
        }
        None => Some(waker),
    });
    now.into_iter().for_each(Waker::wake);
}

/// A guard, so that a panic leaves no thread corked.
struct Cork {
    outer: Option<Vec<Waker>>,
}

impl Drop for Cork {
    fn drop(&mut self) {
        HELD.replace(self.outer.take()).into_iter().flatten().for_each(Waker::wake);
    }
}
