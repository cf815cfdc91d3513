//! A node's cgroups, v1 or v2. They nest under the caller's, so that the caller's limits still hold.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::sched::{CloneFlags, unshare};
use serde::{Deserialize, Serialize};

use super::rootfs::mount_new;

const MOUNT_POINT: &str = "/sys/fs/cgroup";
/// kubelet does not start without these.
const NEEDED_V2: [&str; 3] = ["cpu", "memory", "pids"];
/// In v2 a group holds processes or hands out controllers, never both, so a node's daemons live in here.
const DAEMONS_V2: &str = "daemons";

#[derive(Debug, PartialEq, Deserialize, Serialize)]
struct Hierarchy {
    mount_point: PathBuf,
    /// What a v1 hierarchy is mounted with, such as `cpu,cpuacct`; empty for v2.
    controllers: String,
    group: PathBuf,
}

impl Hierarchy {
    /// v2 with the controllers, and not just beside v1 hierarchies that have them.
    fn is_unified(&self) -> bool {
        self.controllers.is_empty() && self.mount_point == Path::new(MOUNT_POINT)
    }
}

/// The group that a node gets in each hierarchy.
#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Plan(Vec<Hierarchy>);

impl Plan {
    pub(super) fn new(name: &str) -> Result<Self> {
        let mounts = fs::read_to_string("/proc/self/mountinfo")?;
        let groups = fs::read_to_string("/proc/self/cgroup")?;
        let mut hierarchies = own_groups(&mounts, &groups);
        ensure!(!hierarchies.is_empty(), "no cgroup file system is mounted under {MOUNT_POINT}");
        for hierarchy in &mut hierarchies {
            if hierarchy.is_unified() {
                hierarchy.group = nearest_with_controllers(&hierarchy.group)?;
            }
            hierarchy.group.push(name);
        }
        Ok(Self(hierarchies))
    }

    pub(super) fn groups(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|hierarchy| hierarchy.group.as_path())
    }

    /// The groups that a process joins to run on the node.
    pub(super) fn homes(&self) -> Vec<PathBuf> {
        self.0
            .iter()
            .map(|own| if own.is_unified() { own.group.join(DAEMONS_V2) } else { own.group.clone() })
            .collect()
    }

    /// Makes the groups, and makes them the root of all that this process sees.
    pub(super) fn create_and_enter(&self) -> Result<()> {
        for Hierarchy { group, controllers, .. } in &self.0 {
            fs::create_dir(group).with_context(|| format!("cannot create {}", group.display()))?;
            if controllers.split(',').any(|controller| controller == "cpuset") {
                for file in ["cpuset.cpus", "cpuset.mems"] {
                    fs::write(group.join(file), fs::read(group.with_file_name(file))?)?;
                }
            }
            join(group)?;
        }
        unshare(CloneFlags::CLONE_NEWCGROUP)?;
        for Hierarchy { group, .. } in self.0.iter().filter(|hierarchy| hierarchy.is_unified()) {
            fs::create_dir(group.join(DAEMONS_V2))?;
            join(&group.join(DAEMONS_V2))?;
            for controller in fs::read_to_string(group.join("cgroup.controllers"))?.split_whitespace() {
                fs::write(group.join("cgroup.subtree_control"), format!("+{controller}"))?;
            }
        }
        Ok(())
    }

    pub(super) fn mount_under(&self, root: &Path) -> Result<()> {
        let under_root = |path: &Path| root.join(path.strip_prefix("/").unwrap_or(path));
        if !self.0.iter().any(Hierarchy::is_unified) {
            mount_new("tmpfs", &under_root(MOUNT_POINT.as_ref()), "mode=755")?;
        }
        self.0.iter().try_for_each(|Hierarchy { mount_point, controllers, .. }| {
            let file_system = if controllers.is_empty() { "cgroup2" } else { "cgroup" };
            mount_new(file_system, &under_root(mount_point), controllers)
        })
    }
}

pub(super) fn join(group: &Path) -> Result<()> {
    fs::write(group.join("cgroup.procs"), "0").with_context(|| format!("cannot join {}", group.display()))
}

/// Removes `group` and all below it. Fails while a process is left in one.
pub(super) fn remove(group: &Path) -> Result<()> {
    let Ok(entries) = fs::read_dir(group) else { return Ok(()) };
    entries
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.is_dir())
        .try_for_each(|child| remove(&child))?;
    Ok(fs::remove_dir(group)?)
}

/// The caller's own v2 group holds processes, so it cannot be the parent. Turning controllers on in a
/// group above would change the host, so the parent is the nearest that has them on already.
fn nearest_with_controllers(own: &Path) -> Result<PathBuf> {
    let has_controllers = |group: &&Path| {
        let enabled = fs::read_to_string(group.join("cgroup.subtree_control")).unwrap_or_default();
        NEEDED_V2.iter().all(|needed| enabled.split_whitespace().any(|controller| controller == *needed))
    };
    own.ancestors().find(has_controllers).map(Path::to_owned).with_context(|| {
        format!(
            "no cgroup above this process hands out the cpu, memory and pids controllers; as root, run \
             `echo +cpu +memory +pids > {MOUNT_POINT}/cgroup.subtree_control`"
        )
    })
}

/// This process's group in each mounted hierarchy, from the texts of its `mountinfo` and `cgroup`.
fn own_groups(mountinfo: &str, membership: &str) -> Vec<Hierarchy> {
    let locate = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        mountinfo.lines().rev().find_map(|mount| {
            let (place, source) = mount.split_once(" - ")?;
            let mut place = place.split(' ').skip(3);
            let mut source = source.split(' ');
            let mount_root = place.next()?;
            let mount_point = Path::new(place.next()?);
            let file_system = source.next()?;
            let options = source.nth(1)?;
            let is_this = match controllers.split(',').next()? {
                "" => file_system == "cgroup2",
                first => file_system == "cgroup" && options.split(',').any(|option| option == first),
            };
            let group = mount_point.join(Path::new(path).strip_prefix(mount_root).ok()?);
            (is_this && mount_point.starts_with(MOUNT_POINT)).then(|| Hierarchy {
                mount_point: mount_point.into(),
                controllers: controllers.into(),
                group,
            })
        })
    };
    let mut hierarchies: Vec<_> = membership.lines().filter_map(locate).collect();
    if hierarchies.iter().any(Hierarchy::is_unified) {
        hierarchies.retain(Hierarchy::is_unified);
    }
    hierarchies
}

#[cfg(test)]
mod tests {
    use super::*;

    fn groups(mountinfo: &str, membership: &str) -> Vec<(PathBuf, bool)> {
        own_groups(mountinfo, membership).iter().map(|own| (own.group.clone(), own.is_unified())).collect()
    }

    #[test]
    fn finds_own_group_on_v2() {
        let mounts = "35 24 0:30 / /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw,nsdelegate";
        assert_eq!(groups(mounts, "0::/user.slice/a:b\n"), [("/sys/fs/cgroup/user.slice/a:b".into(), true)]);
    }

    #[test]
    fn finds_own_groups_on_v1_even_where_only_a_subtree_is_mounted() {
        let mounts = "1 0 0:1 /box /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n\
                      2 0 0:2 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n\
                      3 0 0:3 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw";
        let expected = ["/sys/fs/cgroup/cpu,cpuacct/job", "/sys/fs/cgroup/cpuset", "/sys/fs/cgroup/unified"];
        assert_eq!(
            groups(mounts, "3:rdma:/\n2:cpu,cpuacct:/box/job\n1:cpuset:/\n0::/\n"),
            expected.map(|group| (group.into(), false))
        );
    }
}
