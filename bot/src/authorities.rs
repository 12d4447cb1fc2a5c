//! The operator's own certificate authorities, which are trusted besides the system's.
//!
//! Like the proxy's variables, they hold for the whole process: for every HTTP client and every git command.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, anyhow, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

static OWN: OnceLock<Vec<CertificateDer<'static>>> = OnceLock::new();
static BUNDLE: OnceLock<PathBuf> = OnceLock::new();

/// Call it once, before the first request.
pub fn trust(ca_file: &Path) -> anyhow::Result<()> {
    let read = || {
        ensure!(std::fs::metadata(ca_file)?.is_file(), "it is not a file");
        let certificates: Vec<_> = CertificateDer::pem_file_iter(ca_file)?.collect::<Result<_, _>>()?;
        ensure!(!certificates.is_empty(), "it has no certificate in PEM form, which starts with BEGIN CERTIFICATE");
        for (certificate, number) in certificates.iter().zip(1..) {
            RootCertStore::empty().add(certificate.clone()).map_err(|_| anyhow!("certificate {number} is damaged"))?;
        }
        Ok(certificates)
    };
    let certificates = read().with_context(|| format!("cannot use the CA file {}", ca_file.display()))?;
    OWN.get_or_init(|| certificates);
    Ok(())
}

/// [`trust`], for git too. Git takes one file in place of the system's, so both are written to one in `folder`.
pub fn trust_with_git(ca_file: &Path, folder: &Path) -> anyhow::Result<()> {
    trust(ca_file)?;
    let all = rustls_native_certs::load_native_certs().certs.iter().map(pem).chain(own()).collect::<String>();
    let write = || {
        std::fs::create_dir_all(folder)?;
        let (mut file, path) = (tempfile::NamedTempFile::new_in(folder)?, folder.join("carina-authorities.pem"));
        file.write_all(all.as_bytes())?;
        file.persist(&path)?;
        std::path::absolute(path)
    };
    let path = write().with_context(|| format!("cannot write git's certificates to {}", folder.display()))?;
    BUNDLE.get_or_init(|| path);
    Ok(())
}

/// Each in PEM form.
pub fn own() -> impl Iterator<Item = String> {
    OWN.get().into_iter().flatten().map(pem)
}

/// The second is for a proxy that is itself reached over HTTPS.
pub fn git_variables() -> impl Iterator<Item = (&'static str, &'static PathBuf)> {
    BUNDLE.get().into_iter().flat_map(|path| [("GIT_SSL_CAINFO", path), ("GIT_PROXY_SSL_CAINFO", path)])
}

fn pem(certificate: &CertificateDer<'_>) -> String {
    let lines: String = certificate.chunks(48).map(|bytes| BASE64_STANDARD.encode(bytes) + "\n").collect();
    format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
}
