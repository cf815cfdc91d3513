//! Client certificates.

use anyhow::Result;
use base64::prelude::*;
use podpath_e2e::cluster::{self, Spec};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair,
    PKCS_ECDSA_P256_SHA256, PublicKeyData, SigningKey,
};
use serde_json::json;

use super::{Admin, Case, Program, assert_all_connect, credential, exec};

const AUTHORITY: &str = "clients";
const SEQUENCE: u8 = 0x30;

fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let length = match content.len() {
        short @ ..128 => vec![short as u8],
        long @ ..256 => vec![0x81, long as u8],
        longer => vec![0x82, (longer >> 8) as u8, longer as u8],
    };
    [&[tag][..], &length, &content].concat()
}

/// As `openssl x509 -req` makes one: with no version, and no extension. rcgen makes only version 3.
fn of_version_1(key: &KeyPair, authority: &KeyPair) -> Result<String> {
    let attribute = |kind: u8, value: &str| {
        der(0x31, &[&der(SEQUENCE, &[&[6, 3, 0x55, 4, kind], &der(0x0c, &[value.as_bytes()])])])
    };
    let ecdsa_with_sha256 = der(SEQUENCE, &[&[6, 8, 0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3, 2]]);
    let serial = [2, 1, 1];
    let issuer = der(SEQUENCE, &[&attribute(3, AUTHORITY)]);
    let validity = der(SEQUENCE, &[&der(0x17, &[b"200101000000Z"]), &der(0x18, &[b"21000101000000Z"])]);
    let subject = der(SEQUENCE, &[&attribute(10, "system:masters"), &attribute(3, "admin")]);
    let public_key = key.subject_public_key_info();
    let signed = der(SEQUENCE, &[&serial, &ecdsa_with_sha256, &issuer, &validity, &subject, &public_key]);
    let whole = der(SEQUENCE, &[&signed, &ecdsa_with_sha256, &der(3, &[&[0], &authority.sign(&signed)?])]);
    Ok(format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", BASE64_STANDARD.encode(whole)))
}

#[test]
fn the_certificates_that_kubectl_takes_connect() -> Result<()> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name = DistinguishedName::new();
    authority.distinguished_name.push(DnType::CommonName, AUTHORITY);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?)?;
    let folder = tempfile::tempdir()?;
    let trusted = folder.path().join("clients.crt");
    std::fs::write(&trusted, authority.pem())?;

    let key = KeyPair::generate()?;
    let old = of_version_1(&key, authority.key())?;
    let mut new = CertificateParams::default();
    new.distinguished_name.push(DnType::OrganizationName, "system:masters");
    let new = new.signed_by(&key, &authority)?.pem();
    let key = key.serialize_pem();

    let spec =
        Spec { apiserver_flags: vec![format!("--client-ca-file={}", trusted.display())], ..Spec::default() };
    cluster::test(spec, async |cluster| {
        let admin = Admin::of(cluster)?;
        let inline = |name, certificate: &str, key: &str| {
            let [certificate, key] = [certificate, key].map(|pem| BASE64_STANDARD.encode(pem));
            Case::new(
                name,
                admin.with_user(json!({"client-certificate-data": certificate, "client-key-data": key})),
            )
        };
        let parameters = "-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n";
        let cases = [
            inline("version 1", &old, &key),
            inline("version 3", &new, &key),
            inline("a chain", &(old.clone() + &authority.pem()), &key),
            inline(
                "text around",
                &format!("Certificate:\n    Data:\n{new}"),
                &format!("{parameters}{}", key.trim()),
            ),
            Case::new(
                "one file",
                admin.with_user(json!({"client-certificate": "both", "client-key": "both"})),
            )
            .file(".kube/both", format!("{key}{old}").replace('\n', "\r\n")),
            Case::new("from a credential plugin", admin.with_user(exec("cat answer")))
                .file("answer", credential(json!({"clientCertificateData": new, "clientKeyData": key}))),
        ];
        let mismatched = inline("another key", &new, &KeyPair::generate()?.serialize_pem());
        let (_, refusal) = mismatched.run(cluster, Program::Plugin).await?;
        assert_all_connect(cluster, cases).await?;
        assert!(refusal.contains("client-key is not the key of client-certificate"), "{refusal}");
        Ok(())
    });
    Ok(())
}

#[test]
fn a_servers_own_certificate_may_be_the_authority() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut flags = Vec::new();
    let mut self_signed = |name: &str, last_year| {
        let mut params = CertificateParams::new([name.to_owned()])?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        let key = KeyPair::generate()?;
        let pem = params.self_signed(&key)?.pem();
        let file = folder.path().join(name);
        std::fs::write(&file, key.serialize_pem() + &pem)?;
        flags.push(format!("--tls-sni-cert-key={0},{0}:{name},alias.{name}", file.display()));
        anyhow::Ok(pem)
    };
    let [current, expired] = [self_signed("current.test", 2100)?, self_signed("expired.test", 2020)?];
    cluster::test(Spec { apiserver_flags: flags, ..Spec::default() }, async |cluster| {
        let admin = Admin::of(cluster)?;
        let issued = std::fs::read_to_string(cluster.file("pki/apiserver.crt"))?;
        for (name, pinned, server, connects) in [
            ("a CA's", &current, "current.test", true),
            ("issued by another", &issued, "localhost", true),
            ("expired", &expired, "expired.test", false),
            ("for another name", &current, "alias.current.test", false),
            ("another server's", &issued, "current.test", false),
        ] {
            let settings = json!({"certificate-authority-data": BASE64_STANDARD.encode(pinned), "tls-server-name": server});
            let case = Case::new(name, admin.with_cluster(settings));
            for program in [Program::Kubectl, Program::Plugin] {
                let (has_connected, log) = case.run(cluster, program).await?;
                assert_eq!(has_connected, connects, "{name}: {program:?}: {log}");
            }
        }
        Ok(())
    });
    Ok(())
}
