//! Addresses from fixed ranges, recorded on disk exactly as the stock host-local plugin does.

mod ranges;
mod store;

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use ipnet::IpNet;
use serde::Deserialize;

use self::ranges::{RangeSet, RangeSettings};
use self::store::Store;
use crate::protocol::{Attachment, Code, Config, Context, Error, Result, Route};

const NOT_BUILT: [&str; 5] =
    ["ipam.subnet", "ipam.resolvConf", "runtimeConfig.ipRanges", "runtimeConfig.ips", "args.cni.ips"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Section {
    ipam: Settings,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    r#type: String,
    ranges: Vec<Vec<RangeSettings>>,
    routes: Vec<Route>,
    #[serde(rename = "datadir")]
    data_dir: Option<PathBuf>,
}

impl Settings {
    fn read(config: &Config) -> Result<Self> {
        match config.parse::<Section>()?.ipam {
            settings if settings.r#type == "host-local" => Ok(settings),
            settings => Err(Error::unsupported(format!("ipam.type {:?}", settings.r#type))),
        }
    }

    fn folder(&self, config: &Config) -> PathBuf {
        let given = self.data_dir.as_deref().filter(|folder| !folder.as_os_str().is_empty());
        given.unwrap_or(Path::new("/var/lib/cni/networks")).join(&config.network)
    }
}

#[derive(Debug, PartialEq)]
pub struct Lease {
    pub address: IpNet,
    pub gateway: IpAddr,
}

/// A checked `ipam` section.
pub struct Ipam {
    pub routes: Vec<Route>,
    sets: Vec<RangeSet>,
    folder: PathBuf,
}

impl Ipam {
    pub fn read(config: &Config) -> Result<Self> {
        config.refuse(&NOT_BUILT)?;
        let settings = Settings::read(config)?;
        Ok(Self {
            sets: RangeSet::check_all(&settings.ranges)?,
            folder: settings.folder(config),
            routes: settings.routes,
        })
    }

    /// One address from each range set, or none at all.
    pub fn allocate(&self, attachment: &Attachment) -> Result<Vec<Lease>> {
        let action = || format!("use {}", self.folder.display());
        let store = Store::lock(&self.folder).cannot(action())?;
        if let Some(held) = store.held_by(attachment).cannot(action())?.first() {
            let container = &attachment.container;
            let message =
                format!("{held} has been allocated to {container}, duplicate allocation is not allowed");
            return Err(Error::new(Code::Failed, message));
        }
        let lease_from = |(position, set): (usize, &RangeSet)| {
            for lease in set.candidates(store.cursor(position)) {
                if store.reserve(lease.address.addr(), attachment, position).cannot(action())? {
                    return Ok(lease);
                }
            }
            Err(Error::new(Code::Failed, format!("no IP addresses available in range set: {set}")))
        };
        self.sets
            .iter()
            .enumerate()
            .map(lease_from)
            .collect::<Result<_>>()
            .inspect_err(|_| drop(store.release(attachment)))
    }
}

pub fn release(attachment: &Attachment, config: &Config) -> Result<()> {
    let folder = Settings::read(config)?.folder(config);
    if !folder.exists() {
        return Ok(());
    }
    Store::lock(&folder)
        .and_then(|store| store.release(attachment))
        .cannot(format_args!("use {}", folder.display()))
}
