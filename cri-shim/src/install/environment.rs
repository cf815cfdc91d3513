//! Adding our flag to `KUBELET_EXTRA_ARGS` in a systemd environment file, and taking it out again.

use anyhow::{Result, ensure};

const VARIABLE: &str = "KUBELET_EXTRA_ARGS";

/// `content` with `flag` last in the variable, where it wins. None if the file does not set the variable.
pub(super) fn with_flag(content: &str, flag: &str) -> Result<Option<String>> {
    let content = without_flag(content, flag);
    let Some((start, line)) = assignment(&content) else { return Ok(None) };
    let value = line.split_once('=').unwrap_or_default().1.trim_start();
    let quote = value.chars().next().filter(|first| ['"', '\''].contains(first));
    let is_whole = quote.map_or(!value.ends_with('\\'), |quote| value.len() > 1 && value.ends_with(quote));
    ensure!(is_whole, "{VARIABLE} does not end with its line; put it on one line, with no comment after it");
    let (before, after) = content.split_at(start + line.len() - usize::from(quote.is_some()));
    Ok(Some(format!("{before} {flag}{after}")))
}

/// `content` with a line that sets the variable to `flag`.
pub(super) fn with_variable(content: &str, flag: &str) -> String {
    let line_end = if content.is_empty() || content.ends_with('\n') { "" } else { "\n" };
    format!("{content}{line_end}{VARIABLE}={flag}\n")
}

/// Undoes the two above, and keeps whatever else has changed since.
pub(super) fn without_flag(content: &str, flag: &str) -> String {
    content.replace(&format!("{VARIABLE}={flag}\n"), "").replace(&format!(" {flag}"), "").replace(flag, "")
}

/// The line that counts, without its end, and where it starts.
fn assignment(content: &str) -> Option<(usize, &str)> {
    let lines = content
        .split_inclusive('\n')
        .scan(0, |start, line| Some((std::mem::replace(start, *start + line.len()), line.trim_end())));
    lines.filter(|(_, line)| line.split_once('=').is_some_and(|(name, _)| name.trim() == VARIABLE)).last()
}

#[cfg(test)]
mod tests {
    use super::*;

    const FLAG: &str = "--ours";

    #[test]
    fn the_flag_goes_last_once_and_comes_out_again() {
        for (before, after) in [
            ("KUBELET_EXTRA_ARGS=--a=1", "KUBELET_EXTRA_ARGS=--a=1 --ours"),
            ("KUBELET_EXTRA_ARGS=\n", "KUBELET_EXTRA_ARGS= --ours\n"),
            ("A=b\r\nKUBELET_EXTRA_ARGS=\"--a --b\"\r\n", "A=b\r\nKUBELET_EXTRA_ARGS=\"--a --b --ours\"\r\n"),
            (
                "KUBELET_EXTRA_ARGS=-a\n KUBELET_EXTRA_ARGS='' \n",
                "KUBELET_EXTRA_ARGS=-a\n KUBELET_EXTRA_ARGS=' --ours' \n",
            ),
        ] {
            assert_eq!(with_flag(before, FLAG).unwrap().unwrap(), after);
            assert_eq!(with_flag(after, FLAG).unwrap().unwrap(), after);
            assert_eq!(without_flag(after, FLAG), before);
        }
    }

    #[test]
    fn a_file_without_the_variable_gets_it() {
        for before in ["", "# KUBELET_EXTRA_ARGS=--a\n"] {
            assert_eq!(with_flag(before, FLAG).unwrap(), None);
            assert_eq!(without_flag(&with_variable(before, FLAG), FLAG), before);
        }
    }

    #[test]
    fn a_value_that_goes_on_is_refused() {
        for content in [
            "KUBELET_EXTRA_ARGS=--a \\\n --b\n",
            "KUBELET_EXTRA_ARGS=\"--a\n--b\"\n",
            "KUBELET_EXTRA_ARGS=\"",
        ] {
            assert!(with_flag(content, FLAG).is_err(), "{content}");
        }
    }
}
