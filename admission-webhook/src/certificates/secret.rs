//! Certificates in a Secret that all replicas share: the user's, or our own.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use jiff::Timestamp;
use podpath_kit::api::{Client, Request};
use podpath_kit::object::Kind;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Identity;
use crate::json::text;

const KIND: Kind = Kind::new("v1", "Secret", "secrets");
const OUR_KEY: &str = "podpath-certificates.json";
/// For an apiserver whose clock is behind ours.
const BACKDATING: Duration = Duration::from_secs(3600);

pub struct Secret {
    pub namespace: String,
    pub name: String,
    /// What the apiserver calls us.
    pub host: String,
    pub lifetime: Duration,
}

/// A CA and the one certificate that it signed. The CA's key is not kept.
#[derive(Deserialize, Serialize)]
struct Generation {
    host: String,
    made: Timestamp,
    expires: Timestamp,
    ca: String,
    certificate: String,
    key: String,
}

impl Secret {
    /// The identities in the Secret, oldest first, after adding one if that is due.
    pub async fn identities(&self, client: &Client) -> Result<Vec<Identity>> {
        let path = KIND.path(&self.namespace, &self.name);
        let (mut secret, exists) = match client.fetch::<Value>(&Request::get(path.clone())).await {
            Err(error) if error.is_not_found() => (json!({"metadata": {"name": self.name}}), false),
            found => (found?, true),
        };
        let data = |key: &str| BASE64_STANDARD.decode(text(&secret["data"][key])).unwrap_or_default();
        let has_other_keys =
            secret["data"].as_object().is_some_and(|data| data.keys().any(|key| key != OUR_KEY));
        if has_other_keys {
            ensure!(
                !data("tls.crt").is_empty(),
                "it is not empty, so it is never written to, but it has no tls.crt"
            );
            return Ok(vec![Identity::from_pem(&data("tls.crt"), &data("tls.key"), &data("ca.crt"))?]);
        }
        let mut generations: Vec<Generation> = serde_json::from_slice(&data(OUR_KEY)).unwrap_or_default();
        if self.renew(&mut generations, Timestamp::now())? {
            secret["data"] = json!({OUR_KEY: BASE64_STANDARD.encode(serde_json::to_vec(&generations)?)});
            let write = if exists {
                Request::put(path, &secret)
            } else {
                Request::post(KIND.collection(&self.namespace), &secret)
            };
            client.send(&write).await?;
            tracing::info!(secret = self.name, "made a new certificate");
        }
        let identity = |one: &Generation| {
            Identity::from_pem(one.certificate.as_bytes(), one.key.as_bytes(), one.ca.as_bytes())
        };
        generations.iter().filter(|one| one.host == self.host).map(identity).collect()
    }

    /// Adds a generation once the newest has run two thirds of its time. Says whether it did.
    fn renew(&self, generations: &mut Vec<Generation>, now: Timestamp) -> Result<bool> {
        let is_fresh = |one: &Generation| {
            one.host == self.host
                && now.duration_until(one.expires) > one.made.duration_until(one.expires) / 3
        };
        if generations.iter().any(is_fresh) {
            return Ok(false);
        }
        generations.retain(|one| one.expires > now);
        generations.push(self.generation(now).context("cannot make a certificate")?);
        Ok(true)
    }

    fn generation(&self, now: Timestamp) -> Result<Generation> {
        let (expires, epoch) = (now.checked_add(self.lifetime)?, rcgen::date_time_ymd(1970, 1, 1));
        let described = |mut params: CertificateParams, name: String| {
            params.not_before = epoch + now.as_duration().unsigned_abs().saturating_sub(BACKDATING);
            params.not_after = epoch + expires.as_duration().unsigned_abs();
            params.distinguished_name.push(DnType::CommonName, name);
            params
        };
        let mut ca =
            described(CertificateParams::default(), format!("podpath-webhook CA {}", now.as_second()));
        (ca.is_ca, ca.key_usages) =
            (IsCa::Ca(BasicConstraints::Constrained(0)), vec![KeyUsagePurpose::KeyCertSign]);
        let (ca, key) = (CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?, KeyPair::generate()?);
        let mut leaf = described(CertificateParams::new([self.host.clone()])?, "podpath-webhook".to_owned());
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let certificate = leaf.signed_by(&key, &ca)?.pem();
        Ok(Generation {
            host: self.host.clone(),
            made: now,
            expires,
            ca: ca.pem(),
            certificate,
            key: key.serialize_pem(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_generation_is_added_at_two_thirds_and_dropped_once_expired() {
        let lifetime = Duration::from_secs(300);
        let mut secret = Secret { namespace: "n".into(), name: "s".into(), host: "a.n.svc".into(), lifetime };
        let mut generations = Vec::new();
        for (second, renewed, count) in
            [(0, true, 1), (199, false, 1), (200, true, 2), (399, false, 2), (400, true, 2), (9000, true, 1)]
        {
            let now = Timestamp::from_second(second).unwrap();
            assert_eq!(
                (secret.renew(&mut generations, now).unwrap(), generations.len()),
                (renewed, count),
                "{second}"
            );
        }
        secret.host = "b.n.svc".into();
        assert!(secret.renew(&mut generations, Timestamp::from_second(9001).unwrap()).unwrap());
    }
}
