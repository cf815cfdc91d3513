//! One thread decides, and the main thread has the connections. Each passage between the two wakes one of them.

use std::convert::Infallible;

use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use podpath_daemon::pace;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

/// Decisions have a thread of their own, so that the Lease and the admin port never wait behind one. It ends when this
/// is dropped.
pub(crate) async fn on_own_thread(decide: impl AsyncFnOnce() -> Infallible + Send + 'static) -> Infallible {
    let (_running, stopped) = oneshot::channel::<Infallible>();
    let runtime = Handle::current();
    let deciding = tokio::task::spawn_blocking(move || {
        runtime.block_on(async {
            tokio::select! {
                biased;
                _ = stopped => {}
                never = decide() => match never {},
            }
        })
    });
    match deciding.await {
        Err(error) => std::panic::resume_unwind(error.into_panic()),
        Ok(()) => std::future::pending().await,
    }
}

/// Runs `work` beside the connections, so that only its result passes over. It ends when this is dropped.
pub(crate) async fn on_main_thread<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    let task = AbortOnDropHandle::new(tokio::spawn(work));
    pace::hurry();
    match task.await.map_err(|error| error.try_into_panic()) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is ending.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// As [`on_main_thread`], for each of the `items`.
pub(crate) fn from_main_thread<T: Send + 'static>(mut items: BoxStream<'static, T>) -> BoxStream<'static, T> {
    let (sender, mut receiver) = mpsc::channel(1);
    let forward = on_main_thread(async move {
        while let Ok(room) = sender.reserve().await
            && let Some(item) = items.next().await
        {
            room.send(item);
        }
    });
    stream::poll_fn(move |task| receiver.poll_recv(task)).take_until(forward.boxed()).boxed()
}
