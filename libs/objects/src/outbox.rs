//! Output that never makes its producer wait.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

enum Letter<T> {
    Item(T),
    /// Answered, by being dropped, once all before it is delivered.
    Flush(#[expect(dead_code)] SyncSender<()>),
}

/// A bounded queue with a thread that delivers from it.
pub struct Outbox<T>(SyncSender<Letter<T>>);

impl<T> Clone for Outbox<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Send + 'static> Outbox<T> {
    /// Starts the thread that calls `deliver`. At most `capacity` items wait for it.
    pub fn start(capacity: usize, mut deliver: impl FnMut(T) + Send + 'static) -> std::io::Result<Self> {
        let (sender, letters) = sync_channel(capacity);
        std::thread::Builder::new().spawn(move || {
            for letter in letters {
                if let Letter::Item(item) = letter {
                    deliver(item);
                }
            }
        })?;
        Ok(Self(sender))
    }

    /// Returns false, and drops `item`, if the queue is full.
    pub fn post(&self, item: T) -> bool {
        self.0.try_send(Letter::Item(item)).is_ok()
    }

    /// Gives what is queued up to a second to be delivered.
    pub fn flush(&self) {
        let (reached, waiting) = sync_channel(0);
        if self.0.try_send(Letter::Flush(reached)).is_ok() {
            let _ = waiting.recv_timeout(Duration::from_secs(1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stuck_reader_costs_items_and_no_waiting() {
        let (taken, reader) = sync_channel(0);
        let outbox = Outbox::start(2, move |item| _ = taken.send(item)).unwrap();
        let posted: Vec<_> = (0..10).filter(|item| outbox.post(*item)).collect();
        assert!((2..=3).contains(&posted.len()), "{posted:?}");
        drop(outbox);
        assert_eq!(reader.iter().collect::<Vec<_>>(), posted);
    }
}
