//! Sends one HTTP/1.1 request with hyper, and reads a response of bounded size.

use std::error::Error;
use std::io::{self, ErrorKind, Read};
use std::pin::Pin;
use std::sync::OnceLock;
use std::task::{Context, Poll};

use flate2::read::MultiGzDecoder;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Bytes, Incoming};
use hyper::http::{Extensions, HeaderValue};
use hyper::{Request, StatusCode, client, server, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf, join, sink, split};

use crate::failure::{Cause, ConnectError};

/// The size of the largest request or response head.
pub(crate) const MAX_HEAD_BYTES: usize = 16 << 10;
/// The most headers in one head.
pub(crate) const MAX_HEADERS: usize = 100;
/// The size of the largest response body, unless its request allows more.
pub(crate) const MAX_BODY_BYTES: usize = 1 << 20;
const CLOSED_EARLY: &str = "the connection closed before the answer was whole";

/// A server's answer.
#[derive(Debug)]
pub struct Response {
    /// The HTTP status.
    pub status: u16,
    /// The headers, with their names in lower case.
    pub headers: Vec<(String, String)>,
    /// The body, with any chunking undone.
    pub body: Vec<u8>,
}

impl Response {
    /// The items of a list, from every header with this lower-case name.
    pub(crate) fn items(&self, name: &str) -> Vec<&str> {
        let lines = self.headers.iter().filter(|header| header.0 == name);
        let items = lines.flat_map(|header| header.1.split(',')).map(str::trim);
        items.filter(|item| !item.is_empty()).collect()
    }

    /// Undoes gzip, and drops the headers that described the compressed body.
    pub fn inflated(mut self) -> Result<Self, ConnectError> {
        let coding = self.items("content-encoding").join(",").to_lowercase();
        if self.body.is_empty() || !matches!(&*coding, "gzip" | "x-gzip") {
            return Ok(self);
        }
        let compressed = std::mem::take(&mut self.body);
        let mut decoder = MultiGzDecoder::new(&compressed[..]).take(MAX_BODY_BYTES as u64 + 1);
        let why = match decoder.read_to_end(&mut self.body) {
            Ok(..=MAX_BODY_BYTES) => {
                let stale = ["content-encoding", "content-length"];
                self.headers.retain(|header| !stale.contains(&&*header.0));
                return Ok(self);
            }
            Ok(_) => format!("the HTTP body is over {MAX_BODY_BYTES} bytes once it is inflated"),
            Err(error) => format!("the HTTP body is not valid gzip: {error}"),
        };
        Err(ConnectError::new(Cause::Handshake, why))
    }

    /// The status for a message, such as `HTTP 401 Unauthorized`.
    pub fn status_line(&self) -> String {
        let known = StatusCode::from_u16(self.status).ok();
        match known.and_then(|status| status.canonical_reason()) {
            Some(reason) => format!("HTTP {} {reason}", self.status),
            None => format!("HTTP {}", self.status),
        }
    }
}

/// Returns the response, and the bytes that arrived right behind it. Without a limit on its size,
/// the body is not read.
pub(crate) async fn exchange(
    stream: impl AsyncRead + AsyncWrite,
    mut request: Request<Full<Bytes>>,
    max_body_bytes: Option<usize>,
) -> Result<(Response, Vec<u8>), ConnectError> {
    *request.extensions_mut() = websocket_header_spelling().await;
    let (stream, writer) = split(stream);
    let is_first = true;
    let (mut sender, connection) = client::conn::http1::Builder::new()
        .title_case_headers(true)
        .max_header_size(MAX_HEAD_BYTES)
        .max_headers(MAX_HEADERS)
        .handshake(TokioIo::new(join(
            ResponseReader { stream, is_first },
            writer,
        )))
        .await?;
    let sent = sender.send_request(request);
    let response = async move {
        let (head, body) = sent.await?.into_parts();
        // Without a sender, the connection's future ends with this response.
        drop(sender);
        let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into();
        let headers = (head.headers.iter()).map(|(name, value)| (name.to_string(), text(value)));
        Ok::<_, ConnectError>(Response {
            status: head.status.as_u16(),
            headers: headers.collect(),
            body: match max_body_bytes {
                Some(limit) => read_body(body, limit).await?,
                None => Vec::new(),
            },
        })
    };
    // An error of the connection that spoils the response is also the response's error.
    let (response, parts) = tokio::join!(response, connection.without_shutdown());
    let unread = parts.map(|parts| parts.read_buf.to_vec());
    Ok((response?, unread.unwrap_or_default()))
}

async fn read_body(mut body: Incoming, limit: usize) -> Result<Vec<u8>, ConnectError> {
    let mut bytes = Vec::new();
    while body.size_hint().lower().saturating_add(bytes.len() as u64) <= limit as u64 {
        match body.frame().await {
            Some(frame) => bytes.extend(frame?.into_data().unwrap_or_default()),
            None => return Ok(bytes),
        }
    }
    let detail = format!("the HTTP body is over {limit} bytes");
    Err(ConnectError::new(Cause::Handshake, detail))
}

/// Small game servers often match only the spelling `Sec-WebSocket-Key`, and hyper would write
/// `Sec-Websocket-Key`. It copies another spelling only from a message that it has parsed.
async fn websocket_header_spelling() -> Extensions {
    const SAMPLE: &[u8] = b"GET / HTTP/1.1\r\nSec-WebSocket-Key:\r\nSec-WebSocket-Version:\r\n\
        Sec-WebSocket-Protocol:\r\nSec-WebSocket-Extensions:\r\n\r\n";
    static SPELLING: OnceLock<Extensions> = OnceLock::new();
    if SPELLING.get().is_none() {
        let keep = service_fn(|request: Request<Incoming>| {
            SPELLING.get_or_init(|| request.extensions().clone());
            std::future::ready(Err::<hyper::Response<String>, _>("it needs no answer"))
        });
        let mut parser = server::conn::http1::Builder::new();
        let sample = TokioIo::new(join(SAMPLE, sink()));
        let _ = (parser
            .preserve_header_case(true)
            .serve_connection(sample, keep))
        .await;
    }
    SPELLING.get().cloned().unwrap_or_default()
}

/// Lets hyper accept two habits of real servers.
struct ResponseReader<S> {
    stream: S,
    is_first: bool,
}

impl<S: AsyncRead + Unpin> AsyncRead for ResponseReader<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        // An overloaded server may answer before it is asked. hyper reads once before it writes,
        // and would discard that answer with its status.
        if std::mem::take(&mut self.is_first) {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        match Pin::new(&mut self.stream).poll_read(cx, into) {
            // Many servers end a body by closing the socket without TLS's `close_notify`.
            Poll::Ready(Err(error)) if error.kind() == ErrorKind::UnexpectedEof => {
                Poll::Ready(Ok(()))
            }
            other => other,
        }
    }
}

impl From<hyper::Error> for ConnectError {
    fn from(error: hyper::Error) -> Self {
        let source = error.source().and_then(|inner| inner.downcast_ref());
        let (cause, detail) = match source.map(|inner| (inner, io::Error::kind(inner))) {
            None if error.is_parse_too_large() => (
                Cause::Handshake,
                format!("the HTTP head is over {MAX_HEAD_BYTES} bytes or {MAX_HEADERS} headers"),
            ),
            None if error.is_parse() => (
                Cause::Handshake,
                format!("the answer is not HTTP ({error})"),
            ),
            None | Some((_, ErrorKind::UnexpectedEof)) => (Cause::Reset, CLOSED_EARLY.into()),
            // This is how hyper reports a malformed chunk.
            Some((inner, ErrorKind::InvalidInput)) => (Cause::Handshake, inner.to_string()),
            Some((inner, _)) => return inner.into(),
        };
        Self { cause, detail }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The answer is readable before the request is written.
    async fn body_of(answer: &str) -> Result<Vec<u8>, ConnectError> {
        let exchanged = exchange(
            join(answer.as_bytes(), sink()),
            Request::default(),
            Some(MAX_BODY_BYTES),
        );
        Ok(exchanged.await?.0.body)
    }

    #[tokio::test]
    async fn a_handshake_keeps_its_spelling_and_the_bytes_behind_it() {
        let request = Request::get("/").header("sec-websocket-key", "k");
        let request = request.header("x-token", "t").body(Full::default());
        let (answer, mut sent) = (b"HTTP/1.1 101 OK\r\n\r\nframe", Vec::new());
        let exchanged = exchange(join(&answer[..], &mut sent), request.unwrap(), None);
        assert_eq!(exchanged.await.unwrap().1, b"frame");
        assert!(sent.ends_with(b"\r\nSec-WebSocket-Key: k\r\nX-Token: t\r\n\r\n"));
    }

    #[tokio::test]
    async fn reads_every_kind_of_body() {
        for answer in [
            "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello and more",
            "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nhe\r\n3;x=y\r\nllo\r\n0\r\n\r\n",
            "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.0 200 OK\r\n\r\nhello",
        ] {
            assert_eq!(body_of(answer).await.unwrap(), b"hello", "{answer}");
        }
    }

    #[test]
    fn gzip_is_inflated_within_the_bound() {
        let gzip = |plain: &[u8]| {
            let mut body = Vec::new();
            let mut encoder = flate2::read::GzEncoder::new(plain, flate2::Compression::fast());
            encoder.read_to_end(&mut body).unwrap();
            body
        };
        let inflate = |body| {
            let headers = vec![("content-encoding".into(), "GZip".into())];
            Response {
                status: 200,
                headers,
                body,
            }
            .inflated()
        };
        let largest = vec![b'x'; MAX_BODY_BYTES];
        let response = inflate(gzip(&largest)).unwrap();
        assert!(response.body == largest && response.headers.is_empty());
        assert_eq!(inflate(Vec::new()).unwrap().body, b"");
        for (body, why) in [
            (gzip(&largest.repeat(2)), "once it is inflated"),
            (gzip(b"cut short")[..15].into(), "not valid gzip"),
        ] {
            assert!(inflate(body).unwrap_err().detail.contains(why));
        }
    }

    #[tokio::test]
    async fn refuses_broken_answers() {
        let ok = |rest: &str| format!("HTTP/1.1 200 OK\r\n{rest}");
        let chunked = |rest: &str| ok(&format!("Transfer-Encoding: chunked\r\n\r\n{rest}"));
        let endless = "y".repeat(2 * MAX_BODY_BYTES);
        for (answer, expected) in [
            ("SSH-2.0\r\n".into(), "not HTTP"),
            (String::new(), CLOSED_EARLY),
            (ok("Content-Length: 9\r\n\r\nshort"), CLOSED_EARLY),
            (ok("Content-Length: 99999999999\r\n\r\n"), "body is over"),
            (chunked(&format!("ffffffffffff\r\n{endless}")), "is over"),
            (chunked("z\r\n"), "chunk size"),
            (ok(&format!("X: {}", &endless[..64 << 10])), "head is over"),
            (ok(&format!("\r\n{endless}")), "body is over"),
        ] {
            let ConnectError { cause, detail } = body_of(&answer).await.unwrap_err();
            assert!(detail.contains(expected), "{expected}: {detail}");
            let is_reset = expected == CLOSED_EARLY;
            assert_eq!(
                cause,
                if is_reset {
                    Cause::Reset
                } else {
                    Cause::Handshake
                }
            );
        }
    }
}
