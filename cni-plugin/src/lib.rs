//! A CNI plugin: a bridge with host-local addresses, and loopback.
//!
//! [`protocol`] turns a call into checked values before anything is touched. The plugins then work through
//! blocking [`netlink`], with no runtime, since a process lives for one call.

pub mod bridge;
pub mod host_local;
pub mod loopback;
pub mod netlink;
mod pod;
pub mod protocol;

use std::io::Read;

use serde_json::Value;

use self::protocol::{Attachment, Command, Config, Error, Result};

/// Answers one call to the plugin that was run as `program`, with what belongs on standard output.
pub fn run(
    program: &str,
    variable: impl Fn(&str) -> Option<String>,
    input: impl Read,
) -> Result<Option<Value>, Value> {
    let command = Command::read(&variable).map_err(|error| error.to_json(None))?;
    if command == Command::Version {
        return Ok(Some(protocol::versions()));
    }
    let config = Config::read(input).map_err(|error| error.to_json(None))?;
    Attachment::read(command, &variable)
        .and_then(|attachment| dispatch(program, command, &attachment, &config))
        .map_err(|error| error.to_json(Some(config.version)))
}

fn dispatch(
    program: &str,
    command: Command,
    attachment: &Attachment,
    config: &Config,
) -> Result<Option<Value>> {
    match (program, command) {
        ("host-local" | "portmap" | "noop", _) => Err(Error::unsupported(format!("running as {program}"))),
        ("loopback", Command::Add) => loopback::add(attachment, config).map(Some),
        // The interface goes with its namespace.
        ("loopback", Command::Del) => Ok(None),
        (_, Command::Add) => Ok(Some(bridge::add(attachment, config)?.to_json(config.version))),
        (_, Command::Del) => bridge::del(attachment, config).map(|()| None),
        (_, other) => Err(Error::unsupported(format!("CNI_COMMAND {}", format!("{other:?}").to_uppercase()))),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_bad_call_is_refused_with_its_code_and_cause() {
        let with = |key: &str, value: Value| {
            let mut config = json!({"cniVersion": "1.0.0", "name": "pods", "ipam": {"type": "host-local"}});
            config[key] = value;
            config.to_string()
        };
        let plain = with("mtu", json!(null));
        for (program, (name, value), config, code, cause) in [
            ("podpath-cni", ("CNI_COMMAND", "MOVE"), plain.clone(), 4, "MOVE"),
            ("podpath-cni", ("CNI_COMMAND", "CHECK"), plain.clone(), 2, "CHECK"),
            ("podpath-cni", ("CNI_IFNAME", "a/b"), plain.clone(), 4, "CNI_IFNAME"),
            ("podpath-cni", ("CNI_CONTAINERID", ""), plain.clone(), 4, "CNI_CONTAINERID"),
            ("podpath-cni", ("CNI_ARGS", "IP=10.0.0.9"), plain.clone(), 2, "IP in CNI_ARGS"),
            ("portmap", ("", ""), plain.clone(), 2, "portmap"),
            ("bridge", ("", ""), "{".to_owned(), 6, "not JSON"),
            ("bridge", ("", ""), with("cniVersion", json!("9.0.0")), 1, "9.0.0"),
            ("bridge", ("", ""), with("name", json!("../etc")), 7, "../etc"),
            ("bridge", ("", ""), with("IPMASQ", json!(true)), 2, "ipMasq"),
            ("bridge", ("", ""), with("ipam", json!({"type": "dhcp"})), 2, "dhcp"),
            ("bridge", ("", ""), format!("\u{feff}{plain}\r\n"), 7, "no range"),
        ] {
            let variables = [
                (name, value),
                ("CNI_COMMAND", "ADD"),
                ("CNI_CONTAINERID", "abc"),
                ("CNI_IFNAME", "eth0"),
                ("CNI_NETNS", "/nonexistent"),
            ];
            let variable = |name: &str| {
                variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string())
            };
            let error = run(program, variable, config.as_bytes()).unwrap_err();
            assert!(
                error["code"] == code && error["msg"].as_str().unwrap().contains(cause),
                "{cause}: {error}"
            );
        }
    }
}
