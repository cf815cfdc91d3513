//! podpath's image from this build, so that the chart's own pods and hooks run on the local cluster.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::json;
use tar::{Builder, EntryType, Header};

use super::Cluster;
use crate::host::{self, stdout_of};

/// The chart's default image.
const NAME: &str = concat!("docker.io/library/podpath:", env!("CARGO_PKG_VERSION"));
const FILES: [&str; 2] = ["podpath-image", "podpath-cni"];
const LINKS: [&str; 6] = [
    "podpath-controllers",
    "podpath-installer",
    "podpath-node",
    "podpath-spans",
    "podpath-webhook",
    "rust-scheduler",
];
/// A test build is linked dynamically. These are a node's own copies.
const LIBRARIES: [&str; 4] = ["ld-linux-x86-64.so.2", "libc.so.6", "libgcc_s.so.1", "libm.so.6"];

impl Cluster {
    /// Puts the image on every node. It lacks the shim, since no node here has systemd.
    pub fn load_image(&self) -> Result<()> {
        let layer = self.write_layer()?;
        let digest = stdout_of("sha256sum", Command::new("sha256sum").arg(&layer).output()?)?;
        let config = json!({
            "architecture": "amd64",
            "os": "linux",
            "config": {"Env": ["PATH=/usr/local/bin", "LD_LIBRARY_PATH=/lib64"], "User": "65532:65532"},
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{digest:.64}")]},
        });
        let manifest = json!([{"Config": "config.json", "RepoTags": [NAME], "Layers": ["layer.tar"]}]);
        for node in self.nodes() {
            let mut archive = Builder::new(File::create(node.path("/tmp/image.tar"))?);
            for (name, content) in
                [("config.json", config.to_string()), ("manifest.json", manifest.to_string())]
            {
                archive.append_data(
                    &mut header(EntryType::Regular, content.len() as u64),
                    name,
                    content.as_bytes(),
                )?;
            }
            append(&mut archive, "layer.tar", &layer)?;
            archive.finish()?;
            node.run(&["ctr", "--namespace=k8s.io", "images", "import", "/tmp/image.tar"])?;
            std::fs::remove_file(node.path("/tmp/image.tar"))?;
        }
        Ok(std::fs::remove_file(layer)?)
    }

    fn write_layer(&self) -> Result<PathBuf> {
        let path = self.file("layer.tar");
        let mut layer = Builder::new(File::create(&path)?);
        for folder in ["lib64", "usr", "usr/local", "usr/local/bin"] {
            layer.append_data(&mut header(EntryType::Directory, 0), folder, std::io::empty())?;
        }
        let stripped = self.file("stripped");
        for file in FILES {
            stdout_of(
                "strip",
                Command::new("strip").arg("-o").arg(&stripped).arg(host::binary(file)?).output()?,
            )?;
            append(&mut layer, &format!("usr/local/bin/{file}"), &stripped)?;
        }
        std::fs::remove_file(stripped)?;
        for link in LINKS {
            layer.append_link(
                &mut header(EntryType::Symlink, 0),
                format!("usr/local/bin/{link}"),
                FILES[0],
            )?;
        }
        for library in LIBRARIES {
            let source = self.nodes()[0].path(&format!("/usr/lib/x86_64-linux-gnu/{library}"));
            append(&mut layer, &format!("lib64/{library}"), &source)?;
        }
        layer.finish()?;
        Ok(path)
    }
}

fn header(kind: EntryType, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(0o755);
    header.set_size(size);
    header
}

fn append(archive: &mut Builder<File>, name: &str, source: &Path) -> Result<()> {
    let file = File::open(source)?;
    Ok(archive.append_data(&mut header(EntryType::Regular, file.metadata()?.len()), name, file)?)
}
