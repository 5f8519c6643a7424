//! Makes docs/console.svg from the real console, by playing the demo in a pseudo-terminal.

use std::{fmt::Write, fs, process::Command, thread::sleep, time::Duration};

use anyhow::Result;
use vt100::{Cell, Color};

use crate::{
    cargo,
    pty::{Pty, Screen},
    root, run, target_dir,
};

const COLUMNS: u16 = 112;
const ROWS: u16 = 37;
/// In pixels.
const CELL: (u16, u16) = (9, 18);
const MARGIN: u16 = 14;
const BACKGROUND: &str = "#14171c";
const FOREGROUND: &str = "#d9dee5";
const NAMED_COLOURS: [&str; 8] =
    [BACKGROUND, "#f0666b", "#5fc27e", "#e0b252", "#5ca8f0", "#c38cf0", "#55c2c8", FOREGROUND];
/// Long enough for the sparklines to have a shape.
const WARM_UP: Duration = Duration::from_secs(75);

pub fn make() -> Result<()> {
    run(cargo().args(["build", "--workspace", "--bin", "switchboard"]))?;
    let mut demo = Command::new(target_dir().join("debug/switchboard"));
    let mut console = Pty::spawn(demo.arg("demo"), COLUMNS, ROWS)?;
    console.wait_for(&["live"])?;
    eprintln!("Letting the demo run for {} seconds.", WARM_UP.as_secs());
    sleep(WARM_UP);

    // CRM is slow, and Accounting is off.
    console.press("4gjsko1")?;
    console.wait_for(&["Accounting is switched off", "failed"])?;
    let screen = console.wait("a countdown, and a repeat that was applied once", |screen| {
        let text = screen.contents();
        (text.contains("✗✗·") && text.contains("applied once")).then(|| screen.clone())
    })?;
    console.press("q")?;
    console.ended()?;

    Ok(fs::write(root().join("docs/console.svg"), svg(&screen)?)?)
}

fn svg(screen: &Screen) -> Result<String> {
    let (width, height) = (COLUMNS * CELL.0 + 2 * MARGIN, ROWS * CELL.1 + 2 * MARGIN);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' width='{width}' height='{height}' \
         font-family='ui-monospace,Menlo,Consolas,DejaVu Sans Mono,monospace' font-size='14.5'>\n\
         <title>The Switchboard console during the demo</title>\n\
         <rect width='{width}' height='{height}' rx='10' fill='{BACKGROUND}'/>\n"
    );
    for row in 0..ROWS {
        let y = MARGIN + row * CELL.1;
        let cells: Vec<_> = (0..COLUMNS)
            .filter_map(|column| Some((MARGIN + column * CELL.0, screen.cell(row, column)?)))
            .collect();
        for run in cells
            .chunk_by(|a, b| a.1.bgcolor() == b.1.bgcolor())
            .filter(|run| run[0].1.bgcolor() != Color::Default)
        {
            let (x, width, fill) = (run[0].0, run.len() as u16 * CELL.0, colour(run[0].1.bgcolor()));
            writeln!(svg, "<rect x='{x}' y='{y}' width='{width}' height='{}' fill='{fill}'/>", CELL.1)?;
        }
        let style = |cell: &Cell| (cell.fgcolor(), cell.bold(), shape(cell).is_some());
        for run in cells.chunk_by(|a, b| style(a.1) == style(b.1)) {
            draw_run(&mut svg, run, y)?;
        }
    }
    Ok(svg + "</svg>\n")
}

/// Each letter gets its own place, so that the grid holds in any font.
fn draw_run(svg: &mut String, run: &[(u16, &Cell)], y: u16) -> std::fmt::Result {
    let (first, paint) = (run[0].1, colour(run[0].1.fgcolor()));
    if shape(first).is_some() {
        let path: String =
            run.iter().filter_map(|(x, cell)| Some(format!("M{x} {y}{}", shape(cell)?))).collect();
        return writeln!(svg, "<path d='{path}' fill='{paint}'/>");
    }
    let letters = || run.iter().filter(|(_, cell)| !cell.contents().trim().is_empty());
    let text: String =
        letters().map(|(_, cell)| cell.contents().replace('&', "&amp;").replace('<', "&lt;")).collect();
    if text.is_empty() {
        return Ok(());
    }
    let places: Vec<_> = letters().map(|(x, _)| x.to_string()).collect();
    let weight = if first.bold() { " font-weight='bold'" } else { "" };
    writeln!(svg, "<text x='{}' y='{}' fill='{paint}'{weight}>{text}</text>", places.join(" "), y + 14)
}

/// Lines and bars as outlines from the cell's corner, because a font's own would leave gaps.
fn shape(cell: &Cell) -> Option<String> {
    let sign = cell.contents().chars().next()?;
    let block =
        |x: u16, y: u16, width: u16, height: u16| format!("m{x} {y}h{width}v{height}h-{width}zm-{x} -{y}");
    let arms = [
        ("╮╯┐┘┤┬┴┼", block(0, 9, 5, 1)),
        ("╭╰┌└├┬┴┼", block(4, 9, 5, 1)),
        ("╰╯└┘├┤┴┼", block(4, 0, 1, 10)),
        ("╭╮┌┐├┤┬┼", block(4, 9, 1, 9)),
        ("─", block(0, 9, 9, 1)),
        ("│", block(4, 0, 1, 18)),
        ("━", block(0, 7, 9, 5)),
        ("╸", block(0, 7, 5, 5)),
    ];
    if let '▁'..='█' = sign {
        let height = 2 * (sign as u16 - '▁' as u16 + 1);
        return Some(block(0, 17 - height, 8, height));
    }
    arms.into_iter()
        .filter(|(signs, _)| signs.contains(sign))
        .map(|(_, arm)| arm)
        .reduce(|all, arm| all + &arm)
}

fn colour(colour: Color) -> String {
    let level = |step: u8| if step == 0 { 0 } else { 55 + 40 * step };
    let [red, green, blue] = match colour {
        Color::Default => return FOREGROUND.to_owned(),
        Color::Idx(index @ ..16) => return NAMED_COLOURS[usize::from(index % 8)].to_owned(),
        Color::Idx(index @ 16..232) => [(index - 16) / 36, (index - 16) / 6 % 6, (index - 16) % 6].map(level),
        Color::Idx(grey) => [8 + 10 * (grey - 232); 3],
        Color::Rgb(red, green, blue) => [red, green, blue],
    };
    format!("#{red:02x}{green:02x}{blue:02x}")
}
