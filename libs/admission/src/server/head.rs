//! A deadline for a request's headers, from their first byte. hyper's own includes the idle time before it.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Sleep, sleep};

use super::PATIENCE;

/// Tells a [`Timed`] stream when headers are awaited.
#[derive(Clone, Default)]
pub(super) struct Clock(Arc<AtomicBool>);

impl Clock {
    pub(super) fn stop(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub(super) fn expect_next(&self) {
        self.0.store(false, Ordering::Relaxed);
    }

    fn is_stopped(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

pub(super) struct Timed<Stream> {
    stream: Stream,
    clock: Clock,
    deadline: Option<Pin<Box<Sleep>>>,
}

impl<Stream> Timed<Stream> {
    pub(super) fn new(stream: Stream) -> Self {
        Self { stream, clock: Clock::default(), deadline: None }
    }

    pub(super) fn clock(&self) -> Clock {
        self.clock.clone()
    }
}

impl<Stream: AsyncRead + Unpin> AsyncRead for Timed<Stream> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        if self.clock.is_stopped() {
            self.deadline = None;
        } else if read.is_ready() {
            self.deadline.get_or_insert_with(|| Box::pin(sleep(PATIENCE)));
        } else if self.deadline.as_mut().is_some_and(|deadline| deadline.as_mut().poll(context).is_ready()) {
            return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
        }
        read
    }
}

impl<Stream: AsyncWrite + Unpin> AsyncWrite for Timed<Stream> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        // A reply: the request that the deadline was for has arrived.
        self.deadline = None;
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
