//! Text for a terminal or a pipe. What the cluster says passes through [`one_line`], so it stays text.

use std::io::IsTerminal;

use podpath_objects::text::one_line;
use textwrap::core::display_width;

/// The width of tables and bars in a pipe, where lines are not wrapped.
const PIPE_WIDTH: usize = 120;
const MIN_WIDTH: usize = 30;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Style {
    Plain = 0,
    Bold = 1,
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Blue = 34,
    Magenta = 35,
    Cyan = 36,
}

pub(crate) struct Page {
    pub text: String,
    width: Option<usize>,
    has_colour: bool,
    /// What every kubectl command ends with.
    kubectl_flags: String,
}

impl Page {
    pub(crate) fn new(width: Option<usize>, has_colour: bool) -> Self {
        let width = width.map(|width| width.clamp(MIN_WIDTH, 500));
        Self { text: String::new(), width, has_colour, kubectl_flags: String::new() }
    }

    pub(crate) fn with_kubectl_flags(self, flags: &[String]) -> Self {
        // Only a NUL cannot be quoted, and no argument has one.
        let kubectl_flags = shlex::try_join(flags.iter().map(String::as_str)).unwrap_or_default();
        Self { kubectl_flags, ..self }
    }

    pub(crate) fn for_stdout() -> Self {
        let variable = |name| std::env::var(name).unwrap_or_default();
        let measured = terminal_size::terminal_size_of(std::io::stdout()).map(|(width, _)| width.0.into());
        let has_colour =
            std::io::stdout().is_terminal() && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb";
        Self::new(variable("COLUMNS").parse().ok().or(measured), has_colour)
    }

    pub(crate) fn width(&self) -> usize {
        self.width.unwrap_or(PIPE_WIDTH)
    }

    /// One line of pieces, which the caller has made to fit.
    pub(crate) fn row(&mut self, pieces: &[(Style, &str)]) {
        let last = pieces.iter().rposition(|(_, text)| !text.trim().is_empty());
        for (index, (style, text)) in pieces.iter().enumerate().take(last.map_or(0, |last| last + 1)) {
            let text = one_line(if Some(index) == last { text.trim_end() } else { text });
            self.text += &match style {
                _ if !self.has_colour || *style == Style::Plain => text,
                style => format!("\x1b[{}m{text}\x1b[0m", *style as u8),
            };
        }
        self.text.push('\n');
    }

    /// A sentence, wrapped in a terminal.
    pub(crate) fn say(&mut self, indent: usize, style: Style, text: &str) {
        let margin = " ".repeat(indent);
        let text = one_line(text);
        let hanging = format!("{margin}  ");
        let options = textwrap::Options::new(self.width.unwrap_or(usize::MAX))
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        for line in textwrap::wrap(&text, options.initial_indent(&margin).subsequent_indent(&hanging)) {
            self.row(&[(style, &line)]);
        }
    }

    /// A command to copy, which is never wrapped.
    pub(crate) fn command(&mut self, indent: usize, text: &str) {
        self.row(&[(Style::Plain, &" ".repeat(indent)), (Style::Cyan, text)]);
    }

    /// A kubectl command for the cluster that was looked at. The arguments are quoted already.
    pub(crate) fn kubectl(&mut self, indent: usize, arguments: &str) {
        self.command(indent, &format!("kubectl {arguments} {}", self.kubectl_flags));
    }

    pub(crate) fn heading(&mut self, text: &str) {
        self.row(&[]);
        self.say(0, Style::Bold, text);
    }

    pub(crate) fn notes(&mut self, notes: &[String]) {
        if !notes.is_empty() {
            self.row(&[]);
        }
        notes.iter().for_each(|note| self.say(0, Style::Dim, note));
    }

    /// A header and rows, with all but the first column to the right. The first gives way if room is short.
    pub(crate) fn table(&mut self, rows: &[Vec<String>]) {
        let widest = |column| {
            rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| display_width(cell)).max()
        };
        let widths: Vec<_> = (0..).map_while(widest).collect();
        let others: usize = widths.iter().skip(1).map(|width| width + 2).sum();
        let first =
            widths.first().map_or(0, |width| (*width).min(self.width().saturating_sub(others + 2).max(6)));
        for (index, row) in rows.iter().enumerate() {
            let rest = row.iter().zip(&widths).skip(1).map(|(cell, width)| format!("  {cell:>width$}"));
            let line = format!(
                "  {}{}",
                fitted(row.first().map_or("", String::as_str), first),
                rest.collect::<String>()
            );
            self.row(&[(if index == 0 { Style::Dim } else { Style::Plain }, &line)]);
        }
    }
}

/// `text`, padded or cut to `width`.
pub(crate) fn fitted(text: &str, width: usize) -> String {
    if text.chars().count() <= width {
        format!("{text:<width$}")
    } else {
        format!("{text:.*}…", width.saturating_sub(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clusters_words_cannot_steer_the_terminal() {
        let mut page = Page::new(None, true);
        page.say(0, Style::Red, "a\x1b]0;x\x07\r\nb\u{202e}\u{200f}");
        assert_eq!(page.text, "\x1b[31ma\\u001b]0;x\\u0007\\u000d b\\u202e\\u200f\x1b[0m\n");
    }

    #[test]
    fn a_command_is_for_the_cluster_that_was_looked_at() {
        let flags = ["--context".to_owned(), "my cluster".to_owned()];
        for (flags, expected) in
            [(&flags[..], "kubectl get pods --context 'my cluster'\n"), (&[], "kubectl get pods\n")]
        {
            let mut page = Page::new(None, false).with_kubectl_flags(flags);
            page.kubectl(0, "get pods");
            assert_eq!(page.text, expected);
        }
    }

    #[test]
    fn a_narrow_page_wraps_sentences_and_cuts_the_first_column() {
        let mut page = Page::new(Some(30), false);
        page.say(2, Style::Bold, "needs 2 CPU on a node that has far less than that");
        page.table(&[vec!["NODE".into(), "PODS".into()], vec!["n".repeat(40), "7".into()]]);
        let expected = "  needs 2 CPU on a node that\n    has far less than that\n  NODE                    PODS\n  nnnnnnnnnnnnnnnnnnnnn…     7\n";
        assert_eq!(page.text, expected);
    }
}
