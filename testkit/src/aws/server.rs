//! Plain HTTP on loopback, with whole bodies.

use std::io;
use std::sync::{Arc, LazyLock, mpsc};

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::task::{JoinHandle, JoinSet};

pub type Request = http::Request<Vec<u8>>;
pub type Response = http::Response<Vec<u8>>;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("a runtime"));

/// It stops when dropped.
pub struct Server {
    url: String,
    accepting: JoinHandle<()>,
}

impl Server {
    /// An error from `answer` closes the connection with no response.
    pub fn start<F>(answer: impl Fn(Request) -> F + Send + Sync + 'static) -> Server
    where
        F: Future<Output = io::Result<Response>> + Send + 'static,
    {
        let listener = wait_for(TcpListener::bind("127.0.0.1:0")).expect("a free port");
        let url = format!("http://{}", listener.local_addr().expect("a bound socket"));
        let answer = Arc::new(answer);
        let service = service_fn(move |request: http::Request<Incoming>| {
            let answer = Arc::clone(&answer);
            async move {
                let (head, body) = request.into_parts();
                let response = answer(Request::from_parts(head, whole(body).await?)).await?;
                io::Result::Ok(response.map(Full::<Bytes>::from))
            }
        });
        let accepting = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()));
            }
        });
        Server { url, accepting }
    }

    pub fn url(&self) -> &str {
        &self.url
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}

pub fn respond(status: u16, body: impl Into<Vec<u8>>) -> Response {
    http::Response::builder().status(status).body(body.into()).expect("a valid status")
}

/// Sends one request over plain HTTP, and follows no redirect.
pub fn fetch(request: Request) -> Response {
    wait_for(send(request)).expect("an answer")
}

pub(super) async fn send(request: Request) -> io::Result<Response> {
    let client = Client::builder(TokioExecutor::new()).build_http();
    let response = client.request(request.map(Full::<Bytes>::from)).await.map_err(io::Error::other)?;
    let (head, body) = response.into_parts();
    Ok(Response::from_parts(head, whole(body).await?))
}

/// Unlike `block_on`, this may be called from within another runtime.
pub(super) fn wait_for<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    let (sender, receiver) = mpsc::channel();
    RUNTIME.spawn(async move { sender.send(work.await).is_ok() });
    receiver.recv().expect("the work not to panic")
}

async fn whole(body: Incoming) -> io::Result<Vec<u8>> {
    Ok(body.collect().await.map_err(io::Error::other)?.to_bytes().into())
}
