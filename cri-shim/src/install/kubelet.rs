//! The node's kubelet: where it takes its flags from, which runtime it uses, and whether it is healthy.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::systemd::{property, systemctl};
use super::{RUNTIME_SOCKET, socket_path};

const UNIT: &str = "kubelet.service";
/// Debian's and kind's, and that of RPM systems.
const FLAG_FILES: [&str; 2] = ["/etc/default/kubelet", "/etc/sysconfig/kubelet"];
/// kubelet answers `/healthz` a moment before it has finished starting, and may yet exit.
const STEADY: Duration = Duration::from_secs(3);

/// The file whose `KUBELET_EXTRA_ARGS` end kubelet's command line.
pub(super) fn flag_file() -> Result<PathBuf> {
    ensure!(property(UNIT, "LoadState")? == "loaded", "this machine has no {UNIT}");
    let takes_extra = property(UNIT, "ExecStart")?.contains("$KUBELET_EXTRA_ARGS");
    ensure!(takes_extra, "{UNIT} does not use $KUBELET_EXTRA_ARGS, as kubeadm's and kind's do");
    let files = property(UNIT, "EnvironmentFiles")?;
    let file = files.split_whitespace().rfind(|file| FLAG_FILES.contains(file));
    file.map(Into::into).with_context(|| format!("{UNIT} reads neither {}", FLAG_FILES.join(" nor ")))
}

/// Whether the unit gives the variable a value that a new line in the file would hide.
pub(super) fn has_other_extra_arguments() -> Result<bool> {
    let pid = property(UNIT, "MainPID")?;
    let environment = std::fs::read(format!("/proc/{pid}/environ")).context("kubelet is not running")?;
    let mut values =
        environment.split(|byte| *byte == 0).filter_map(|pair| pair.strip_prefix(b"KUBELET_EXTRA_ARGS="));
    Ok(values.any(|value| !value.trim_ascii().is_empty()))
}

/// A kubelet process.
#[derive(Debug, PartialEq)]
pub(super) struct Running {
    pid: String,
    pub runtime: PathBuf,
    /// Only if images do not come from `runtime`.
    pub image_service: Option<PathBuf>,
    healthz: SocketAddr,
}

impl Running {
    pub(super) fn find() -> Result<Self> {
        let pid = property(UNIT, "MainPID")?;
        let command =
            std::fs::read_to_string(format!("/proc/{pid}/cmdline")).context("kubelet is not running")?;
        let words: Vec<_> = command.split('\0').collect();
        let read =
            |path| anyhow::Ok(podpath_manifests::settings(&std::fs::read(path)?)?.pop().unwrap_or_default());
        let config =
            flag(&words, "--config").map(|path| read(path).with_context(|| format!("cannot read {path}")));
        Self::described(pid, &words, &config.transpose()?.unwrap_or_default())
    }

    fn described(pid: String, words: &[&str], config: &Value) -> Result<Self> {
        let setting = |name, key: &str| {
            let in_file =
                config.get(key).map(|value| value.as_str().map_or_else(|| value.to_string(), Into::into));
            flag(words, name).map(String::from).or(in_file).filter(|value| !value.is_empty())
        };
        let runtime = setting("--container-runtime-endpoint", "containerRuntimeEndpoint");
        let image_service = setting("--image-service-endpoint", "imageServiceEndpoint");
        let port = setting("--healthz-port", "healthzPort").map_or(Ok(10248), |port| port.parse())?;
        ensure!(port != 0, "kubelet's healthz port is off, so its health cannot be checked");
        let address = setting("--healthz-bind-address", "healthzBindAddress");
        Ok(Self {
            pid,
            runtime: socket_path(runtime.as_deref().unwrap_or(RUNTIME_SOCKET))?,
            image_service: image_service.as_deref().map(socket_path).transpose()?,
            healthz: SocketAddr::new(address.as_deref().unwrap_or("127.0.0.1").parse()?, port),
        })
    }

    fn check_health(&self) -> Result<()> {
        let patience = Duration::from_secs(2);
        let mut reply = String::new();
        let mut stream = TcpStream::connect_timeout(&self.healthz, patience)?;
        stream.set_read_timeout(Some(patience))?;
        stream.write_all(b"GET /healthz HTTP/1.0\r\n\r\n")?;
        stream.take(4096).read_to_string(&mut reply)?;
        ensure!(
            reply.split(' ').nth(1) == Some("200"),
            "it answers {:?}",
            reply.lines().next().unwrap_or_default()
        );
        Ok(())
    }
}

/// Waits until one kubelet process is healthy.
pub(super) fn until_healthy(timeout: Duration) -> Result<Running> {
    super::retry(timeout, || {
        let running = Running::find()?;
        running.check_health().with_context(|| format!("kubelet's /healthz at {}", running.healthz))?;
        Ok(running)
    })
}

/// Restarts kubelet, which leaves its pods running, and waits until it has been healthy for a while.
pub(super) fn restart(timeout: Duration) -> Result<Running> {
    systemctl(&["restart", UNIT])?;
    let mut first_seen = (String::new(), Instant::now());
    super::retry(timeout, || {
        let running = until_healthy(Duration::ZERO)?;
        if running.pid != first_seen.0 {
            first_seen = (running.pid.clone(), Instant::now());
        }
        ensure!(first_seen.1.elapsed() >= STEADY, "kubelet has not stayed up for {STEADY:?}");
        Ok(running)
    })
}

/// The last value given for the flag.
fn flag<'a>(words: &[&'a str], name: &str) -> Option<&'a str> {
    (0..words.len()).rev().find_map(|index| match words[index].strip_prefix(name)? {
        "" => words.get(index + 1).copied(),
        rest => rest.strip_prefix('='),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_last_flag_beats_the_file_and_the_file_the_default() {
        let config = json!({"containerRuntimeEndpoint": "unix:///file.sock", "healthzPort": 1});
        for (line, config, runtime, port) in [
            ("kubelet", &Value::Null, RUNTIME_SOCKET, 10248),
            ("kubelet --config-dir=/a", &config, "/file.sock", 1),
            (
                "kubelet --container-runtime-endpoint=/a --container-runtime-endpoint unix:///b",
                &config,
                "/b",
                1,
            ),
        ] {
            let running =
                Running::described(String::new(), &line.split(' ').collect::<Vec<_>>(), config).unwrap();
            assert_eq!((running.runtime, running.healthz.port()), (runtime.into(), port), "{line}");
        }
    }
}
