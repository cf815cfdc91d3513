//! Proxies, from the kubeconfig and from the environment.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use base64::prelude::*;
use podpath_client::api::crypto_provider;
use podpath_e2e::cluster::{self, Cluster, Spec};
use podpath_e2e::sandbox::state::APISERVER_PORT;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufStream};
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use super::{Admin, Case, LOOPBACK, PROGRAMS, REMOTE};

const LOGIN: &str = "me:p@ss";
const LOGIN_IN_URL: &str = "me:p%40ss";
const TLS_HANDSHAKE: u8 = 22;
const SOCKS: u8 = 5;

/// Speaks HTTP, HTTPS and SOCKS5 on one port, wants [`LOGIN`], and leads to the apiserver whatever is asked for.
struct Tunnels {
    address: SocketAddr,
    opened: Arc<AtomicUsize>,
    _server: JoinSet<Result<()>>,
}

impl Tunnels {
    fn start(cluster: &Cluster) -> Result<Self> {
        let chain = vec![CertificateDer::from_pem_file(cluster.file("pki/apiserver.crt"))?];
        let key = PrivateKeyDer::from_pem_file(cluster.file("pki/apiserver.key"))?;
        let tls = rustls::ServerConfig::builder_with_provider(crypto_provider().into());
        let tls =
            tls.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(chain, key)?;
        let tls = TlsAcceptor::from(Arc::new(tls));
        let control = cluster.control().clone();
        let listener = control.in_network(|| Ok(std::net::TcpListener::bind("127.0.0.1:0")?))?;
        listener.set_nonblocking(true)?;
        let listener = TcpListener::from_std(listener)?;
        let address = listener.local_addr()?;
        let opened = Arc::new(AtomicUsize::new(0));
        let count = opened.clone();
        let mut server = JoinSet::new();
        server.spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let (client, _) = listener.accept().await?;
                count.fetch_add(1, Ordering::SeqCst);
                let onward = control.in_network(|| Ok(TcpSocket::new_v4()?))?;
                let tls = tls.clone();
                connections.spawn(async move {
                    let mut first = [0];
                    client.peek(&mut first).await?;
                    if first == [TLS_HANDSHAKE] {
                        tunnel(tls.accept(client).await?, onward).await
                    } else {
                        tunnel(client, onward).await
                    }
                });
            }
        });
        Ok(Self { address, opened, _server: server })
    }

    fn url(&self, scheme: &str) -> String {
        format!("{scheme}{LOGIN_IN_URL}@{}", self.address)
    }
}

async fn tunnel(client: impl AsyncRead + AsyncWrite + Unpin, onward: TcpSocket) -> Result<()> {
    let mut client = BufStream::new(client);
    if client.fill_buf().await?.first() == Some(&SOCKS) {
        socks_handshake(&mut client).await?;
    } else {
        let mut head = String::new();
        while client.read_line(&mut head).await? > 2 {}
        ensure!(head.starts_with("CONNECT ") && head.contains(&BASE64_STANDARD.encode(LOGIN)));
        answer(&mut client, b"HTTP/1.1 200 OK\r\n\r\n").await?;
    }
    let mut apiserver = onward.connect(([127, 0, 0, 1], APISERVER_PORT).into()).await?;
    tokio::io::copy_bidirectional(&mut client, &mut apiserver).await?;
    Ok(())
}

async fn socks_handshake(client: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> Result<()> {
    const WITH_LOGIN: u8 = 2;
    client.read_u8().await?;
    ensure!(counted(client).await?.contains(&WITH_LOGIN));
    answer(client, &[SOCKS, WITH_LOGIN]).await?;
    client.read_u8().await?;
    let login = [counted(client).await?, counted(client).await?].join(&b':');
    ensure!(login == LOGIN.as_bytes());
    answer(client, &[1, 0]).await?;
    // A request for an IPv4 address.
    client.read_exact(&mut [0; 10]).await?;
    answer(client, &[SOCKS, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await
}

/// Bytes that follow their count.
async fn counted(client: &mut (impl AsyncRead + Unpin)) -> Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}

async fn answer(client: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> Result<()> {
    client.write_all(bytes).await?;
    Ok(client.flush().await?)
}

#[test]
fn a_proxy_is_used_just_when_kubectl_uses_it() {
    cluster::test(Spec::default(), async |cluster| {
        let admin = Admin::of(cluster)?;
        let tunnels = Tunnels::start(cluster)?;
        let url = tunnels.url("http://");
        let at = |name, server| Case::new(name, admin.with_cluster(json!({"server": server})));
        let exempting =
            |name, list| at(name, REMOTE).variable("HTTPS_PROXY", &url).variable("NO_PROXY", list);
        let named =
            |name, scheme| Case::new(name, admin.with_cluster(json!({"proxy-url": tunnels.url(scheme)})));
        let cases = [
            (at("from the environment", REMOTE).variable("HTTPS_PROXY", &url), true),
            (at("lower case and no scheme", REMOTE).variable("https_proxy", &tunnels.url("")), true),
            (at("for other schemes", REMOTE).variable("HTTP_PROXY", &url).variable("ALL_PROXY", &url), false),
            (at("loopback", LOOPBACK).variable("HTTPS_PROXY", &url), false),
            (exempting("a last comma", "example.com,"), true),
            (exempting("the address", "a, 172.30.0.1,"), false),
            (exempting("a range", "172.16.0.0/12"), false),
            (exempting("the port", "172.30.0.1:6443"), false),
            (exempting("another port", "172.30.0.1:443"), true),
            (exempting("everything", "*"), false),
            (exempting("nonsense", "<local>;172.30.*,/"), true),
            (named("proxy-url over NO_PROXY", "http://").variable("NO_PROXY", "127.0.0.1"), true),
            (named("https", "https://"), true),
            (named("socks", "socks5://"), true),
        ];
        let mut failures = Vec::new();
        for (case, is_proxied) in cases {
            for program in PROGRAMS {
                tunnels.opened.store(0, Ordering::SeqCst);
                let (has_connected, log) = case.run(cluster, program).await?;
                let opened = tunnels.opened.load(Ordering::SeqCst);
                if !has_connected || (opened > 0) != is_proxied {
                    failures.push(format!(
                        "{}: {program:?} opened {opened} tunnels: {}",
                        case.name,
                        log.trim()
                    ));
                }
            }
        }
        ensure!(failures.is_empty(), "{}", failures.join("\n"));
        Ok(())
    });
}
