//! A server's handshake: one request, answered with a WebSocket or a page.

use std::io;
use std::net::SocketAddr;

use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_tungstenite::tungstenite::handshake::server::{Request, create_response, write_response};
use tokio_tungstenite::tungstenite::http::{Response, StatusCode, Version};
use tokio_tungstenite::tungstenite::protocol::Role;

use crate::connection::Transport;
use crate::http::{MAX_HEADERS, Reader, invalid};
use crate::{Connection, Limits};

/// Room for a reconnect storm. The kernel may lower it.
const LISTEN_BACKLOG: u32 = 8192;
/// Left alone, the kernel would hold megabytes for each client that does not read.
const SEND_BUFFER_BYTES: u32 = 64 << 10;

/// Listens on `address`, within a tokio runtime.
///
/// # Errors
/// The address is taken, or is not this machine's.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    socket.set_reuseaddr(true)?;
    socket.set_send_buffer_size(SEND_BUFFER_BYTES)?;
    socket.bind(address)?;
    socket.listen(LISTEN_BACKLOG)
}

/// A client that has sent its request and waits for the answer.
pub struct Visitor {
    reader: Reader<Transport>,
    request: Request,
}

impl Visitor {
    /// Reads the request's head. The caller bounds the wait.
    ///
    /// # Errors
    /// `InvalidData` when it is not HTTP or is too long; otherwise the client has left.
    pub async fn read(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let mut reader = Reader::new(Transport::Plain(stream));
        let request = reader.read_head(parse_request).await?;
        Ok(Self { reader, request })
    }

    /// What the client asked for.
    pub fn request(&self) -> &Request {
        &self.request
    }

    /// Opens the WebSocket.
    ///
    /// # Errors
    /// `InvalidData` when the request was no handshake, which the client is told.
    pub async fn upgrade(mut self, limits: Limits) -> io::Result<Connection> {
        match create_response(&self.request) {
            Ok(response) => self.write(&response, "").await?,
            Err(error) => {
                let text = format!("This is a WebSocket endpoint: {error}\n");
                self.respond(StatusCode::BAD_REQUEST, "text/plain", &text)
                    .await?;
                return Err(invalid(error));
            }
        }
        Ok(Connection {
            reader: self.reader,
            role: Role::Server,
            limits,
            guard: None,
        })
    }

    /// Answers with a page, and hangs up.
    ///
    /// # Errors
    /// The client has left.
    pub async fn respond(
        mut self,
        status: StatusCode,
        content_type: &str,
        body: &str,
    ) -> io::Result<()> {
        let response = Response::builder()
            .status(status)
            .header("content-type", content_type)
            .header("content-length", body.len())
            .header("connection", "close")
            .body(())
            .map_err(io::Error::other)?;
        let body = if self.request.method() == "HEAD" {
            ""
        } else {
            body
        };
        self.write(&response, body).await?;
        self.reader.stream.shutdown().await
    }

    async fn write(&mut self, response: &Response<()>, body: &str) -> io::Result<()> {
        let mut bytes = Vec::new();
        write_response(&mut bytes, response).map_err(io::Error::other)?;
        bytes.extend(body.as_bytes());
        self.reader.stream.write_all(&bytes).await
    }
}

fn parse_request(bytes: &[u8]) -> io::Result<Option<(usize, Request)>> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut parsed = httparse::Request::new(&mut headers);
    let httparse::Status::Complete(length) = parsed.parse(bytes).map_err(invalid)? else {
        return Ok(None);
    };
    let version = if parsed.version == Some(1) {
        Version::HTTP_11
    } else {
        Version::HTTP_10
    };
    let mut request = Request::builder()
        .method(parsed.method.unwrap_or_default())
        .uri(parsed.path.unwrap_or_default())
        .version(version);
    for header in parsed.headers {
        request = request.header(header.name, header.value);
    }
    Ok(Some((length, request.body(()).map_err(invalid)?)))
}
