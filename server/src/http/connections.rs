//! Limits what a connection can hold until it has shown the token.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use axum::extract::connect_info::Connected;
use axum::serve::{IncomingStream, Listener};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf, Take};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::time::{Instant, Sleep, sleep};

/// How much may be sent for each answer. It leaves room for the cookies of other local servers.
const REQUEST_BYTES: u64 = 16 << 10;
/// While there are only this few such connections, a request may be longer: a long URL comes
/// before the header with the token.
const FEW_CONNECTIONS: usize = 8;
const LONG_REQUEST_BYTES: u64 = 64 << 10;
/// How long a request may take to arrive, and an answer may go unread.
const TIME_LIMIT: Duration = Duration::from_secs(5);
/// Past this many the oldest is closed, so that they cannot use up the recorder's file descriptors.
const MOST_CONNECTIONS: usize = 128;

pub struct GuardedListener {
    listener: TcpListener,
    /// The connections without a token, oldest first. Dropping a sender closes its connection.
    anonymous: VecDeque<oneshot::Sender<()>>,
}

impl GuardedListener {
    pub fn new(listener: TcpListener) -> Self {
        Self { listener, anonymous: VecDeque::new() }
    }
}

impl Listener for GuardedListener {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        let (stream, address) = Listener::accept(&mut self.listener).await;
        // Answers are small and awaited: none may sit in a buffer.
        _ = stream.set_nodelay(true);
        self.anonymous.retain(|connection| !connection.is_closed());
        if self.anonymous.len() >= MOST_CONNECTIONS {
            self.anonymous.pop_front();
        }
        let is_quiet = self.anonymous.len() < FEW_CONNECTIONS;
        let (sender, evicted) = oneshot::channel();
        self.anonymous.push_back(sender);
        let limits =
            Some(Limits { deadline: Box::pin(sleep(TIME_LIMIT)), evicted, is_over: false });
        let addresses = stream.local_addr().ok().map(|server| (address, server));
        let client = Client { has_token: Arc::default(), addresses };
        let stream = stream.take(if is_quiet { LONG_REQUEST_BYTES } else { REQUEST_BYTES });
        (Connection { stream, limits, client }, address)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}

/// A request's handle on its connection.
#[derive(Clone)]
pub struct Client {
    has_token: Arc<AtomicBool>,
    /// The client's and the server's.
    addresses: Option<(SocketAddr, SocketAddr)>,
}

impl Client {
    pub fn lift_limits(&self) {
        self.has_token.store(true, Ordering::Relaxed);
    }

    /// False where the system does not tell.
    pub fn is_another_user(&self) -> bool {
        #[cfg(target_os = "linux")]
        if let Some((client, server)) = self.addresses {
            return crate::user::peer::is_another_user(client, server);
        }
        false
    }
}

impl Connected<IncomingStream<'_, GuardedListener>> for Client {
    fn connect_info(incoming: IncomingStream<'_, GuardedListener>) -> Self {
        incoming.io().client.clone()
    }
}

pub struct Connection {
    stream: Take<TcpStream>,
    /// `None` once a request has had the token.
    limits: Option<Limits>,
    client: Client,
}

struct Limits {
    deadline: Pin<Box<Sleep>>,
    evicted: oneshot::Receiver<()>,
    is_over: bool,
}

impl Connection {
    /// Only a connection that has to wait is closed, so a busy server turns no request away.
    fn poll_within_limits<T>(
        &mut self,
        context: &mut Context,
        poll: impl FnOnce(&mut Take<TcpStream>, &mut Context) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if self.client.has_token.load(Ordering::Relaxed) && self.limits.take().is_some() {
            self.stream.set_limit(u64::MAX);
        }
        let result = poll(&mut self.stream, context);
        let Some(limits) = self.limits.as_mut().filter(|_| result.is_pending()) else {
            return result;
        };
        limits.is_over = limits.is_over
            || limits.deadline.as_mut().poll(context).is_ready()
            || Pin::new(&mut limits.evicted).poll(context).is_ready();
        if limits.is_over { Poll::Ready(Err(io::ErrorKind::TimedOut.into())) } else { result }
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        self.poll_within_limits(context, |stream, context| {
            Pin::new(stream).poll_read(context, buffer)
        })
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[io::IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[io::IoSlice],
    ) -> Poll<io::Result<usize>> {
        let written = self.poll_within_limits(context, |stream, context| {
            Pin::new(stream.get_mut()).poll_write_vectored(context, parts)
        });
        if let (Poll::Ready(Ok(_)), Some(limits)) = (&written, &mut self.limits) {
            limits.deadline.as_mut().reset(Instant::now() + TIME_LIMIT);
            self.stream.set_limit(REQUEST_BYTES);
        }
        written
    }

    /// Otherwise hyper would copy each of the page's files into a buffer of the connection's own.
    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(self.stream.get_mut()).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(self.stream.get_mut()).poll_shutdown(context)
    }
}
