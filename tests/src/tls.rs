//! A certificate authority that only the servers under test trust.

use std::sync::{Arc, LazyLock};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{ServerConfig, pki_types::PrivatePkcs8KeyDer};
use tokio_rustls::TlsAcceptor;

static AUTHORITY: LazyLock<CertifiedIssuer<KeyPair>> = LazyLock::new(|| {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "Switchboard test authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
});

pub(crate) fn authority_pem() -> String {
    AUTHORITY.pem()
}

/// What a receiver at `localhost` presents.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Certificate {
    Trusted,
    SelfSigned,
    Expired,
    ForAnotherName,
}

impl Certificate {
    pub(crate) fn acceptor(self) -> TlsAcceptor {
        let name = if self == Self::ForAnotherName { "another.invalid" } else { "localhost" };
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        if self == Self::Expired {
            params.not_after = rcgen::date_time_ymd(2020, 1, 1);
        }
        let key = KeyPair::generate().unwrap();
        let certificate = if self == Self::SelfSigned {
            params.self_signed(&key)
        } else {
            params.signed_by(&key, &AUTHORITY)
        };
        #[expect(deprecated, reason = "the provider that the product uses")]
        let provider = rustls::crypto::ring::default_provider();
        let config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(
                vec![certificate.unwrap().der().clone()],
                PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
            );
        Arc::new(config.unwrap()).into()
    }
}
