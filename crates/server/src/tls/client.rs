//! How a client checks the server's certificate, by libpq's rules.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, RootCertStore, SignatureScheme};
use surety_types::{Result, error};
use x509_cert::der::Decode;
use x509_cert::ext::pkix::SubjectAltName;

use super::{ALPN, Certificate, failure};

/// The certificates that are trusted.
pub type Roots = Vec<CertificateDer<'static>>;

/// Reads an `sslrootcert`: a file, or `system`.
pub fn read_roots(path: &Path) -> Result<Roots> {
    if path == Path::new("system") {
        return Ok(rustls_native_certs::load_native_certs().certs);
    }
    super::read_certificates(path)
        .map_err(|cause| error!(CONFIG_FILE_ERROR, "could not read root certificate file {path:?}: {cause}"))
}

#[derive(Debug)]
struct Checks {
    /// With none, any certificate passes.
    roots: Option<Roots>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

pub fn connect(host: &str, roots: Option<Roots>, checks_name: bool, oldest_version: &str) -> Result<ClientConnection> {
    let provider = super::provider();
    let checks = Checks { roots, checks_name, algorithms: provider.signature_verification_algorithms };
    let mut config = ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(super::versions(oldest_version))
        .map_err(failure)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(checks))
        .with_no_client_auth();
    config.alpn_protocols = vec![ALPN.to_vec()];
    ClientConnection::new(config.into(), ServerName::try_from(host.to_owned()).map_err(failure)?).map_err(failure)
}

/// Whether a common name, which may start with `*.`, names the host.
fn names(pattern: &str, host: &str) -> bool {
    match (pattern.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((_, rest))) => domain.eq_ignore_ascii_case(rest),
        _ => pattern.eq_ignore_ascii_case(host),
    }
}

impl ServerCertVerifier for Checks {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        issuers: &[CertificateDer],
        host: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let certificate = Certificate::from_der(own).map_err(|_| CertificateError::BadEncoding)?;
        let fields = certificate.tbs_certificate();
        if roots.contains(own) {
            // A self-signed certificate is usually marked as an authority's, which rustls refuses for a server.
            let [start, end] =
                [fields.validity().not_before, fields.validity().not_after].map(|t| t.to_unix_duration());
            if !(start.as_secs()..=end.as_secs()).contains(&now.as_secs()) {
                return Err(CertificateError::Expired.into());
            }
        } else {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(roots.iter().cloned());
            verify_server_cert_signed_by_trust_anchor(&own.try_into()?, &store, issuers, now, self.algorithms.all)?;
        }
        if self.checks_name {
            if matches!(fields.get_extension::<SubjectAltName>(), Ok(None)) {
                let name = fields.subject().common_name().ok().flatten();
                name.filter(|name| names(&name.value(), &host.to_str())).ok_or(CertificateError::NotValidForName)?;
            } else {
                verify_server_name(&ParsedCertificate::try_from(own)?, host)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let key = super::public_key(certificate).map_err(|_| CertificateError::BadEncoding)?;
        crypto::verify_tls13_signature_with_raw_key(message, &key.into(), signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
