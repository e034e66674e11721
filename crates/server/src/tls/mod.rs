//! TLS, through rustls: the server's certificate, and a standby's or a backup's check of it (`client`).

pub mod client;

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::NoServerSessionStorage;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{CipherSuite, ProtocolVersion, ServerConfig, ServerConnection, SupportedProtocolVersion};
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};
use surety_sql::session::Encryption;
use surety_sql::settings::Settings;
use surety_types::{Error, Result, bail, error};
use x509_cert::Certificate;
use x509_cert::der::asn1::ContextSpecific;
use x509_cert::der::{Decode, Encode, SliceReader, TagNumber};
use x509_cert::spki::{AlgorithmIdentifierOwned, ObjectIdentifier};

/// The application protocol. A client that starts with TLS at once must name it.
pub const ALPN: &[u8] = b"postgresql";

/// What the server shows to clients.
pub struct Identity {
    config: Arc<ServerConfig>,
    /// See [`binding`].
    pub binding: Option<Vec<u8>>,
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs only a C compiler")]
fn provider() -> CryptoProvider {
    ring::default_provider()
}

fn versions(oldest: &str) -> &'static [&'static SupportedProtocolVersion] {
    static NEWEST_FIRST: [&SupportedProtocolVersion; 2] = [&TLS13, &TLS12];
    &NEWEST_FIRST[..if oldest == "TLSv1.3" { 1 } else { 2 }]
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let text = read_pem(path)?;
    let chain = CertificateDer::pem_slice_iter(&text).collect::<Result<Vec<_>, _>>().map_err(|e| e.to_string())?;
    if chain.is_empty() { Err("it holds no certificate in PEM form".into()) } else { Ok(chain) }
}

fn read_pem(path: &Path) -> Result<Vec<u8>, String> {
    let bytes = std::fs::read(path).map_err(|cause| cause.to_string())?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
}

/// The key may be its owner's alone, or root's and a group's, which is how containers and Debian hand one over.
fn read_key(path: &Path) -> Result<PrivateKeyDer<'static>, String> {
    let file = path.metadata().map_err(|cause| cause.to_string())?;
    if file.mode() & if file.uid() == 0 { 0o037 } else { 0o077 } != 0 {
        return Err("it has group or world access; give it mode 0600, or 0640 if root owns it".into());
    }
    PrivateKeyDer::from_pem_slice(&read_pem(path)?).map_err(|_| "it holds no unencrypted key in PEM form".into())
}

impl Identity {
    /// `None` if `ssl` is off. Relative paths start in the data folder.
    pub fn load(settings: &Settings) -> Result<Option<Identity>> {
        if !settings.is_on("ssl") {
            return Ok(None);
        }
        let text = |name| settings.show(name).unwrap_or_default();
        let [chain_path, key_path] =
            ["ssl_cert_file", "ssl_key_file"].map(|name| Path::new(&text("data_directory")).join(text(name)));
        let bad_chain =
            |cause| error!(CONFIG_FILE_ERROR, "could not load server certificate file {chain_path:?}: {cause}");
        let bad_key = |cause| error!(CONFIG_FILE_ERROR, "could not load private key file {key_path:?}: {cause}");
        let (provider, chain) = (provider(), read_certificates(&chain_path).map_err(bad_chain)?);
        let key = provider.key_provider.load_private_key(read_key(&key_path).map_err(bad_key)?);
        let key = key.map_err(|cause| bad_key(cause.to_string()))?;
        // rustls's own comparison refuses certificates of version 1, which `openssl x509 -req` long made.
        let certified = public_key(&chain[0]).map_err(|cause| bad_chain(cause.to_string()))?;
        if key.public_key().is_some_and(|own| *own != certified[..]) {
            bail!(CONFIG_FILE_ERROR, "private key file {key_path:?} does not match the certificate {chain_path:?}");
        }
        let binding = binding(&chain[0]);
        let mut config = ServerConfig::builder_with_provider(provider.into())
            .with_protocol_versions(versions(&text("ssl_min_protocol_version")))
            .map_err(failure)?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key))));
        config.alpn_protocols = vec![ALPN.to_vec()];
        // Clients of this protocol never resume a session.
        (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
        Ok(Some(Identity { config: config.into(), binding }))
    }

    pub fn accept(&self) -> Result<ServerConnection> {
        ServerConnection::new(self.config.clone()).map_err(failure)
    }
}

pub fn failure(cause: impl std::fmt::Display) -> Error {
    error!(PROTOCOL_VIOLATION, "SSL error: {cause}")
}

fn public_key(certificate: &[u8]) -> x509_cert::der::Result<Vec<u8>> {
    Certificate::from_der(certificate)?.tbs_certificate().subject_public_key_info().to_der()
}

/// The data of `tls-server-end-point` (RFC 5929): the certificate's hash, by the function that its signature uses, but
/// no weaker than SHA-256. A signature without one, such as Ed25519's, has no binding.
pub fn binding(certificate: &[u8]) -> Option<Vec<u8>> {
    const RSA_PSS: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.10");
    let mut algorithm = Certificate::from_der(certificate).ok()?.signature_algorithm().clone();
    if algorithm.oid == RSA_PSS {
        let mut parameters = SliceReader::new(algorithm.parameters.as_ref()?.value()).ok()?;
        algorithm =
            ContextSpecific::<AlgorithmIdentifierOwned>::decode_explicit(&mut parameters, TagNumber(0)).ok()??.value;
    }
    // In each line: with RSA, with ECDSA, and the hash function itself.
    Some(match algorithm.oid.to_string().as_str() {
        "1.2.840.113549.1.1.4" | "1.2.840.113549.1.1.5" | "1.2.840.10045.4.1" => Sha256::digest(certificate).to_vec(),
        "1.2.840.113549.1.1.14" | "1.2.840.10045.4.3.1" | "2.16.840.1.101.3.4.2.4" => {
            Sha224::digest(certificate).to_vec()
        }
        "1.2.840.113549.1.1.11" | "1.2.840.10045.4.3.2" | "2.16.840.1.101.3.4.2.1" => {
            Sha256::digest(certificate).to_vec()
        }
        "1.2.840.113549.1.1.12" | "1.2.840.10045.4.3.3" | "2.16.840.1.101.3.4.2.2" => {
            Sha384::digest(certificate).to_vec()
        }
        "1.2.840.113549.1.1.13" | "1.2.840.10045.4.3.4" | "2.16.840.1.101.3.4.2.3" => {
            Sha512::digest(certificate).to_vec()
        }
        _ => return None,
    })
}

/// What a finished handshake has agreed on, under OpenSSL's names.
pub fn describe(session: &ServerConnection) -> Encryption {
    let (cipher, bits) = match session.negotiated_cipher_suite().map(|suite| suite.suite()) {
        Some(CipherSuite::TLS13_AES_256_GCM_SHA384) => ("TLS_AES_256_GCM_SHA384", 256),
        Some(CipherSuite::TLS13_AES_128_GCM_SHA256) => ("TLS_AES_128_GCM_SHA256", 128),
        Some(CipherSuite::TLS13_CHACHA20_POLY1305_SHA256) => ("TLS_CHACHA20_POLY1305_SHA256", 256),
        Some(CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384) => ("ECDHE-ECDSA-AES256-GCM-SHA384", 256),
        Some(CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256) => ("ECDHE-ECDSA-AES128-GCM-SHA256", 128),
        Some(CipherSuite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256) => ("ECDHE-ECDSA-CHACHA20-POLY1305", 256),
        Some(CipherSuite::TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384) => ("ECDHE-RSA-AES256-GCM-SHA384", 256),
        Some(CipherSuite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256) => ("ECDHE-RSA-AES128-GCM-SHA256", 128),
        Some(CipherSuite::TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256) => ("ECDHE-RSA-CHACHA20-POLY1305", 256),
        _ => ("unknown", 0),
    };
    let version = if session.protocol_version() == Some(ProtocolVersion::TLSv1_3) { "TLSv1.3" } else { "TLSv1.2" };
    Encryption { version, cipher, bits }
}
