//! What `make dist` gives, used as someone without the checkout would.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Result, ensure};
use podpath_e2e::admission::{EXAMPLE_POLICIES, typical_pod};
use podpath_e2e::cluster::chart::checkout;
use podpath_e2e::host;
use podpath_e2e::tools::Tools;
use serde_json::Value;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[test]
fn the_archives_match_their_checksums_and_run_when_unpacked() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let tools = Tools::ensure()?.conda().join("bin");
    let sh = |script: &str| {
        let mut command = Command::new("bash");
        command.args(["-euo", "pipefail", "-c", script]).current_dir(&folder).env_clear();
        command.env("PATH", format!("{}:/usr/bin:/bin", tools.display())).env("HOME", folder.path());
        command.env("CHECKOUT", checkout()).env("PLUGIN", host::binary("kubectl-podpath")?);
        let output = command.output()?;
        ensure!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    };
    sh(r#""$CHECKOUT/deploy/scripts/dist-plugin" dist "$PLUGIN"
          RELEASE_URL=https://releases.example/v IMAGE_REPOSITORY=registry.example/podpath "$CHECKOUT/deploy/scripts/dist" dist"#)?;
    assert_eq!(sh("cd dist; sha256sum --check SHA256SUMS")?.lines().count(), 3);

    let manifest: Value = serde_saphyr::from_str(&sh("cat dist/podpath.yaml")?)?;
    let platform = &manifest["spec"]["platforms"][0];
    let archive = format!("kubectl-podpath_{VERSION}_linux_amd64.tar.gz");
    assert_eq!(platform["uri"], format!("https://releases.example/v/{archive}"));
    assert_eq!(platform["sha256"], sh(&format!("sha256sum dist/{archive}"))?[..64]);
    assert_eq!(platform["bin"], "kubectl-podpath");

    let version = sh(&format!(
        "mkdir bin; tar -C bin -xzf dist/{archive}; PATH=$PWD/bin:$PATH kubectl podpath --version"
    ))?;
    assert!(version.contains(VERSION), "{version}");
    for helm in ["helm", "helm3"] {
        let objects =
            sh(&format!("{helm} template podpath dist/podpath-{VERSION}.tgz --kube-version 1.34.3"))?;
        assert!(objects.contains(&format!("registry.example/podpath:{VERSION}")), "{objects}");
    }
    Ok(())
}

#[test]
fn the_images_one_file_is_each_program_that_it_is_called_as() -> Result<()> {
    let called_as = |name: &str| {
        anyhow::Ok(Command::new(host::binary("podpath-image")?).arg0(name).arg("--help").output()?)
    };
    for name in [
        "podpath-controllers",
        "podpath-installer",
        "podpath-node",
        "podpath-spans",
        "podpath-webhook",
        "rust-scheduler",
    ] {
        let alone = Command::new(host::binary(name)?).arg("--help").output()?;
        assert_eq!(called_as(&format!("/usr/local/bin/{name}"))?, alone, "{name}");
    }
    assert_eq!(called_as("another")?.status.code(), Some(2));
    Ok(())
}

/// The file has an allocator of its own, which only real work tries.
#[test]
fn the_images_one_file_gives_the_webhooks_own_verdicts() -> Result<()> {
    let pods = tempfile::NamedTempFile::with_suffix(".json")?;
    std::fs::write(&pods, typical_pod()?.to_string().repeat(200))?;
    let check = |program: &str| {
        let mut command = Command::new(host::binary(program)?);
        command.arg0("podpath-webhook").args(["check", "--diff", "--policies", EXAMPLE_POLICIES]);
        anyhow::Ok(command.arg(pods.path()).output()?)
    };
    let alone = check("podpath-webhook")?;
    assert!(String::from_utf8_lossy(&alone.stdout).contains("200 allowed"), "{alone:?}");
    assert_eq!(check("podpath-image")?, alone);
    Ok(())
}
