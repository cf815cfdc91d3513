//! One call: which plugin it is for, and what that is to do.

#[cfg(test)]
mod tests;

use std::io::Read;
use std::time::Instant;

use serde_json::Value;

use crate::bridge::{self, Bridge};
use crate::host_local::{Leases, Request};
use crate::loopback;
use crate::portmap::Portmap;
use crate::protocol::{self, Attachment, Code, Command, Config, Error, Outcome, Result, Version};

type Work = Box<dyn FnOnce(&Config) -> Result<Option<Outcome>>>;

#[derive(Clone, Copy, PartialEq)]
enum Plugin {
    /// Bridge and portmap in one process.
    Podpath,
    Bridge,
    HostLocal,
    Portmap,
    Loopback,
    Noop,
}

/// A call that has been read and found good. Nothing has been touched yet.
pub struct Call(Response);

enum Response {
    Answer(Value),
    Work(Box<Config>, Work),
}

impl Call {
    /// Reads a call to the plugin that was run as `program`. An error is the JSON to print.
    pub fn read(
        program: &str,
        variable: impl Fn(&str) -> Option<String>,
        input: impl Read,
    ) -> Result<Self, Value> {
        let command = Command::read(&variable).map_err(|error| error.to_json(Version::NEWEST))?;
        if command == Command::Version {
            return Ok(Self(Response::Answer(protocol::versions(input))));
        }
        let config = Config::read(input).map_err(|(version, error)| error.to_json(version))?;
        let plugin = match program {
            "bridge" => Plugin::Bridge,
            "host-local" => Plugin::HostLocal,
            "portmap" => Plugin::Portmap,
            "loopback" => Plugin::Loopback,
            "noop" => Plugin::Noop,
            _ => Plugin::Podpath,
        };
        let work =
            prepare(plugin, command, &config, variable).map_err(|error| error.to_json(config.version))?;
        Ok(Self(Response::Work(Box::new(config), work)))
    }

    /// Does the work, and returns the JSON to print.
    pub fn perform(self) -> Result<Option<Value>, Value> {
        match self.0 {
            Response::Answer(answer) => Ok(Some(answer)),
            Response::Work(config, work) => match work(&config) {
                Ok(outcome) => Ok(outcome.map(|outcome| outcome.to_json(config.version))),
                Err(error) => Err(error.to_json(config.version)),
            },
        }
    }
}

impl Plugin {
    fn has_bridge(self) -> bool {
        matches!(self, Self::Podpath | Self::Bridge)
    }

    fn has_portmap(self) -> bool {
        matches!(self, Self::Podpath | Self::Portmap)
    }
}

fn silent(work: impl FnOnce(&Config) -> Result<()> + 'static) -> Work {
    Box::new(|config| work(config).map(|()| None))
}

fn prepare(
    plugin: Plugin,
    command: Command,
    config: &Config,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Work> {
    let since = match command {
        Command::Check => Version::WITH_CHECK,
        Command::Status | Command::Gc => Version::WITH_GC,
        _ => config.version,
    };
    if config.version < since {
        let message = format!("{} needs cniVersion {} or later", command.name(), since.as_str());
        return Err(Error::new(Code::IncompatibleVersion, message));
    }
    match command {
        Command::Add => add(plugin, config, Attachment::read(command, variable)?),
        Command::Check => check(plugin, config, Attachment::read(command, variable)?),
        Command::Del => Ok(del(plugin, Attachment::read(command, variable)?)),
        Command::Gc => gc(plugin, config),
        Command::Status | Command::Version => {
            Ok(silent(move |config| if plugin.has_bridge() { bridge::status(config) } else { Ok(()) }))
        }
    }
}

fn needs_previous(config: &Config, what: &str) -> Result<Outcome> {
    config.previous()?.ok_or_else(|| Error::new(Code::BadConfig, format!("{what} needs a prevResult")))
}

fn add(plugin: Plugin, config: &Config, attachment: Attachment) -> Result<Work> {
    let previous = if plugin == Plugin::Portmap {
        Some(needs_previous(config, "portmap")?)
    } else {
        config.previous()?
    };
    let bridge = plugin.has_bridge().then(|| Bridge::read(config, &attachment)).transpose()?;
    let portmap = plugin.has_portmap().then(|| Portmap::read(config)).transpose()?;
    let request = (plugin == Plugin::HostLocal).then(|| Request::read(config, &attachment)).transpose()?;
    let attach = move |config: &Config, attachment: &Attachment| {
        let outcome = match (&bridge, request) {
            (Some(bridge), _) => previous.unwrap_or_default().followed_by(bridge.add(config, attachment)?),
            (_, Some(request)) => request.allocate(attachment, None)?,
            _ if plugin == Plugin::Loopback => previous.unwrap_or(loopback::add(attachment)?),
            _ => previous.unwrap_or_default(),
        };
        if let Some(portmap) = portmap {
            // The first error is the one to report.
            let undo = |_: &Error| _ = bridge.as_ref().map(|_| bridge::del(config, attachment));
            portmap.add(config, attachment, &outcome).inspect_err(undo)?;
        }
        // Last, since whoever looks at nftables just after the agent has changed it is made to wait.
        if let Some(bridge) = &bridge {
            let undo = |_: &Error| _ = detach(plugin, config, attachment);
            bridge.admit(config, attachment, &outcome).inspect_err(undo)?;
        }
        Ok(outcome)
    };
    Ok(Box::new(move |config| {
        let began = Instant::now();
        let outcome = attach(config, &attachment);
        if plugin.has_bridge() {
            crate::span::added(&attachment, began, &outcome);
        }
        outcome.map(Some)
    }))
}

fn check(plugin: Plugin, config: &Config, attachment: Attachment) -> Result<Work> {
    let bridge = plugin.has_bridge().then(|| Bridge::read(config, &attachment)).transpose()?;
    let portmap = plugin.has_portmap().then(|| Portmap::read(config)).transpose()?;
    let previous = if bridge.is_some() || portmap.is_some() {
        needs_previous(config, "CHECK")?
    } else {
        Outcome::default()
    };
    Ok(silent(move |config| {
        bridge.map_or(Ok(()), |bridge| bridge.check(config, &attachment, &previous))?;
        portmap.map_or(Ok(()), |portmap| portmap.check(config, &attachment, &previous))?;
        match plugin {
            Plugin::HostLocal => Leases::of(config)?.check(&attachment.id),
            Plugin::Loopback => loopback::check(&attachment),
            _ => Ok(()),
        }
    }))
}

/// Refuses no key, since a pod must be able to end whatever the config has become. Each part is tried.
fn del(plugin: Plugin, attachment: Attachment) -> Work {
    silent(move |config| {
        if plugin.has_bridge() {
            clear_up_after_the_dead(plugin, config);
        }
        detach(plugin, config, &attachment)
    })
}

fn detach(plugin: Plugin, config: &Config, attachment: &Attachment) -> Result<()> {
    let ports = if plugin.has_portmap() { crate::portmap::del(config, &attachment.id) } else { Ok(()) };
    ports.and(match plugin {
        Plugin::Podpath | Plugin::Bridge => bridge::del(config, attachment),
        Plugin::HostLocal => Leases::of(config)?.release(&attachment.id),
        Plugin::Loopback => loopback::del(attachment),
        Plugin::Portmap | Plugin::Noop => Ok(()),
    })
}

/// containerd never calls GC, and sends no DEL for a pod whose ADD it did not live to record.
/// Other pods' leftovers are no reason for this one not to end.
fn clear_up_after_the_dead(plugin: Plugin, config: &Config) {
    let forget_ports =
        |dead: &[_]| if plugin.has_portmap() { crate::portmap::forget(config, dead) } else { Ok(()) };
    if let Err(error) = bridge::reclaim(config, forget_ports) {
        eprintln!("cannot reclaim dead leases: {}", error.message);
    }
}

fn gc(plugin: Plugin, config: &Config) -> Result<Work> {
    let valid = config.valid_attachments()?;
    Ok(silent(move |config| {
        let ports = if plugin.has_portmap() { crate::portmap::gc(config, &valid) } else { Ok(()) };
        ports.and(match plugin {
            Plugin::Podpath | Plugin::Bridge => bridge::gc(config, &valid),
            Plugin::HostLocal => Leases::of(config)?.keep_only(&valid, |_| Ok(())),
            _ => Ok(()),
        })
    }))
}
