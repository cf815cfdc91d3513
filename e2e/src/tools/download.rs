//! Downloads, with progress and checksums.

use std::io::{IsTerminal, Read};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ureq::tls::{RootCerts, TlsConfig};

const ATTEMPTS: u32 = 3;
const STEP_BYTES: u64 = 1 << 20;

pub(super) struct Downloader(ureq::Agent);

impl Downloader {
    pub(super) fn new() -> Self {
        // Fails only if a provider is installed already, which serves as well.
        let _ = podpath_client::api::crypto_provider().install_default();
        let config = ureq::Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .timeout_connect(Some(Duration::from_secs(20)))
            .timeout_recv_response(Some(Duration::from_secs(120)))
            .timeout_recv_body(Some(Duration::from_secs(1200)));
        Self(config.build().into())
    }

    pub(super) fn get_checked(&self, label: &str, url: &str, expected: &str) -> Result<Vec<u8>> {
        let bytes = self.get(label, url)?;
        let found = sha256(&bytes);
        ensure!(found == expected, "{url} has SHA-256 {found}, not {expected}");
        Ok(bytes)
    }

    pub(super) fn get(&self, label: &str, url: &str) -> Result<Vec<u8>> {
        let mut attempt = 1;
        loop {
            match self.get_once(label, url) {
                Err(error) if attempt < ATTEMPTS && !matches!(error, ureq::Error::StatusCode(..500)) => {
                    eprintln!("  {label}: {error}; trying again");
                    attempt += 1;
                }
                outcome => return outcome.with_context(|| format!("cannot download {url}")),
            }
        }
    }

    fn get_once(&self, label: &str, url: &str) -> Result<Vec<u8>, ureq::Error> {
        let body = self.0.get(url).call()?.into_body();
        let total = body.content_length().filter(|_| std::io::stderr().is_terminal());
        let mut reader = body.into_reader();
        let mut bytes = Vec::new();
        while reader.by_ref().take(STEP_BYTES).read_to_end(&mut bytes)? > 0 {
            if let Some(total) = total {
                eprint!("  {label:<56} {:>6}%\r", 100 * bytes.len() as u64 / total.max(1));
            }
        }
        eprintln!("  {label:<56} {:>6.1} MB", bytes.len() as f64 / 1e6);
        Ok(bytes)
    }
}

pub(super) fn sha256(bytes: &[u8]) -> String {
    ring::digest::digest(&ring::digest::SHA256, bytes)
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
