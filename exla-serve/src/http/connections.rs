//! Accepts connections and serves them. `axum::serve` would let a silent client keep one for good.

use std::io::ErrorKind;
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::access::FromNetwork;
use super::socket::Socket;

/// Also the most that a request's head may have.
const BUFFER_BYTES: usize = 128 << 10;
/// How long the rest of a refused request is thrown away.
const LINGER: Duration = Duration::from_secs(5);
/// At the end, how long a connection that waits for no answer gets to close by itself.
const LAST_WORD: Duration = Duration::from_millis(250);
const ACCEPT_PAUSE: Duration = Duration::from_millis(20);

/// Serves until `drained` completes, and then until the clients have their answers.
pub(super) async fn serve(
    listener: TcpListener,
    router: Router,
    patience: Duration,
    drained: impl Future<Output = ()>,
) {
    let connections = TaskTracker::new();
    let closing = CancellationToken::new();
    // If this future is dropped, no connection outlives it for long.
    let close = closing.clone().drop_guard();
    let mut drained = pin!(drained);
    loop {
        let stream = tokio::select! {
            () = &mut drained => break,
            stream = accept(&listener) => stream,
        };
        connections.spawn(serve_one(stream, router.clone(), patience, closing.clone()));
    }
    drop((listener, close));
    connections.close();
    connections.wait().await;
}

/// Out of descriptors, it waits for a connection to end.
async fn accept(listener: &TcpListener) -> TcpStream {
    let mut has_warned = false;
    loop {
        let error = match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => continue,
            Err(error) => error,
        };
        if !has_warned {
            tracing::warn!("cannot accept a connection, and will keep trying: {error}");
            has_warned = true;
        }
        sleep(ACCEPT_PAUSE).await;
    }
}

async fn serve_one(
    stream: TcpStream,
    router: Router,
    patience: Duration,
    closing: CancellationToken,
) {
    // It fails only if the client is gone, which the first read finds out too.
    drop(stream.set_nodelay(true));
    let is_from_network = stream.local_addr().is_ok_and(|it| !it.ip().to_canonical().is_loopback());
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<_>| {
        if is_from_network {
            request.extensions_mut().insert(FromNetwork);
        }
        router.call(request)
    });
    let socket = Socket::new(stream, patience);
    let is_behind = socket.is_behind.clone();
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(patience)
        .max_buf_size(BUFFER_BYTES)
        .serve_connection(TokioIo::new(socket), service);

    match closing.run_until_cancelled(&mut connection).await {
        Some(Err(error)) if !error.is_parse() => {}
        Some(_) => {
            let stream = connection.into_parts().io.into_inner().stream;
            closing.run_until_cancelled(timeout(LINGER, discard_the_rest(stream))).await;
        }
        None => {
            Pin::new(&mut connection).graceful_shutdown();
            while timeout(LAST_WORD, &mut connection).await.is_err() && is_behind.load(Relaxed) {}
        }
    }
}

/// Closing a socket that has unread bytes resets it. A client that is still sending a refused body
/// would then never see why.
async fn discard_the_rest(mut stream: TcpStream) {
    drop(stream.shutdown().await);
    drop(tokio::io::copy(&mut stream, &mut tokio::io::sink()).await);
}
