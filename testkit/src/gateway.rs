//! A company's proxy: it takes `CONNECT`, demands a password, and opens TLS with a certificate of its own authority.
//!
//! It leads only to the stand-ins that it was given, under names that resolve nowhere.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;

pub const PROXY_PASSWORD: &str = "the-proxys-password";

/// It stops when dropped.
pub struct Gateway {
    /// With the user and the password.
    pub url: String,
    /// In PEM form.
    pub authority: String,
    _runtime: Runtime,
}

impl Gateway {
    /// `hosts` are names such as `github.test`, each with the `http://` URL that stands behind it.
    pub fn start(hosts: &[(&str, &str)]) -> Gateway {
        let address = |url: &str| url.trim_start_matches("http://").split('/').next().unwrap_or_default().to_owned();
        let routes = BTreeMap::from_iter(hosts.iter().map(|(name, url)| (format!("{name}:443"), address(url))));
        let (authority, acceptor) = certificates(hosts.iter().map(|(name, _)| (*name).to_owned()).collect());
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.expect("a runtime");
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).expect("a free port");
        let url = format!("http://carina:{PROXY_PASSWORD}@{}", listener.local_addr().expect("a bound socket"));
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(tunnel(stream, routes.clone(), acceptor.clone()));
            }
        });
        Gateway { url, authority, _runtime: runtime }
    }
}

fn certificates(names: Vec<String>) -> (String, TlsAcceptor) {
    let make = || {
        let (mut authority, authority_key) = (CertificateParams::default(), KeyPair::generate()?);
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "The gateway's authority");
        let own = authority.self_signed(&authority_key)?;
        let key = KeyPair::generate()?;
        let leaf = CertificateParams::new(names)?.signed_by(&key, &Issuer::new(authority, authority_key))?;
        Ok::<_, rcgen::Error>((own, leaf, PrivatePkcs8KeyDer::from(key.serialize_der())))
    };
    let (authority, leaf, key) = make().expect("certificates");
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().expect("a provider that has them");
    let config = config.with_no_client_auth().with_single_cert(vec![leaf.into()], key.into());
    let pem = format!(
        "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
        BASE64_STANDARD.encode(authority.der())
    );
    (pem, Arc::new(config.expect("a key that fits")).into())
}

async fn tunnel(mut client: TcpStream, routes: BTreeMap<String, String>, acceptor: TlsAcceptor) -> io::Result<()> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(client.read_u8().await?.into());
    }
    if !head.contains(&format!("Basic {}", BASE64_STANDARD.encode(format!("carina:{PROXY_PASSWORD}")))) {
        let demand = "HTTP/1.1 407 Proxy Authentication Required\r\nProxy-Authenticate: Basic realm=\"gateway\"";
        return client
            .write_all(format!("{demand}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n").as_bytes())
            .await;
    }
    let Some(address) = head.strip_prefix("CONNECT ").and_then(|rest| routes.get(rest.split(' ').next()?)) else {
        return client.write_all(b"HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Length: 0\r\n\r\n").await;
    };
    client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
    let (mut client, mut server) = (acceptor.accept(client).await?, TcpStream::connect(address).await?);
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}
