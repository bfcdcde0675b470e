//! Waits for a condition on shared state, with no polling and no lost wake-up.

use tokio::sync::{Notify, futures::Notified};

/// Whoever changes the state calls [`notify`](Self::notify) afterwards. A waiter begins to listen before it looks at
/// the state, so it either sees a change or is woken for it.
#[derive(Default)]
pub struct Signal(Notify);

impl Signal {
    pub fn notify(&self) {
        self.0.notify_waiters();
    }

    pub async fn until(&self, mut condition: impl FnMut() -> bool) {
        loop {
            let changed = self.listen();
            if condition() {
                return;
            }
            changed.await;
        }
    }

    /// Completes at the first notification after this call, even one that comes before it is awaited.
    pub(crate) fn listen(&self) -> Notified<'_> {
        self.0.notified()
    }
}
