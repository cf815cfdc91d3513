//! A proxy in front of the real apiserver that injects faults.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use http::request::Parts;
use http::{Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use kube::client::Body;
use podpath_client::api::{Client, Limits, kube_client};
use podpath_daemon::Metrics;
use tokio::task::JoinSet;

use crate::sandbox::Machine;

/// What happens to one request.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    None,
    /// Answered with this status and `Retry-After: 1`, and never passed on.
    Reject(StatusCode),
    /// Passed on after this long.
    Delay(Duration),
    /// Passed on at once, and answered after this long.
    DelayReply(Duration),
    /// Passed on; then the connection is closed in place of the reply.
    DropReply,
    /// Neither passed on nor answered.
    Hang,
}

type Rule = Arc<dyn Fn(&Parts) -> Fault + Send + Sync>;

/// Listens, in plain HTTP, on the loopback of both the host and the control plane, until it is dropped.
pub struct Proxy {
    outside: SocketAddr,
    inside: SocketAddr,
    _servers: JoinSet<Result<()>>,
}

impl Proxy {
    pub(crate) fn start(
        upstream: kube::Client,
        control: &Machine,
        rule: impl Fn(&Parts) -> Fault + Send + Sync + 'static,
    ) -> Result<Self> {
        let bind = || Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?);
        let listeners = [bind()?, control.in_network(bind)?];
        let outside = listeners[0].local_addr()?;
        let inside = listeners[1].local_addr()?;
        let rule: Rule = Arc::new(rule);
        let mut servers = JoinSet::new();
        for listener in listeners {
            servers.spawn(serve(listener, upstream.clone(), rule.clone()));
        }
        Ok(Self { outside, inside, _servers: servers })
    }

    pub fn inside(&self) -> SocketAddr {
        self.inside
    }

    /// A client, for this process, whose requests go through the proxy.
    pub fn client(&self, limits: Limits) -> Result<Client> {
        let config = kube::Config::new(format!("http://{}", self.outside).parse()?);
        Ok(Client::new(kube_client(config, "podpath-e2e")?, limits, &Metrics::default()))
    }
}

async fn serve(listener: TcpListener, upstream: kube::Client, rule: Rule) -> Result<()> {
    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let mut connections = JoinSet::new();
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let upstream = upstream.clone();
        let rule = rule.clone();
        let service = service_fn(move |request| forward(request, upstream.clone(), rule.clone()));
        connections.spawn(
            hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service),
        );
        while connections.try_join_next().is_some() {}
    }
}

async fn forward(request: Request<Incoming>, upstream: kube::Client, rule: Rule) -> Result<Response<Body>> {
    let (mut head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let fault = rule(&head);
    head.headers.remove(header::HOST);
    let request = Request::from_parts(head, Body::from(body));
    match fault {
        Fault::None => Ok(upstream.send(request).await?),
        Fault::Reject(status) => {
            Ok(Response::builder().status(status).header(header::RETRY_AFTER, "1").body(Body::empty())?)
        }
        Fault::Delay(delay) => {
            // On a task of its own, so that it arrives even if the sender has given up.
            let late = tokio::spawn(async move {
                tokio::time::sleep(delay).await;
                upstream.send(request).await
            });
            Ok(late.await??)
        }
        Fault::DelayReply(delay) => {
            let reply = upstream.send(request).await?;
            tokio::time::sleep(delay).await;
            Ok(reply)
        }
        Fault::DropReply => {
            upstream.send(request).await?;
            bail!("the reply was dropped")
        }
        Fault::Hang => std::future::pending().await,
    }
}
