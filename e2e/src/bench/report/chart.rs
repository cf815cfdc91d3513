//! The chart, in SVG: a bar for each ratio that has a target.

use super::{Row, median, number};

const WIDTH: f64 = 1000.0;
const LINE: f64 = 19.0;
const MEASURES_END: f64 = 490.0;
const BARS_START: f64 = 500.0;
const BARS_WIDTH: f64 = 340.0;
const MET: &str = "#0969da";
const MISSED: &str = "#d1242f";
const BASELINE: &str = "#d8dee4";
const INK: &str = "#1f2328";

#[derive(Default)]
struct Drawing {
    body: String,
    y: f64,
}

pub(super) fn chart(rows: &[Row]) -> String {
    let shown = rows.iter().filter(|row| row.at_most.and(row.ratio()).is_some());
    let (beside_stock, others): (Vec<_>, Vec<_>) = shown.partition(|row| row.against.is_none());
    let mut drawing = Drawing { y: LINE + 4.0, ..Drawing::default() };
    drawing.key();
    drawing.section("Ours as a fraction of stock's", &beside_stock);
    drawing.section("Ours as a multiple of another baseline", &others);
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{}\" font-family=\"sans-serif\" \
         font-size=\"12\" fill=\"{INK}\">\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{}</svg>\n",
        drawing.y + LINE,
        drawing.body
    )
}

impl Drawing {
    fn key(&mut self) {
        let place = |position: u8| 12.0 + 130.0 * f64::from(position);
        for (position, colour) in (0..).zip([MET, MISSED, BASELINE]) {
            self.rectangle(place(position), 14.0, 10.0, colour);
        }
        self.target(place(3) + 10.0);
        self.floor(place(4) + 10.0);
        for (position, words) in
            (0..).zip(["ours, target met", "ours, missed", "baseline", "target", "floor"])
        {
            self.text(place(position) + 20.0, "", words);
        }
    }

    fn section(&mut self, title: &str, rows: &[&Row]) {
        let ratios = rows.iter().flat_map(|row| [row.ratio(), row.at_most]).flatten();
        let unit = BARS_WIDTH / ratios.fold(1.0, f64::max);
        self.y += 2.0 * LINE;
        self.text(12.0, " font-weight=\"bold\" font-size=\"14\"", title);
        let mut last_work = "";
        for row in rows {
            self.y += LINE;
            if std::mem::replace(&mut last_work, &row.work) != row.work {
                self.y += 6.0;
                self.text(12.0, "", &row.work);
            }
            self.text(MEASURES_END, " text-anchor=\"end\"", &row.measure);
            let ratio = row.ratio().unwrap_or_default();
            let colour = if row.meets_target() == Some(true) { MET } else { MISSED };
            self.rectangle(BARS_START, unit, 14.0, BASELINE);
            self.rectangle(BARS_START, ratio * unit, 8.0, colour);
            row.at_most.into_iter().for_each(|limit| self.target(BARS_START + limit * unit));
            row.as_ratio(&row.floor).into_iter().for_each(|floor| self.floor(BARS_START + floor * unit));
            let [ours, baseline] =
                [&row.ours, &row.baseline].map(|samples| median(samples).map(number).unwrap_or_default());
            self.text(BARS_START + BARS_WIDTH + 10.0, "", &format!("{ratio:.2} = {ours} / {baseline}"));
        }
    }

    fn text(&mut self, x: f64, style: &str, text: &str) {
        let text = text.replace('&', "&amp;").replace('<', "&lt;");
        self.body += &format!("<text x=\"{x}\" y=\"{}\"{style}>{text}</text>\n", self.y);
    }

    fn rectangle(&mut self, x: f64, width: f64, height: f64, colour: &str) {
        let top = self.y - 4.0 - height / 2.0;
        self.body += &format!(
            "<rect x=\"{x:.1}\" y=\"{top}\" width=\"{width:.1}\" height=\"{height}\" fill=\"{colour}\"/>\n"
        );
    }

    fn target(&mut self, x: f64) {
        self.rectangle(x - 1.0, 2.0, 16.0, INK);
    }

    fn floor(&mut self, x: f64) {
        let y = self.y - 4.0;
        self.body +=
            &format!("<circle cx=\"{x:.1}\" cy=\"{y}\" r=\"3.5\" fill=\"white\" stroke=\"{INK}\"/>\n");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bar_is_as_long_as_its_ratio_and_red_if_it_misses() {
        let row =
            |work, at_most| Row { ours: vec![1.0], baseline: vec![4.0], ..Row::new(work, "s", at_most) };
        let svg = chart(&[row("a<b", Some(0.2)), row("untargeted", None)]);
        assert!(svg.contains(&format!("width=\"85.0\" height=\"8\" fill=\"{MISSED}\"")), "{svg}");
        assert!(
            svg.contains(">a&lt;b<") && svg.contains("0.25 = 1.00 / 4.00") && !svg.contains("untargeted")
        );
    }
}
