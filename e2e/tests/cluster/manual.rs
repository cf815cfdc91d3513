//! The user's manual against the product. What the manual shows is promised to keep working, so each flag, chart
//! value, metric and label in it must exist. The diagnosis' own tests do the same for its causes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use podpath_e2e::cluster::chart::checkout;
use podpath_e2e::cluster::{self, Spec, Stage};
use podpath_e2e::host;
use serde_json::Value;

/// Each command, and the page that describes it.
const COMMANDS: [(&str, &str); 16] = [
    ("podpath-controllers", "controllers.md"),
    ("podpath-cri-shim", "cri-shim.md"),
    ("podpath-cri-shim install", "cri-shim.md"),
    ("podpath-cri-shim uninstall", "cri-shim.md"),
    ("podpath-node", "cni.md"),
    ("podpath-spans", "spans.md"),
    ("podpath-webhook", "webhook-operations.md"),
    ("podpath-webhook check", "webhook.md"),
    ("rust-scheduler", "scheduler.md"),
    ("kubectl-podpath doctor", "kubectl-plugin.md"),
    ("kubectl-podpath fit", "kubectl-plugin.md"),
    ("kubectl-podpath queue", "queue.md"),
    ("kubectl-podpath reach", "kubectl-plugin.md"),
    ("kubectl-podpath rebalance", "rebalance.md"),
    ("kubectl-podpath trace", "kubectl-plugin.md"),
    ("kubectl-podpath why", "why.md"),
];

/// Of cargo, helm, kind, kubectl and kubelet.
const OTHER_PROGRAMS_FLAGS: &str = "--config-dir --container-runtime-endpoint --create-namespace --for --force \
    --ignore-daemonsets --ignore-not-found --locked --name --no-hooks --overwrite --path --reset-then-reuse-values --reuse-values --set \
    --set-json --set-string --tail --wait";

/// What a chart value in the manual begins with.
const CHART_SECTIONS: &str = "cni controllers dashboard flowSchema image move podMonitor prometheusRule promptReadiness pullAhead scheduler shadow shim spans webhook";
const STAGE_SECTIONS: [&str; 7] =
    ["cni", "controllers", "promptReadiness", "pullAhead", "scheduler", "shim", "webhook"];

/// They are named like metrics.
const NFTABLES_TABLES: [&str; 3] = ["podpath_hostports", "podpath_node", "podpath_policy"];

type Page = (PathBuf, String);

fn pages_in(folder: &str) -> Result<Vec<Page>> {
    let mut pages = Vec::new();
    for file in checkout().join(folder).read_dir()? {
        let path = file?.path();
        if path.extension().is_some_and(|ending| ending == "md") {
            pages.push((path.clone(), std::fs::read_to_string(path)?));
        }
    }
    Ok(pages)
}

fn users_pages() -> Result<Vec<Page>> {
    Ok([pages_in(".")?, pages_in("docs")?].concat())
}

/// The changelog is left out, since it also names what is gone.
fn manual() -> Result<String> {
    let pages = users_pages()?.into_iter().filter(|(path, _)| !path.ends_with("CHANGELOG.md"));
    Ok(pages.map(|(_, text)| text).collect())
}

/// The words of `text` that begin with `prefix`. A word has letters, digits and those of `marks`.
fn words(text: &str, prefix: &str, marks: &str) -> BTreeSet<String> {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && !marks.contains(letter));
    let is_named =
        |word: &&str| word.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(char::is_alphabetic));
    words.filter(is_named).map(|word| word.trim_end_matches('.').to_owned()).collect()
}

fn flags(text: &str) -> BTreeSet<String> {
    words(text, "--", "-")
}

fn flags_of(command: &str) -> Result<BTreeSet<String>> {
    let mut words = command.split(' ');
    let program = host::binary(words.next().context("no program")?)?;
    let flags = flags(&String::from_utf8(Command::new(program).args(words).arg("--help").output()?.stdout)?);
    assert!(flags.contains("--help"), "{command} gave no help");
    Ok(flags)
}

/// All files in the checkout's `folders` whose names end with `ending`, as one text.
fn sources(folders: &str, ending: &str) -> Result<String> {
    let mut find = Command::new("find");
    find.current_dir(checkout()).args(folders.split(' '));
    find.args(["-type", "f", "-name", &format!("*{ending}"), "-exec", "cat", "{}", "+"]);
    host::stdout_of("find", find.output()?)
}

/// As GitHub makes it.
fn anchor_of(heading: &str) -> String {
    let mut anchor = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
    anchor.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
    anchor
}

fn has_heading(page: &Path, anchor: &str) -> Result<bool> {
    let text = std::fs::read_to_string(page)?;
    let mut headings = text.lines().filter(|line| line.starts_with('#'));
    Ok(headings.any(|line| anchor_of(line) == anchor))
}

#[test]
fn every_link_leads_to_a_file_and_its_heading() -> Result<()> {
    let mut followed = 0;
    for (page, text) in [users_pages()?, pages_in("docs/contributing")?].concat() {
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let is_sound = target.exists() && (anchor.is_empty() || has_heading(&target, anchor)?);
            assert!(is_sound, "{} links to {link}", page.display());
            followed += 1;
        }
    }
    assert!(followed > 0);
    Ok(())
}

#[test]
fn every_flag_is_in_the_manual() -> Result<()> {
    let documented = flags(&manual()?);
    for (command, _) in COMMANDS {
        assert_eq!(Vec::from_iter(flags_of(command)?.difference(&documented)), [""; 0], "of {command}");
    }
    Ok(())
}

#[test]
fn every_flag_in_the_manual_exists() -> Result<()> {
    let mut by_page = BTreeMap::<_, BTreeSet<_>>::new();
    for (command, page) in COMMANDS {
        by_page.entry(page).or_default().extend(flags_of(command)?);
    }
    let others = flags(OTHER_PROGRAMS_FLAGS);
    let all: BTreeSet<_> = by_page.values().flatten().chain(&others).cloned().collect();
    assert_eq!(Vec::from_iter(flags(&manual()?).difference(&all)), [""; 0]);

    // Several programs have a flag of one name, so a page's table is held to its own commands.
    for (page, known) in by_page {
        let text = std::fs::read_to_string(checkout().join("docs").join(page))?;
        let first_cells = text.lines().filter_map(|line| line.strip_prefix("| ")?.split(" | ").next());
        let listed: BTreeSet<_> = first_cells.flat_map(flags).collect();
        assert_eq!(Vec::from_iter(listed.difference(&known)), [""; 0], "in {page}");
    }
    Ok(())
}

#[test]
fn every_chart_value_in_the_manual_exists() -> Result<()> {
    let manual = manual()?;
    let mut shown = words(&manual, "imagePull", "");
    for section in CHART_SECTIONS.split(' ') {
        shown.extend(words(&manual, &format!("{section}."), "./-"));
    }
    shown.retain(|name| ![".md", ".json", ".yaml"].iter().any(|ending| name.ends_with(ending)));
    let (_, rest) =
        manual.split_once("Each stage takes ").context("the manual has no values of every stage")?;
    let common = rest.split('.').next().unwrap_or_default().split('`').skip(1).step_by(2);
    shown.extend(common.flat_map(|key| STAGE_SECTIONS.map(|stage| format!("{stage}.{key}"))));
    assert!(shown.contains("cni.takeOver") && shown.contains("shim.tolerations"), "{shown:?}");

    let values: Value = serde_saphyr::from_str(&sources("charts", "values.yaml")?)?;
    let templates = sources("charts/podpath/templates", "")?;
    for name in shown {
        assert!(
            values.pointer(&format!("/{}", name.replace('.', "/"))).is_some(),
            "values.yaml has no {name}"
        );
        assert!(name.split('.').all(|key| templates.contains(key)), "no template reads {name}");
    }
    Ok(())
}

#[test]
fn every_label_in_the_manual_exists() -> Result<()> {
    let mut known = words(&sources("libs/objects/src", "names.rs")?, "podpath.dev/", "./-");
    known.extend(words(&sources("charts/podpath/templates", "")?, "podpath.dev/", "./-"));
    // An API version, which an exemption has.
    known.insert("podpath.dev/v1alpha1".to_owned());
    let shown = words(&manual()?, "podpath.dev/", "./-");
    assert!(shown.contains("podpath.dev/enforce"), "{shown:?}");
    // kubectl takes a label off with a `-` after its name.
    let unknown = shown.iter().filter(|label| !known.contains(label.trim_end_matches('-')));
    assert_eq!(Vec::from_iter(unknown), [""; 0]);
    Ok(())
}

/// A metric with labels is served only once it has a sample, so this looks at what the programs register.
#[test]
fn every_metric_in_the_manual_exists() -> Result<()> {
    let code =
        sources("admission-webhook cni-plugin controllers cri-shim deploy libs scheduler-plugin", ".rs")?;
    let names =
        code.split(".register(").filter_map(|call| call.trim_start().strip_prefix('"')?.split('"').next());
    let registered: BTreeSet<_> = names.map(|name| format!("podpath_{name}")).collect();
    let mut shown = words(&manual()?, "podpath_", "_");
    assert!(shown.contains("podpath_leader"), "{shown:?}");
    // Prometheus makes that name of the pods' label.
    shown.retain(|name| name != "podpath_dev_stage" && !NFTABLES_TABLES.contains(&name.as_str()));
    let unknown = shown.iter().filter(|name| !registered.contains(name.trim_end_matches("_total")));
    assert_eq!(Vec::from_iter(unknown), [""; 0]);
    Ok(())
}

#[test]
fn every_metric_that_is_served_is_in_the_manual() {
    cluster::test(Spec { spans: true, ..Spec::full() }, async |cluster| {
        let mut served = BTreeSet::new();
        for stage in Stage::ALL {
            let on_node = matches!(stage, Stage::Shim | Stage::Cni);
            let machine = if on_node { &cluster.nodes()[0] } else { cluster.control() };
            let text = machine.http_get(stage.admin_port(), "/metrics")?;
            for (name, kind) in text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' '))
            {
                served.insert(if kind == "counter" { format!("{name}_total") } else { name.to_owned() });
            }
        }
        assert!(served.contains("podpath_leader"), "{served:?}");
        assert_eq!(Vec::from_iter(served.difference(&words(&manual()?, "podpath_", "_"))), [""; 0]);
        Ok(())
    });
}
