//! Turns a run's records into `results.md` and `chart.svg`.

use std::path::Path;

use crate::chart;
use crate::record::{Outcome, Record};

pub fn write(record: &Path, folder: &Path) -> Result<(), String> {
    let name = record.display();
    let text =
        std::fs::read_to_string(record).map_err(|why| format!("cannot read {name}: {why}"))?;
    let parse = |(line, number)| {
        Record::parse(line).ok_or_else(|| format!("line {number} of {name} is no result"))
    };
    let records: Vec<_> = (text.lines().zip(1..).map(parse)).collect::<Result<_, _>>()?;
    let save = |name: &str, text: &str| {
        let path = folder.join(name);
        std::fs::write(&path, text)
            .map_err(|why| format!("cannot write {}: {why}", path.display()))?;
        println!("Wrote {}", path.display());
        Ok::<_, String>(())
    };

    let verdicts = records.iter().filter_map(|record| match record.result {
        Outcome::Figure(_, Some((_, met))) => Some(met),
        _ => None,
    });
    let (met, all) = (
        verdicts.clone().filter(|&met| met).count(),
        verdicts.count(),
    );
    let mut page =
        "# Benchmark results\n\nEach figure is a median, with its quartiles.\n".to_owned();
    if all > 0 {
        println!("\n{met} of {all} targets are met.");
        page += &format!("{met} of {all} targets are met.\n");
    }
    if let Some(chart) = chart::draw(&records) {
        save("chart.svg", &chart.to_string())?;
        page += "\n![The applications' times](chart.svg)\n";
    }
    for section in records.chunk_by(|a, b| a.place == b.place) {
        page += &table(section);
    }
    save("results.md", &page)
}

fn table(records: &[Record]) -> String {
    let mut table = format!(
        "\n## {}\n\n| Case | Figure | Target |\n|---|---|---|\n",
        as_text(&records[0].place)
    );
    for Record { case, result, .. } in records {
        if let Outcome::Figure(figure, target) = result {
            let target = match target {
                Some((target, true)) => format!("{}: met", as_text(target)),
                Some((target, false)) => format!("{}: **missed**", as_text(target)),
                None => String::new(),
            };
            table += &format!("| {} | {} | {target} |\n", as_text(case), as_text(figure));
        }
    }
    table
}

/// Keeps Markdown from reading it as markup.
fn as_text(text: &str) -> String {
    let escape = |letter| "\\`*_[]<>|&~$".contains(letter).then_some('\\');
    let letters = text.chars();
    (letters.flat_map(|letter| escape(letter).into_iter().chain([letter]))).collect()
}
