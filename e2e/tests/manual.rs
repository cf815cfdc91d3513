//! The manual against the product: its links lead somewhere, and it names every flag and metric.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use podpath_e2e::cluster::chart::checkout;
use podpath_e2e::cluster::{self, Spec, Stage};
use podpath_e2e::host;

fn pages() -> Result<Vec<(PathBuf, String)>> {
    let mut paths = vec![checkout().join("README.md")];
    for file in checkout().join("docs").read_dir()? {
        paths.extend(Some(file?.path()).filter(|path| path.extension().is_some_and(|ending| ending == "md")));
    }
    paths.into_iter().map(|path| Ok((path.clone(), std::fs::read_to_string(path)?))).collect()
}

/// The names in `text` that begin with `prefix`.
fn names(text: &str, prefix: &str) -> BTreeSet<String> {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && !"-_".contains(letter));
    words.filter(|word| word.len() > prefix.len() && word.starts_with(prefix)).map(String::from).collect()
}

fn in_the_manual(prefix: &str) -> Result<BTreeSet<String>> {
    Ok(pages()?.iter().flat_map(|(_, text)| names(text, prefix)).collect())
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
    for (page, text) in pages()? {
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
    let documented = in_the_manual("--")?;
    let subcommands = [
        "podpath-webhook check",
        "podpath-cri-shim install",
        "podpath-cri-shim uninstall",
        "podpath-spans",
        "kubectl-podpath trace",
        "kubectl-podpath why",
        "kubectl-podpath fit",
        "kubectl-podpath reach",
    ];
    for command in Stage::ALL.map(Stage::program).into_iter().chain(subcommands) {
        let (program, subcommand) = command.split_once(' ').map_or((command, None), |(a, b)| (a, Some(b)));
        let help = Command::new(host::binary(program)?).args(subcommand).arg("--help").output()?.stdout;
        let flags = names(&String::from_utf8(help)?, "--");
        assert!(flags.contains("--help"), "{command} gave no help");
        assert_eq!(Vec::from_iter(flags.difference(&documented)), [""; 0], "of {command}");
    }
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
        assert_eq!(Vec::from_iter(served.difference(&in_the_manual("podpath_")?)), [""; 0]);
        Ok(())
    });
}
