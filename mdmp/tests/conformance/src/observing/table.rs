//! Reads the profile's table back.

use crate::harness::Outcome;

pub struct Table {
    /// The first holds the headings.
    rows: Vec<Vec<String>>,
}

impl Table {
    /// The job must have printed exactly one.
    pub fn only(Outcome { output, .. }: &Outcome, ranks: usize) -> Self {
        let parts: Vec<_> = output.split("mdmp: profile of ").collect();
        assert_eq!(parts.len(), 2, "{output}");
        assert!(parts[1].starts_with(&format!("{ranks} ranks")), "{output}");
        let cells = |line: &str| {
            let cells = line.split("  ").map(str::trim);
            let cells = cells.filter(|cell| !cell.is_empty());
            cells.map(str::to_owned).collect::<Vec<_>>()
        };
        let rows = parts[1].lines().map(cells).filter(|row| row.len() == 11);
        Self {
            rows: rows.collect(),
        }
    }

    /// `what` must have exactly one row.
    pub fn cell(&self, what: &str, heading: &str) -> &str {
        let column = self.rows[0].iter().position(|it| it == heading).unwrap();
        let is_named = |row: &&Vec<String>| {
            row[10].split(" at mdmp/tests/conformance/src/").next() == Some(what)
        };
        let rows: Vec<_> = self.rows.iter().filter(is_named).collect();
        assert_eq!(rows.len(), 1, "{what} in {:#?}", self.rows);
        &rows[0][column]
    }

    /// The calls, and the bytes sent and received.
    pub fn counts(&self, what: &str) -> [usize; 3] {
        ["calls", "sent", "received"].map(|heading| match self.cell(what, heading) {
            "-" => 0,
            cell => cell.trim_end_matches(" B").parse().unwrap(),
        })
    }
}
