//! Certificates in a Secret that all replicas share: the user's, or our own.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use podpath_client::api::{Client, Request};
use podpath_objects::object::Kind;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ServingCertificate;

const OUR_KEY: &str = "podpath-certificates.json";
/// For an apiserver whose clock is behind ours.
const BACKDATING: Duration = Duration::from_secs(3600);

pub(super) struct Secret {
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
    /// The certificates in the Secret, oldest first, after adding one if that is due.
    pub(super) async fn certificates(&self, client: &Client) -> Result<Vec<ServingCertificate>> {
        let stored = match client
            .fetch::<Value>(&Request::get(Kind::SECRET.path(&self.namespace, &self.name)))
            .await
        {
            Err(error) if error.is_not_found() => None,
            found => Some(found?),
        };
        let typed = stored.as_ref().map(core::Secret::deserialize).transpose()?;
        let data = typed.and_then(|secret| secret.data).unwrap_or_default();
        let file = |key: &str| data.get(key).map_or(&[][..], |bytes| &bytes.0);
        if data.keys().any(|key| key != OUR_KEY) {
            ensure!(
                !file("tls.crt").is_empty(),
                "it is not empty, so it is never written to, but it has no tls.crt"
            );
            return Ok(vec![ServingCertificate::from_pem(file("tls.crt"), file("tls.key"), file("ca.crt"))?]);
        }
        let mut generations: Vec<Generation> = serde_json::from_slice(file(OUR_KEY)).unwrap_or_default();
        if self.renew(&mut generations, Timestamp::now())? {
            client.send(&self.write(stored, &generations)?).await?;
            tracing::info!(secret = self.name, "made a new certificate");
        }
        let certificate = |one: &Generation| {
            ServingCertificate::from_pem(one.certificate.as_bytes(), one.key.as_bytes(), one.ca.as_bytes())
        };
        generations.iter().filter(|one| one.host == self.host).map(certificate).collect()
    }

    /// A Secret that exists goes back as it came, but for its data.
    fn write(&self, stored: Option<Value>, generations: &[Generation]) -> Result<Request> {
        let data = BTreeMap::from([(OUR_KEY.to_owned(), ByteString(serde_json::to_vec(generations)?))]);
        if let Some(mut stored) = stored {
            stored["data"] = json!(data);
            return Ok(Request::put(Kind::SECRET.path(&self.namespace, &self.name), &stored));
        }
        let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
        let secret = core::Secret { metadata, data: Some(data), ..core::Secret::default() };
        Ok(Request::create(Kind::SECRET.collection(&self.namespace), &secret))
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
        let expires = now.checked_add(self.lifetime)?;
        let epoch = rcgen::date_time_ymd(1970, 1, 1);
        let described = |mut params: CertificateParams, name: String| {
            params.not_before = epoch + now.as_duration().unsigned_abs().saturating_sub(BACKDATING);
            params.not_after = epoch + expires.as_duration().unsigned_abs();
            params.distinguished_name.push(DnType::CommonName, name);
            params
        };
        let mut ca =
            described(CertificateParams::default(), format!("podpath-webhook CA {}", now.as_second()));
        ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(ca, new_key()?)?;
        let key = new_key()?;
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

/// rcgen's default, P-384, makes a handshake cost the server several times as much.
pub(super) fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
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
