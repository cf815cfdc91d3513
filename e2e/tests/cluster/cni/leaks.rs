//! No address or rule is leaked or given twice.

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::{Result, ensure};
use podpath_e2e::cni_lab::{LEASES, OURS, Pod, STOCK, bridge, finish, on_bare_node, sh};
use podpath_e2e::wait::eventually_blocking;
use serde_json::{Value, json};

use crate::cni::{dual_stack, first_address, leases, leftovers};

/// Ends a pod's namespace with no DEL, and waits until the kernel has removed its link.
pub(crate) fn destroy(pod: &str) -> Result<()> {
    let links = || Ok::<_, anyhow::Error>(sh("ip -o link")?.lines().count());
    let before = links()?;
    sh(&format!("ip netns delete {pod}"))?;
    eventually_blocking("its link is gone", || {
        ensure!(links()? < before);
        Ok(())
    })
}

fn pool_of(size: u8, plugin: &str) -> Value {
    bridge(
        json!({"type": plugin, "ipam": {"ranges": [[{"subnet": "10.1.0.0/24", "rangeEnd": format!("10.1.0.{}", size + 1)}]]}}),
    )
}

fn is_refused(plugins: &str, pod: &Pod, config: &Value, words: &str) -> bool {
    pod.call(plugins, "ADD", config).is_err_and(|error| error.to_string().contains(words))
}

const FULL: &str = "no IP addresses available in range set";

fn all_at_once(calls: &[(Pod, &str)], command: &str, config: &Value) -> Result<Vec<Value>> {
    let started =
        calls.iter().map(|(pod, plugins)| pod.start(plugins, command, config)).collect::<Result<Vec<_>>>()?;
    started.into_iter().map(finish).collect::<Vec<_>>().into_iter().collect()
}

#[test]
fn a_hundred_calls_at_once_on_a_bare_node() -> Result<()> {
    on_bare_node(|| {
        let ports = json!({"portMappings": [{"hostPort": 53, "containerPort": 53, "protocol": "udp", "hostIP": "0.0.0.0"}]});
        let config = dual_stack(json!({"type": "podpath-cni", "ipMasq": true, "runtimeConfig": ports}));
        let calls =
            (0..100).map(|number| Ok((Pod::new(format!("p{number}"))?, OURS))).collect::<Result<Vec<_>>>()?;
        let results = all_at_once(&calls, "ADD", &config)?;
        assert_eq!(results.iter().map(first_address).collect::<Result<BTreeSet<_>>>()?.len(), 100);
        assert_eq!((leases()?.len(), leftovers()?.matches("dnat to").count()), (200, 100));
        all_at_once(&calls, "DEL", &config)?;
        assert_eq!(leftovers()?, "");
        Ok(())
    })
}

#[test]
fn ours_and_stock_serve_one_folder_at_once_and_release_each_others_leases() -> Result<()> {
    on_bare_node(|| {
        let config = pool_of(60, "host-local");
        let shared = Pod::new("shared")?;
        let calls = |sides: [&'static str; 2]| -> Vec<_> {
            (0..60)
                .map(|number| (Pod { name: format!("p{number}"), ..shared.clone() }, sides[number % 2]))
                .collect()
        };
        let results = all_at_once(&calls([OURS, STOCK]), "ADD", &config)?;
        assert_eq!(results.iter().map(first_address).collect::<Result<BTreeSet<_>>>()?.len(), 60);
        all_at_once(&calls([STOCK, OURS]), "DEL", &config)?;
        assert_eq!(leftovers()?, "");

        for (first, second) in [(STOCK, OURS), (OURS, STOCK), (OURS, OURS)] {
            shared.call(first, "ADD", &config)?;
            assert!(is_refused(second, &shared, &config, "duplicate allocation is not allowed"));
            shared.call(second, "DEL", &config)?;
        }
        Ok(())
    })
}

#[test]
fn a_kill_at_any_moment_leaves_nothing_after_the_del() -> Result<()> {
    on_bare_node(|| {
        const MOMENTS: u32 = 30;
        let ports = json!({"portMappings": [{"hostPort": 80, "containerPort": 80}]});
        let pod = Pod::new("pod")?;
        let mut killed = 0;
        for config in [
            dual_stack(json!({})),
            bridge(json!({"type": "podpath-cni", "ipMasq": true, "runtimeConfig": ports})),
        ] {
            for command in ["ADD", "DEL"] {
                // The first round runs to its end, and shows how long the call takes.
                let mut whole = None;
                for moment in 0..=MOMENTS {
                    if command == "DEL" {
                        pod.call(OURS, "ADD", &config)?;
                    }
                    let mut call = pod.start(OURS, command, &config)?;
                    let start = Instant::now();
                    if let Some(whole) = whole {
                        std::thread::sleep(whole * (moment - 1) / MOMENTS);
                        call.kill()?;
                    }
                    killed += u32::from(!call.wait()?.success());
                    whole.get_or_insert(start.elapsed());
                    assert_eq!(sh(&format!("find {LEASES} -name '10.*' -size 0"))?, "");
                    pod.call(OURS, "DEL", &config)?;
                    assert_eq!(leftovers()?, "", "{command} killed at {moment} of {MOMENTS}");
                }
            }
        }
        assert!(killed > 10, "only {killed} calls were cut short");
        Ok(())
    })
}

#[test]
fn a_full_disk_or_a_late_failure_undoes_the_add_and_does_not_stop_a_del() -> Result<()> {
    on_bare_node(|| {
        sh("mkdir /var/lib/cni; mount -t tmpfs -o size=256k small /var/lib/cni")?;
        let running = Pod::new("running")?;
        let refused = Pod::new("refused")?;
        let config = dual_stack(json!({"ipMasq": true}));
        running.call(OURS, "ADD", &config)?;
        let before = leftovers()?;
        let unroutable = dual_stack(
            json!({"ipMasq": true, "ipam": {"routes": [{"dst": "10.8.0.0/16", "gw": "10.7.0.1"}]}}),
        );
        assert!(is_refused(OURS, &refused, &unroutable, "route to 10.8.0.0/16"));
        // A second network that wants the same interface fails, and its DEL leaves the first alone.
        let second = bridge(json!({"name": "second"}));
        assert!(is_refused(OURS, &running, &second, "File exists"));
        running.call(OURS, "DEL", &second)?;
        // A page at a time, so that each of the call's writes is once the first to fail.
        for free_pages in 0..4 {
            sh(&format!(
                "cd /var/lib/cni; dd if=/dev/zero of=fill 2>/dev/null || truncate -s $(($(stat -c %s fill) - {free_pages} * 4096)) fill"
            ))?;
            assert!(is_refused(OURS, &refused, &config, "No space left"));
            assert_eq!(leftovers()?, before);
        }
        sh("dd if=/dev/zero of=/var/lib/cni/fill 2>/dev/null || true")?;
        running.call(OURS, "DEL", &config)?;
        assert_eq!(leftovers()?, "");
        Ok(())
    })
}

#[test]
fn a_full_pool_gives_up_dead_leases_and_no_live_one() -> Result<()> {
    on_bare_node(|| {
        let config = pool_of(6, "bridge");
        let pod = |name: &str, plugins| Pod::new(name).and_then(|pod| pod.call(plugins, "ADD", &config));
        for (name, plugins) in
            [("live", OURS), ("dead", OURS), ("unnamed", OURS), ("stock-live", STOCK), ("stock-dead", STOCK)]
        {
            pod(name, plugins)?;
        }
        std::fs::write(format!("{LEASES}/10.1.0.7"), "")?;
        let _keeps_it_alive = std::fs::File::open("/run/netns/unnamed")?;
        destroy("dead")?;
        destroy("stock-dead")?;
        sh("ip netns delete unnamed")?;
        assert_eq!(first_address(&pod("new1", OURS)?)?, "10.1.0.7");
        assert_eq!(first_address(&pod("new2", OURS)?)?, "10.1.0.3");
        // Nothing proves stock's dead lease to be so.
        assert!(is_refused(OURS, &Pod::new("new3")?, &config, FULL));
        Ok(())
    })
}

#[test]
fn a_del_gives_back_other_pods_dead_leases_and_no_live_one() -> Result<()> {
    on_bare_node(|| {
        let config = bridge(json!({}));
        for (name, plugins) in [("live", OURS), ("dead", OURS), ("unnamed", OURS), ("stock-dead", STOCK)] {
            Pod::new(name)?.call(plugins, "ADD", &config)?;
        }
        let _keeps_it_alive = std::fs::File::open("/run/netns/unnamed")?;
        destroy("dead")?;
        destroy("stock-dead")?;
        sh("ip netns delete unnamed")?;
        Pod::new("another")?.call(OURS, "DEL", &config)?;
        assert_eq!(leases()?, ["10.1.0.2", "10.1.0.4", "10.1.0.5"]);
        Ok(())
    })
}

#[test]
fn leases_from_an_earlier_boot_are_reclaimed() -> Result<()> {
    on_bare_node(|| {
        let config = pool_of(3, "host-local");
        let shared = Pod::new("shared")?;
        let pod = |name: &str| Pod { name: name.into(), ..shared.clone() };
        for (name, plugins) in [("a", STOCK), ("b", STOCK), ("c", OURS)] {
            pod(name).call(plugins, "ADD", &config)?;
        }
        assert!(is_refused(OURS, &pod("d"), &config, FULL));
        // A test cannot reboot the kernel, so the lease records are aged by one boot.
        sh(
            "sed -i s/$(cat /proc/sys/kernel/random/boot_id)/earlier/ /var/lib/cni/networks/.podpath/net/10.*",
        )?;
        // Stock gives the same address to the same container again. That lease is alive.
        pod("a").call(STOCK, "DEL", &config)?;
        pod("a").call(STOCK, "ADD", &config)?;
        for name in ["c", "e"] {
            assert_ne!(first_address(&pod(name).call(OURS, "ADD", &config)?)?, "10.1.0.2");
        }
        assert!(is_refused(OURS, &pod("f"), &config, FULL));
        Ok(())
    })
}

#[test]
fn an_nft_that_outlives_its_killed_plugin_cannot_add_rules_after_the_del() -> Result<()> {
    const KILL_THEN_DAWDLE: &str = "#!/bin/sh
        mkdir /tmp/once 2>/dev/null || exec /tmp/nft \"$@\"
        cat > /tmp/script; kill -9 $PPID; sleep 1; /tmp/nft -f /tmp/script && touch /tmp/applied";
    let ports = json!({"portMappings": [{"hostPort": 80, "containerPort": 80}]});
    for changes in [json!({"ipMasq": true}), json!({"type": "podpath-cni", "runtimeConfig": ports})] {
        on_bare_node(|| {
            sh(&format!("cp /usr/sbin/nft /tmp; echo '{KILL_THEN_DAWDLE}' > /tmp/slow; chmod +x /tmp/slow"))?;
            sh("mount --bind /tmp/slow /usr/sbin/nft")?;
            let pod = Pod::new("pod")?;
            let config = bridge(changes);
            assert!(pod.call(OURS, "ADD", &config).is_err());
            pod.call(OURS, "DEL", &config)?;
            eventually_blocking("the orphan has run", || sh("test -e /tmp/applied"))?;
            assert_eq!(leftovers()?, "");
            Ok(())
        })?;
    }
    Ok(())
}
