//! TCP between two parties, as fast as it goes.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use crate::network_lab::Party;

const CHUNK_BYTES: usize = 128 << 10;
const GIB: usize = 1;
const CONNECTIONS: u32 = 5_000;
pub(super) const PORT: u16 = 8080;

fn listen(server: &Party) -> Result<(TcpListener, SocketAddr)> {
    let address = SocketAddr::new(server.addresses[0], PORT);
    Ok((server.within(|| TcpListener::bind(address))?, address))
}

/// Milliseconds for one GiB, over one connection.
pub(super) fn stream(client: &Party, server: &Party) -> Result<f64> {
    let (listener, address) = listen(server)?;
    let mut sending = client.within(|| TcpStream::connect(address))?;
    let (mut receiving, _) = listener.accept()?;
    let chunks = (GIB << 30) / CHUNK_BYTES;
    let began = Instant::now();
    let sender = std::thread::spawn(move || {
        let chunk = vec![0; CHUNK_BYTES];
        (0..chunks).try_for_each(|_| sending.write_all(&chunk))
    });
    let mut chunk = vec![0; CHUNK_BYTES];
    (0..chunks).try_for_each(|_| receiving.read_exact(&mut chunk))?;
    sender.join().map_err(|_| anyhow!("the sender panicked"))??;
    Ok(began.elapsed().as_secs_f64() * 1e3 / GIB as f64)
}

/// Microseconds to open a connection, ask, be answered and close. One thread plays both ends, so none waits to be woken.
pub(super) fn connections(client: &Party, server: &Party) -> Result<f64> {
    let (listener, address) = listen(server)?;
    client.within(|| {
        let began = Instant::now();
        for _ in 0..CONNECTIONS {
            let mut asking = TcpStream::connect(address)?;
            let (mut answering, _) = listener.accept()?;
            asking.write_all(b"?")?;
            answering.read_exact(&mut [0])?;
            answering.write_all(b"!")?;
            asking.read_exact(&mut [0])?;
            // A reset leaves no port waiting, which would slow later runs.
            socket2::SockRef::from(&asking).set_linger(Some(Duration::ZERO))?;
            drop(asking);
        }
        Ok(began.elapsed().as_secs_f64() * 1e6 / f64::from(CONNECTIONS))
    })
}
