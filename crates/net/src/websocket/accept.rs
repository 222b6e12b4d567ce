//! A server's handshake: one HTTP request, answered with a WebSocket or a page.

use std::io::{self, ErrorKind};
use std::pin::Pin;

use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::protocol::Role;

use super::connection::{Connection, ConnectionLimits};
use crate::http::client::{MAX_HEAD_BYTES, MAX_HEADERS};
use crate::tcp::MaybeTls;

/// Ends once the response is written, with the socket and the bytes that came behind the request.
type HttpConnection = Pin<Box<dyn Future<Output = io::Result<(TcpStream, Vec<u8>)>> + Send>>;

/// A request that has been read, and is not yet answered.
pub struct PendingRequest {
    /// What the client asked for.
    pub request: Request<()>,
    response: oneshot::Sender<Response<String>>,
    connection: HttpConnection,
}

impl PendingRequest {
    /// Reads the request's head. The caller bounds the wait.
    ///
    /// # Errors
    /// `InvalidData` when it is not HTTP or is too long; otherwise the client has left.
    pub async fn read(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let (requests, mut received) = mpsc::channel(1);
        let service = service_fn(move |request: Request<Incoming>| {
            let (sender, response) = oneshot::channel();
            // There is room, because every response ends the HTTP connection.
            let _ = requests.try_send((request.map(drop), sender));
            response
        });
        let served = http1::Builder::new()
            .half_close(true)
            .auto_date_header(false)
            .max_header_size(MAX_HEAD_BYTES)
            .max_headers(MAX_HEADERS)
            .serve_connection(TokioIo::new(stream), service);
        let mut connection: HttpConnection = Box::pin(async {
            match served.without_shutdown().await {
                Ok(parts) => Ok((parts.io.into_inner(), parts.read_buf.to_vec())),
                Err(error) if error.is_parse() => {
                    Err(io::Error::new(ErrorKind::InvalidData, error))
                }
                Err(error) => Err(io::Error::other(error)),
            }
        });
        tokio::select! {
            Some((request, response)) = received.recv() => Ok(Self { request, response, connection }),
            ended = &mut connection => ended.and(Err(ErrorKind::UnexpectedEof.into())),
        }
    }

    /// Whether the client asks for a WebSocket, rightly or not, rather than for a page.
    pub fn wants_websocket(&self) -> bool {
        let upgrade = self.request.headers().get("upgrade");
        upgrade.is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"websocket"))
    }

    /// Opens the WebSocket.
    ///
    /// # Errors
    /// `InvalidData` when the request was not a handshake. The client then gets status 400.
    pub async fn upgrade(self, limits: ConnectionLimits) -> io::Result<Connection> {
        match create_response_with_body(&self.request, String::new) {
            Ok(response) => {
                let (socket, unread) = self.send(response).await?;
                let stream = MaybeTls::Left(socket);
                Ok(Connection::new(stream, unread, Role::Server, limits))
            }
            Err(error) => {
                let text = format!("This is a WebSocket endpoint: {error}\n");
                (self.respond(StatusCode::BAD_REQUEST, "text/plain", text)).await?;
                Err(io::Error::new(ErrorKind::InvalidData, error))
            }
        }
    }

    /// Answers with a page, and closes the connection.
    ///
    /// # Errors
    /// The client has left.
    pub async fn respond(
        self,
        status: StatusCode,
        media_type: &str,
        body: String,
    ) -> io::Result<()> {
        let response = Response::builder()
            .status(status)
            .header("content-type", media_type)
            .header("connection", "close");
        let response = response.body(body).map_err(io::Error::other)?;
        self.send(response).await?.0.shutdown().await
    }

    fn send(self, response: Response<String>) -> HttpConnection {
        // The receiver is gone only if the connection has failed, and awaiting that says why.
        let _ = self.response.send(response);
        self.connection
    }
}
