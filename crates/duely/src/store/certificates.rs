//! Which certificates are trusted, and for which names.

use crate::{Error, ErrorKind, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::crypto::{verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct};
use rustls::{RootCertStore, SignatureScheme};
use std::io;
use std::sync::{Arc, OnceLock};

/// The path of a PEM file, and the option of the URL that gives it.
#[derive(Clone, Copy)]
pub(super) struct PemFile<'a> {
    pub option: &'static str,
    pub path: Option<&'a str>,
}

/// What a server's certificate must prove.
#[derive(Debug)]
#[cfg_attr(not(feature = "postgres"), allow(dead_code, reason = "Redis always checks the name"))]
pub(super) enum Proof {
    /// The connection is encrypted, to whoever answers.
    Nothing,
    /// A trusted authority issued it.
    Issuer,
    /// That too, and it holds the name that was asked for, or one of these others.
    Name(Vec<ServerName<'static>>),
}

pub(super) struct Tls {
    /// Each connection puts a verifier of its own in a copy of this.
    config: ClientConfig,
    trust: Arc<Trust>,
}

#[derive(Debug)]
struct Trust {
    /// The system's are read when first needed, which for some connections is never.
    authorities: OnceLock<RootCertStore>,
    /// The certificates that the URL names. A server may present one of them as its own.
    named: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Tls {
    /// Without a `ca`, the system's authorities are trusted.
    pub(super) fn new(ca: PemFile, cert: PemFile, key: PemFile) -> Result<Self> {
        crate::store::tls::install_tls_provider();
        let provider = CryptoProvider::get_default().expect("one has just been installed");
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .map_err(|error| Error::caused_by(ErrorKind::Unsupported, error))?
            .with_root_certificates(RootCertStore::empty());
        let config = match (cert.path, key.path) {
            (None, None) => builder.with_no_client_auth(),
            (Some(cert_path), Some(key_path)) => {
                let chain = read_pem(cert.option, cert_path)?;
                let private_key: PrivateKeyDer = read_pem(key.option, key_path)?.remove(0);
                let config = builder.with_client_auth_cert(chain, private_key);
                config.map_err(|error| unusable(key.option, key_path, error))?
            }
            _ => {
                let message =
                    format!("give both `{}` and `{}`, or neither", cert.option, key.option);
                return Err(Error::invalid(message));
            }
        };
        let mut trust = Trust {
            authorities: OnceLock::new(),
            named: Vec::new(),
            algorithms: provider.signature_verification_algorithms,
        };
        if let Some(path) = ca.path {
            trust.named = read_pem(ca.option, path)?;
            let mut authorities = RootCertStore::empty();
            for certificate in trust.named.clone() {
                authorities.add(certificate).map_err(|error| unusable(ca.option, path, error))?;
            }
            trust.authorities = authorities.into();
        }
        Ok(Self { config, trust: Arc::new(trust) })
    }

    pub(super) fn config(&self, proof: Proof) -> ClientConfig {
        let mut config = self.config.clone();
        let verifier = Verifier { trust: self.trust.clone(), proof };
        config.dangerous().set_certificate_verifier(Arc::new(verifier));
        config
    }
}

/// Says why a handshake failed, if it did so over the server's certificate. `ca` is the option that
/// names an authority.
pub(super) fn refusal(error: &io::Error, ca: &str) -> Option<String> {
    let rustls::Error::InvalidCertificate(fault) = error.get_ref()?.downcast_ref()? else {
        return None;
    };
    Some(match fault {
        CertificateError::UnknownIssuer => {
            format!(
                "its certificate is from an unknown authority; name that one's file with ?{ca}="
            )
        }
        _ if error.to_string().contains("UnsupportedCertVersion") => {
            "its certificate is of X.509 version 1; issue one that has a subjectAltName".into()
        }
        CertificateError::Other(_) => {
            format!("its certificate is refused; if it is self-signed, name its file with ?{ca}=")
        }
        _ => "its certificate is refused".into(),
    })
}

fn system_authorities() -> RootCertStore {
    let mut authorities = RootCertStore::empty();
    authorities.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    authorities
}

/// Every item of one kind in a file, which must have at least one.
fn read_pem<T: PemObject>(option: &str, path: &str) -> Result<Vec<T>> {
    let bytes = std::fs::read(path).map_err(|error| unusable(option, path, error))?;
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    // The parser's error is left out, as it may quote a line of a private key.
    match T::pem_slice_iter(bytes).collect::<Result<Vec<T>, _>>() {
        Ok(items) if !items.is_empty() => Ok(items),
        _ => Err(unusable(option, path, io::Error::other("it holds none in PEM form"))),
    }
}

fn unusable(
    option: &str,
    path: &str,
    cause: impl std::error::Error + Send + Sync + 'static,
) -> Error {
    Error::caused_by(ErrorKind::Invalid, cause)
        .context(format!("cannot use the `{option}` file {path:?}"))
}

/// The checks of rustls, with room for a self-signed certificate and for several names.
#[derive(Debug)]
struct Verifier {
    trust: Arc<Trust>,
    proof: Proof,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        asked_for: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        use CertificateError::{NotValidForNameContext, Other, UnknownIssuer};
        use rustls::Error::InvalidCertificate;

        if let Proof::Nothing = self.proof {
            return Ok(ServerCertVerified::assertion());
        }
        let Trust { authorities, named, algorithms } = &*self.trust;
        let is_named = named.iter().any(|it| it == presented);
        let certificate = ParsedCertificate::try_from(presented)?;
        let chain = verify_server_cert_signed_by_trust_anchor(
            &certificate,
            authorities.get_or_init(system_authorities),
            intermediates,
            now,
            algorithms.all,
        );
        match chain {
            // openssl marks a self-signed certificate as an authority's, which rustls refuses from
            // a server. The very certificate that the user named needs no issuer. Its dates have
            // been checked before either of these errors.
            Err(InvalidCertificate(Other(_) | UnknownIssuer)) if is_named => {}
            chain => chain?,
        }
        let Proof::Name(others) = &self.proof else { return Ok(ServerCertVerified::assertion()) };
        if others.iter().any(|name| verify_server_name(&certificate, name).is_ok()) {
            return Ok(ServerCertVerified::assertion());
        }
        match verify_server_name(&certificate, asked_for) {
            // Unless it is told to, openssl puts no name where rustls looks for one.
            Err(InvalidCertificate(NotValidForNameContext { presented: names, .. }))
                if is_named && names.is_empty() => {}
            verdict => verdict?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.trust.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.trust.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.trust.algorithms.supported_schemes()
    }
}
