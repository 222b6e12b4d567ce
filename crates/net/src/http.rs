//! As much HTTP/1.1 as a handshake and a login need.

use std::io::{self, ErrorKind};

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_tungstenite::tungstenite::http::StatusCode;

/// The size of the largest request or response head.
const MAX_HEAD_BYTES: usize = 16 << 10;
/// The most headers in one head.
pub(crate) const MAX_HEADERS: usize = 100;
/// The size of the largest response body.
const MAX_BODY_BYTES: usize = 1 << 20;
const READ_BYTES: usize = 1024;

/// A server's answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Response {
    /// The HTTP status.
    pub status: u16,
    /// The headers, in order.
    pub headers: Vec<(String, String)>,
    /// The body, with any chunking undone.
    pub body: Vec<u8>,
}

impl Response {
    /// The first header with this name, in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self
            .headers
            .iter()
            .find(|header| header.0.eq_ignore_ascii_case(name));
        found.map(|header| header.1.as_str())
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

/// Reads from a stream, and keeps what came beyond the part asked for.
pub(crate) struct Reader<S> {
    pub(crate) stream: S,
    pub(crate) unread: Vec<u8>,
}

impl<S: AsyncRead + Unpin> Reader<S> {
    pub(crate) fn new(stream: S) -> Self {
        Self {
            stream,
            unread: Vec::new(),
        }
    }

    /// Reads until `parse` gives a value and the number of bytes that it took.
    pub(crate) async fn read_head<T>(
        &mut self,
        parse: impl Fn(&[u8]) -> io::Result<Option<(usize, T)>>,
    ) -> io::Result<T> {
        loop {
            if let Some((length, head)) = parse(&self.unread)? {
                self.unread.drain(..length);
                return Ok(head);
            }
            if self.unread.len() > MAX_HEAD_BYTES {
                return Err(invalid(format!(
                    "the HTTP head is over {MAX_HEAD_BYTES} bytes"
                )));
            }
            self.read_more().await?;
        }
    }

    /// Reads a response up to its body, passing over interim ones.
    pub(crate) async fn read_response(&mut self) -> io::Result<Response> {
        loop {
            let response = self.read_head(parse_response).await?;
            if !matches!(response.status, 100 | 102 | 103) {
                return Ok(response);
            }
        }
    }

    pub(crate) async fn read_body(&mut self, response: &Response) -> io::Result<Vec<u8>> {
        let coding = response.header("transfer-encoding").unwrap_or_default();
        if matches!(response.status, 204 | 304) {
            Ok(Vec::new())
        } else if coding.eq_ignore_ascii_case("chunked") {
            self.read_chunks().await
        } else if let Some(length) = response.header("content-length") {
            let length = length
                .parse()
                .map_err(|_| invalid("the Content-Length is no number"))?;
            self.read_exactly(length).await
        } else {
            self.read_to_end().await
        }
    }

    async fn read_chunks(&mut self) -> io::Result<Vec<u8>> {
        let mut body = Vec::new();
        loop {
            let size = self.read_head(parse_chunk_size).await?;
            if size == 0 {
                return Ok(body);
            }
            body.extend(self.read_exactly(size).await?);
            check_body_size(body.len() as u64)?;
            self.read_exactly("\r\n".len() as u64).await?;
        }
    }

    async fn read_exactly(&mut self, length: u64) -> io::Result<Vec<u8>> {
        let length = check_body_size(length)?;
        while self.unread.len() < length {
            self.read_more().await?;
        }
        Ok(self.unread.drain(..length).collect())
    }

    async fn read_to_end(&mut self) -> io::Result<Vec<u8>> {
        loop {
            match self.read_more().await {
                Ok(()) => check_body_size(self.unread.len() as u64)?,
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                    return Ok(std::mem::take(&mut self.unread));
                }
                Err(error) => return Err(error),
            };
        }
    }

    async fn read_more(&mut self) -> io::Result<()> {
        self.unread.reserve(READ_BYTES);
        match self.stream.read_buf(&mut self.unread).await? {
            0 => Err(io::Error::new(
                ErrorKind::UnexpectedEof,
                "the connection closed before the answer was whole",
            )),
            _ => Ok(()),
        }
    }
}

fn check_body_size(length: u64) -> io::Result<usize> {
    let fitting = usize::try_from(length)
        .ok()
        .filter(|&length| length <= MAX_BODY_BYTES);
    fitting.ok_or_else(|| invalid(format!("the HTTP body is over {MAX_BODY_BYTES} bytes")))
}

fn parse_chunk_size(bytes: &[u8]) -> io::Result<Option<(usize, u64)>> {
    match httparse::parse_chunk_size(bytes) {
        Ok(httparse::Status::Complete(found)) => Ok(Some(found)),
        Ok(httparse::Status::Partial) => Ok(None),
        Err(_) => Err(invalid("a chunk of the HTTP body has no valid size")),
    }
}

fn parse_response(bytes: &[u8]) -> io::Result<Option<(usize, Response)>> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut parsed = httparse::Response::new(&mut headers);
    let not_http = |error| invalid(format!("the answer is not HTTP ({error})"));
    let httparse::Status::Complete(length) = parsed.parse(bytes).map_err(not_http)? else {
        return Ok(None);
    };
    let owned = |header: &httparse::Header<'_>| {
        (
            header.name.into(),
            String::from_utf8_lossy(header.value).into(),
        )
    };
    let response = Response {
        status: parsed.code.unwrap_or_default(),
        headers: parsed.headers.iter().map(owned).collect(),
        body: Vec::new(),
    };
    Ok(Some((length, response)))
}

pub(crate) fn invalid(why: impl ToString) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, why.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn body_of(answer: &str) -> io::Result<Vec<u8>> {
        let mut reader = Reader::new(answer.as_bytes());
        let response = reader.read_response().await?;
        reader.read_body(&response).await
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

    #[tokio::test]
    async fn refuses_broken_answers() {
        let endless_head = format!("HTTP/1.1 200 OK\r\nX: {}", "y".repeat(4 * MAX_HEAD_BYTES));
        let endless_body = format!("HTTP/1.1 200 OK\r\n\r\n{}", "y".repeat(2 * MAX_BODY_BYTES));
        for (answer, expected) in [
            ("SSH-2.0\r\n", "not HTTP"),
            (
                "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort",
                "closed before",
            ),
            (
                "HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\n",
                "body is over",
            ),
            (
                "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nffffffffffff\r\n",
                "body is over",
            ),
            (&endless_head, "head is over"),
            (&endless_body, "body is over"),
        ] {
            let error = body_of(answer).await.unwrap_err().to_string();
            assert!(error.contains(expected), "{expected}: {error}");
        }
    }
}
