//! Running an IPAM plugin other than host-local.

use serde_json::Value;

use crate::program::{find_in, output};
use crate::protocol::{Code, Command, Config, Context, Error, Outcome, Result};

/// Runs `plugin` with this call's config and variables. Only an ADD has a result.
pub(crate) fn run(plugin: &str, command: Command, config: &Config) -> Result<Outcome> {
    let folders = std::env::var("CNI_PATH").unwrap_or_default();
    let missing =
        || Error::new(Code::BadEnvironment, format!("CNI_PATH {folders:?} has no plugin called {plugin}"));
    let mut process = std::process::Command::new(find_in(&folders, plugin).ok_or_else(missing)?);
    let output = output(process.env("CNI_COMMAND", command.name()), &config.original.to_string())
        .cannot(format_args!("run {plugin}"))?;
    let reply: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    if !output.status.success() {
        let complaint = format!(
            "{plugin} ended with {}: {}",
            output.status,
            String::from_utf8_lossy(&output.stderr).trim()
        );
        let said: Vec<_> = ["msg", "details"].iter().filter_map(|key| reply[key].as_str()).collect();
        let message = if said.is_empty() { complaint } else { said.join("; ") };
        return Err(Error { code: reply["code"].as_u64().unwrap_or(Code::Failed as u64), message });
    }
    if command != Command::Add {
        return Ok(Outcome::default());
    }
    Outcome::from_json(&reply)
        .map_err(|error| Error::new(Code::Undecodable, format!("the result of {plugin}: {error}")))
}
