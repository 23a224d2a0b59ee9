//! The one place that chooses the cryptography for TLS.

/// Makes aws-lc the provider of rustls for this process, unless the program has chosen one.
///
/// Call it before opening a TLS connection. When a build holds two providers, rustls has no
/// default and panics.
pub fn install_tls_provider() {
    rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
}
