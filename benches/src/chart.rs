//! A bar chart of the applications, with a panel for each library and setting.

use svg::node::element::{Line, Rectangle, Text};
use svg::{Document, Node};

use crate::record::{Outcome, Record};

const PANEL: f64 = 420.0;
const COLUMNS: usize = 2;
/// Within a panel: where the bars begin, and the length of the longest.
const LEFT: f64 = 90.0;
const LONGEST: f64 = 280.0;
const ROW: f64 = 28.0;
const BAR: f64 = 11.0;
const LEGEND: f64 = 50.0;
const HEADING: f64 = 44.0;
const SERIES: [(&str, &str); 2] = [("hand-tuned rsmpi", "#9aa5b1"), ("mdmp", "#0b69a3")];

struct Row<'a> {
    place: &'a str,
    name: &'a str,
    times: [f64; 2],
}

/// `None` if no application was measured.
pub fn draw(records: &[Record]) -> Option<Document> {
    let rows = records.iter().filter_map(|record| match record.result {
        Outcome::Bars { tuned, mdmp } => Some(Row {
            place: &record.place,
            name: &record.case,
            times: [tuned, mdmp],
        }),
        Outcome::Figure(..) => None,
    });
    let rows: Vec<_> = rows.collect();
    let panels: Vec<_> = rows.chunk_by(|a, b| a.place == b.place).collect();
    let tall = HEADING + ROW * panels.iter().map(|panel| panel.len()).max()? as f64;
    let scale = LONGEST / rows.iter().flat_map(|row| row.times).fold(1.0, f64::max);
    let width = PANEL * panels.len().min(COLUMNS) as f64;
    let height = LEGEND + tall * panels.len().div_ceil(COLUMNS) as f64;

    let mut chart = Document::new()
        .set("viewBox", (0.0, 0.0, width, height))
        .set("width", width)
        .set("font-family", "sans-serif")
        .set("font-size", 12)
        .add(block([0.0, 0.0], [width, height], "white"));
    let title = "Time, as a fraction of blocking rsmpi's. Shorter is faster.";
    chart.append(text(title, [10.0, 20.0]).set("font-size", 14));
    for ((name, colour), x) in SERIES.into_iter().zip([10.0, 150.0]) {
        chart.append(block([x, 30.0], [BAR, BAR], colour));
        chart.append(text(name, [x + 16.0, 40.0]));
    }
    for (nth, panel) in panels.into_iter().enumerate() {
        let (x, y) = ((nth % COLUMNS) as f64, (nth / COLUMNS) as f64);
        draw_panel(&mut chart, panel, [PANEL * x, LEGEND + tall * y], scale);
    }
    Some(chart)
}

fn draw_panel(chart: &mut Document, rows: &[Row<'_>], [x, y]: [f64; 2], scale: f64) {
    chart.append(text(rows[0].place, [x + 10.0, y + 20.0]).set("font-weight", "bold"));
    let (left, top) = (x + LEFT, y + HEADING - 6.0);
    let blocking = (left + scale).round();
    chart.append(
        Line::new()
            .set("x1", blocking)
            .set("x2", blocking)
            .set("y1", top - 3.0)
            .set("y2", top + ROW * rows.len() as f64 - 3.0)
            .set("stroke", "#c44536")
            .set("stroke-dasharray", "3 3"),
    );
    let label = text("blocking", [blocking, top - 6.0]).set("font-size", 10);
    chart.append(label.set("text-anchor", "middle").set("fill", "#c44536"));
    for (nth, row) in rows.iter().enumerate() {
        let top = top + ROW * nth as f64;
        chart.append(text(row.name, [left - 6.0, top + BAR + 4.0]).set("text-anchor", "end"));
        for ((time, (_, colour)), top) in row.times.into_iter().zip(SERIES).zip([top, top + BAR]) {
            let len = (scale * time).round();
            chart.append(block([left, top], [len, BAR - 1.0], colour));
            let at = [left + len + 8.0, top + BAR - 2.0];
            chart.append(text(&format!("{time:.2}"), at).set("font-size", 10));
        }
    }
}

fn text(words: &str, [x, y]: [f64; 2]) -> Text {
    Text::new(words).set("x", x).set("y", y)
}

fn block([x, y]: [f64; 2], [width, height]: [f64; 2], colour: &str) -> Rectangle {
    let block = Rectangle::new().set("x", x).set("y", y).set("fill", colour);
    block.set("width", width).set("height", height)
}
