//! Container images, assembled from Debian's packages.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use super::debian::Archive;
use super::download::sha256;

pub(crate) const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";

const NGINX_CONFIG: &str = "\
pid /run/nginx.pid;
error_log stderr notice;
events {}
http {
    access_log /dev/stdout;
    server { listen 80; root /usr/share/nginx/html; }
    include /etc/nginx/conf.d/*.conf;
}
";

pub(crate) fn blob_path(store: &Path, hex_digest: &str) -> PathBuf {
    store.join("blobs").join(hex_digest)
}

/// The file that holds the hexadecimal digest of a tag's manifest.
pub(crate) fn tag_path(store: &Path, repository: &str, tag: &str) -> PathBuf {
    store.join("tags").join(repository).join(tag)
}

pub(super) fn build(archive: &mut Archive, applets: &[String], store: &Path) -> Result<()> {
    eprintln!("  assembling the images nginx, busybox and pause");
    fs::create_dir_all(store.join("blobs"))?;
    let base = layer(store, |root| {
        archive.unpack(&["busybox"], root)?;
        applets.iter().try_for_each(|applet| symlink("busybox", root.join("usr/bin").join(applet)))?;
        for merged in ["bin", "sbin", "lib", "lib64"] {
            fs::create_dir_all(root.join("usr").join(merged))?;
            symlink(format!("usr/{merged}"), root.join(merged))?;
        }
        ["etc", "run", "tmp"].iter().try_for_each(|folder| fs::create_dir_all(root.join(folder)))?;
        fs::write(root.join("etc/passwd"), "root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n")?;
        Ok(fs::write(root.join("etc/group"), "root:x:0:\nnogroup:x:65534:\n")?)
    })?;
    let nginx = layer(store, |root| {
        let in_base = archive.with_libraries(&["busybox"])?;
        for package in archive.with_libraries(&["nginx", "nginx-common"])?.difference(&in_base) {
            archive.unpack_one(package, root)?;
        }
        Ok(fs::write(root.join("etc/nginx/nginx.conf"), NGINX_CONFIG)?)
    })?;
    image(store, "pause", "3.10", &[&base], &["sleep", "inf"])?;
    image(store, "library/busybox", "latest", &[&base], &["sh"])?;
    image(store, "library/nginx", "latest", &[&base, &nginx], &["nginx", "-g", "daemon off;"])
}

fn layer(store: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<Value> {
    let root = tempfile::tempdir_in(store)?;
    fill(root.path())?;
    let mut tar = tar::Builder::new(Vec::new());
    // Owned by root and readable by all, whoever built it and with whatever umask.
    tar.mode(tar::HeaderMode::Deterministic);
    tar.follow_symlinks(false);
    tar.append_dir_all(".", root.path())?;
    if root.path().join("tmp").exists() {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(tar::EntryType::Directory);
        header.set_mode(0o1777);
        header.set_size(0);
        tar.append_data(&mut header, "tmp", std::io::empty())?;
    }
    blob(store, "application/vnd.oci.image.layer.v1.tar", &tar.into_inner()?)
}

fn image(store: &Path, repository: &str, tag: &str, layers: &[&Value], command: &[&str]) -> Result<()> {
    let config = json!({
        "architecture": "amd64",
        "os": "linux",
        "config": {"Cmd": command, "Env": ["PATH=/usr/sbin:/usr/bin"]},
        "rootfs": {"type": "layers", "diff_ids": layers.iter().map(|layer| &layer["digest"]).collect::<Vec<_>>()},
    });
    let config = blob(store, "application/vnd.oci.image.config.v1+json", config.to_string().as_bytes())?;
    let manifest =
        json!({"schemaVersion": 2, "mediaType": MANIFEST_TYPE, "config": config, "layers": layers});
    let manifest = manifest.to_string();
    blob(store, MANIFEST_TYPE, manifest.as_bytes())?;
    fs::create_dir_all(tag_path(store, repository, ""))?;
    Ok(fs::write(tag_path(store, repository, tag), sha256(manifest.as_bytes()))?)
}

/// Stores `content`, and returns its descriptor.
fn blob(store: &Path, media_type: &str, content: &[u8]) -> Result<Value> {
    let digest = sha256(content);
    fs::write(blob_path(store, &digest), content)?;
    Ok(json!({"mediaType": media_type, "digest": format!("sha256:{digest}"), "size": content.len()}))
}
