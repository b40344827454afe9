//! The throughput of keyed calls, as a bar chart in SVG.

use std::fmt::Write;

use crate::support::Figures;

const LEFT: usize = 170;
const FULL_BAR: f64 = 400.0;
const LINE: usize = 20;

/// Each group is scaled to its own fastest contender.
pub fn draw(groups: &[(String, Vec<Figures>)]) -> String {
    let (mut marks, mut y) = (String::new(), 0);
    for (title, figures) in groups {
        y += LINE + 8;
        writeln!(marks, r#"<text x="12" y="{y}" font-weight="bold">{title}</text>"#).unwrap();
        let fastest = figures.iter().map(Figures::per_second).fold(0.0, f64::max);
        for row in figures {
            y += LINE;
            let (name, rate) = (row.name, row.per_second());
            let width = (rate / fastest * FULL_BAR) as usize;
            let colour = if name.starts_with("onceward") { "#1f6feb" } else { "#afb8c1" };
            let (top, label, figure) = (y - 12, LEFT - 8, LEFT + width + 6);
            writeln!(
                marks,
                r#"<text x="{label}" y="{y}" text-anchor="end">{name}</text>
<rect x="{LEFT}" y="{top}" width="{width}" height="15" fill="{colour}"/>
<text x="{figure}" y="{y}">{rate:.0} calls/s</text>"#
            )
            .unwrap();
        }
    }
    let height = y + LINE;
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="680" height="{height}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
{marks}</svg>
"#
    )
}
