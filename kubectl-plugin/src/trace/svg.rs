//! A trace as SVG.

use podpath_objects::text::one_line;

use super::draw::{MAX_LABEL, Row, rows, stuck_title};
use super::report::{Path, Trace};
use crate::page::fitted;

const WIDTH: f64 = 1100.0;
const MARGIN: f64 = 16.0;
/// Where the columns AT and TOOK end.
const AT: f64 = 280.0;
const TOOK: f64 = 368.0;
const BARS_START: f64 = 388.0;
const BARS_WIDTH: f64 = 330.0;
const DETAIL: f64 = BARS_START + BARS_WIDTH + 22.0;
const LINE: f64 = 20.0;
const LETTER: f64 = 7.3;
const MOST_INTERVALS: f64 = 6.0;

const BOLD: &str = "font-weight=\"bold\"";
const FAINT: &str = "fill=\"#59636e\"";
const TO_THE_RIGHT: &str = "text-anchor=\"end\"";

/// Is drawn line by line, from the top.
#[derive(Default)]
struct Picture {
    body: String,
    /// The baseline of the present line.
    y: f64,
}

impl Picture {
    fn text(&mut self, x: f64, style: &str, text: &str) {
        let text = one_line(text.trim_end())
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
            .replace(['\u{fffe}', '\u{ffff}'], "");
        if !text.is_empty() {
            self.body += &format!("<text x=\"{x:.0}\" y=\"{}\" {style}>{text}</text>\n", self.y);
        }
    }

    fn line(&mut self, style: &str, text: &str) {
        self.y += LINE;
        self.text(MARGIN, style, &fitted(text, 145));
    }

    fn bar(&mut self, x: f64, width: f64, colour: &str) {
        let y = self.y - 11.0;
        self.body +=
            &format!("<rect x=\"{x:.1}\" y=\"{y}\" width=\"{width:.1}\" height=\"13\" fill=\"{colour}\"/>\n");
    }

    fn rule(&mut self, (x1, y1): (f64, f64), (x2, y2): (f64, f64)) {
        self.body +=
            &format!("<line x1=\"{x1:.1}\" y1=\"{y1}\" x2=\"{x2:.1}\" y2=\"{y2}\" stroke=\"#d1d9e0\"/>\n");
    }

    /// The columns' headings and the axis, with a rule down from each tick past `rows` lines.
    fn headings(&mut self, seconds: f64, rows: usize) {
        self.y += LINE + 6.0;
        self.text(MARGIN, FAINT, "STEP");
        self.text(AT, &format!("{FAINT} {TO_THE_RIGHT}"), "AT, s");
        self.text(TOOK, &format!("{FAINT} {TO_THE_RIGHT}"), "TOOK");
        self.text(DETAIL + 12.0, FAINT, "DETAIL");
        let top = self.y + 5.0;
        self.rule((MARGIN, top), (WIDTH - MARGIN, top));
        for (share, label) in ticks(seconds) {
            let x = BARS_START + share * BARS_WIDTH;
            self.text(x, &format!("{FAINT} text-anchor=\"middle\""), &label);
            self.rule((x, top), (x, top + LINE * rows as f64 + 2.0));
        }
    }

    fn step(&mut self, row: &Row) {
        self.y += LINE;
        let (start, end) = row.bar;
        self.bar(BARS_START + start * BARS_WIDTH, ((end - start) * BARS_WIDTH).max(2.0), row.shade().colour);
        self.text(MARGIN, "", &fitted(&row.label, MAX_LABEL));
        self.text(AT, TO_THE_RIGHT, &row.at);
        self.text(TOOK, TO_THE_RIGHT, &row.took());
        self.text(DETAIL + 12.0, FAINT, &fitted(row.remark(), 45));
    }

    fn legend(&mut self, rows: &[Row]) {
        self.y += LINE + 10.0;
        let mut x = MARGIN;
        let mut told = Vec::new();
        for shade in rows.iter().map(Row::shade) {
            if !told.contains(&shade.meaning) {
                told.push(shade.meaning);
                self.bar(x, 13.0, shade.colour);
                self.text(x + 19.0, "", shade.meaning);
                x += 40.0 + LETTER * shade.meaning.len() as f64;
            }
        }
    }

    fn waterfall(&mut self, path: &Path) {
        let (rows, brief) = rows(path);
        self.headings(path.end().duration_since(path.start()).as_secs_f64(), rows.len());
        rows.iter().for_each(|row| self.step(row));
        self.legend(&rows);
        brief.iter().for_each(|brief| self.line(FAINT, brief));
    }
}

/// Round times up to `seconds`, each with its share of that.
fn ticks(seconds: f64) -> Vec<(f64, String)> {
    let seconds = seconds.max(1e-6);
    let (unit, length) = match seconds {
        ..1.0 => ("ms", seconds * 1000.0),
        ..600.0 => ("s", seconds),
        ..36_000.0 => ("min", seconds / 60.0),
        _ => ("h", seconds / 3600.0),
    };
    let least = length / MOST_INTERVALS;
    let power = 10_f64.powf(least.log10().floor());
    let step =
        [1.0, 2.0, 5.0].into_iter().map(|it| it * power).find(|it| *it >= least).unwrap_or(power * 10.0);
    let decimals = (-step.log10().floor()).max(0.0) as usize;
    let tick = |number: u32| {
        let at = f64::from(number) * step;
        (at / length, if number == 0 { "0".to_owned() } else { format!("{at:.decimals$} {unit}") })
    };
    (0..=(length / step) as u32).map(tick).collect()
}

impl Trace {
    pub(super) fn to_svg(&self) -> String {
        let mut picture = Picture { y: 8.0, ..Picture::default() };
        picture.line(BOLD, &self.headline());
        self.slowest_step().iter().for_each(|step| picture.line("", step));
        for stuck in &self.stuck {
            picture.line(BOLD, &format!("{}: {}", stuck_title(stuck), stuck.message));
        }
        if let Some(path) = self.pods.first() {
            picture.y += 10.0;
            picture.line(BOLD, &self.path_title(path));
            picture.waterfall(path);
        }
        self.notes.iter().for_each(|note| picture.line(FAINT, note));
        let Picture { body, y } = picture;
        let height = y + MARGIN;
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{height}\" viewBox=\"0 0 {WIDTH} {height}\" \
             font-family=\"monospace\" font-size=\"12\" xml:space=\"preserve\">\n\
             <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{body}</svg>\n"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_axis_has_a_few_round_ticks() {
        for (seconds, expected) in [
            (0.35, "0, 100 ms, 200 ms, 300 ms"),
            (1.777, "0, 0.5 s, 1.0 s, 1.5 s"),
            (32.4, "0, 10 s, 20 s, 30 s"),
            (900.0, "0, 5 min, 10 min, 15 min"),
        ] {
            let labels: Vec<_> = ticks(seconds).into_iter().map(|(_, label)| label).collect();
            assert_eq!(labels.join(", "), expected);
        }
        assert!(ticks(0.0).iter().all(|(share, _)| (0.0..=1.01).contains(share)));
    }
}
