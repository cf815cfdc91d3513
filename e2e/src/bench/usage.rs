//! What a process has cost so far.

use std::time::Duration;

use anyhow::{Context, Result};
use nix::time::{clock_getcpuclockid, clock_gettime};
use nix::unistd::Pid;

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// User and system time, of all its threads.
    pub cpu: Duration,
    pub resident_mib: f64,
    pub peak_resident_mib: f64,
}

impl Usage {
    pub fn of(pid: u32) -> Result<Self> {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
        let mib = |field: &str| {
            let kib = status
                .lines()
                .find_map(|line| line.strip_prefix(field)?.strip_suffix(" kB")?.trim().parse::<f64>().ok());
            kib.map(|kib| kib / 1024.0).with_context(|| format!("process {pid} has no {field}"))
        };
        let cpu = clock_gettime(clock_getcpuclockid(Pid::from_raw(pid.try_into()?))?)?.into();
        Ok(Self { cpu, resident_mib: mib("VmRSS:")?, peak_resident_mib: mib("VmHWM:")? })
    }
}
