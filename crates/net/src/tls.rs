//! TLS for clients: which certificates to trust, and encryption in memory.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore};

use crate::failure::{Cause, ConnectError};

/// Trusts the certificates in a PEM file, and no others.
pub(crate) fn trusting_file(path: &Path) -> Result<Arc<ClientConfig>, ConnectError> {
    let bad = |why: &dyn std::fmt::Display| {
        ConnectError::new(
            Cause::BadRequest,
            format!("the CA file {}: {why}", path.display()),
        )
    };
    let pem = std::fs::read(path).map_err(|error| bad(&error))?;
    let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem);
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(pem) {
        let certificate = certificate.map_err(|error| bad(&error))?;
        roots.add(certificate).map_err(|error| bad(&error))?;
    }
    if roots.is_empty() {
        return Err(bad(&"it holds no PEM certificate"));
    }
    Ok(config(roots))
}

/// Trusts what the system trusts.
pub(crate) fn trusting_system() -> Arc<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    config(roots)
}

fn config(roots: RootCertStore) -> Arc<ClientConfig> {
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but builds with a C compiler alone"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions")
        .with_root_certificates(roots)
        .with_no_client_auth();
    // Real players share no session, so each bot must cost the server a full handshake.
    config.resumption = rustls::client::Resumption::disabled();
    Arc::new(config)
}

/// An established session whose socket the caller reads and writes.
pub(crate) struct TlsSession {
    tls: ClientConnection,
    /// The bytes that wait to be encrypted.
    pub(crate) plain: Vec<u8>,
    peer_has_closed: bool,
}

impl TlsSession {
    pub(crate) fn new(mut tls: ClientConnection) -> Self {
        // The connection's own backlog limit applies instead.
        tls.set_buffer_limit(None);
        Self {
            tls,
            plain: Vec::new(),
            peer_has_closed: false,
        }
    }

    /// Decrypts `records`, and anything left from the handshake, onto the end of `plain`.
    pub(crate) fn decrypt(&mut self, mut records: &[u8], plain: &mut Vec<u8>) -> io::Result<()> {
        loop {
            let state = self.tls.process_new_packets().map_err(io::Error::other)?;
            self.peer_has_closed = state.peer_has_closed();
            let start = plain.len();
            plain.resize(start + state.plaintext_bytes_to_read(), 0);
            io::Read::read_exact(&mut self.tls.reader(), &mut plain[start..])?;
            if records.is_empty() || self.tls.read_tls(&mut records)? == 0 {
                return Ok(());
            }
        }
    }

    /// Encrypts `plain` onto the end of `records`.
    pub(crate) fn encrypt(&mut self, records: &mut Vec<u8>) -> io::Result<()> {
        self.tls.writer().write_all(&self.plain)?;
        self.plain.clear();
        // Some servers close the socket only once their `close_notify` is answered.
        if self.peer_has_closed {
            self.tls.send_close_notify();
        }
        while self.tls.wants_write() {
            self.tls.write_tls(records)?;
        }
        Ok(())
    }
}
