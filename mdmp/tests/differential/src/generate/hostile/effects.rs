//! Code that runs where the source shows no call: in operators, iterators and drops.

use super::LAST_ROW;
use crate::generate::{Generator, lines};
use crate::program::Node;

impl Generator {
    pub(in crate::generate) fn operator_that_talks(&mut self) -> Vec<Node> {
        let sends = self.one_in(2);
        let action = if sends {
            self.any(["let y = t << 0.25;", "let y = t[2];"])
        } else {
            "let y = t + 0.25;"
        };
        self.conversation(sends, "", &format!("{action}\nacc += bits(y);"))
    }

    pub(in crate::generate) fn iterator_that_talks(&mut self) -> Vec<Node> {
        let (sends, stream) = self.stream();
        let action = self.any([
            "for x in stream { y += x; }",
            "for x in &mut stream { y += x; }",
            "for (i, x) in stream.enumerate() { y += x + idle[i]; }",
            "for x in any_order(stream) { y += x; }",
            "while let Some(x) = stream.next() { y += x; }",
        ]);
        let start = format!("let mut stream = {stream};\nlet mut y = 0.0;");
        self.conversation(sends, &start, &format!("{action}\nacc += bits(y);"))
    }

    pub(in crate::generate) fn guard_that_talks(&mut self) -> Vec<Node> {
        let (sends, stream) = self.stream();
        let action = self.any([
            "drop(guard);",
            "{ let _last = guard; }",
            "guard = None;",
            "guard;",
            "if let Some(_last) = guard {}",
        ]);
        let start = format!("let mut guard = Some(Farewell({stream}));");
        self.conversation(sends, &start, action)
    }

    /// Whether a stream sends, and the expression that makes it.
    fn stream(&mut self) -> (bool, &'static str) {
        self.any([
            (true, "Stream::new(t, Some(0.25))"),
            (false, "Stream::new(t, None)"),
        ])
    }

    /// Two messages under one tag. `action` sends or receives the first, through the `Talker` `t`.
    fn conversation(&mut self, sends: bool, start: &str, action: &str) -> Vec<Node> {
        let (tag, talker) = if self.takes_parameter() {
            (99, "talker".to_owned())
        } else {
            let tag = self.own_tag();
            (tag, format!("Talker(comm, {tag})"))
        };
        let send = |at| lines(format!("send!(comm, &out[{at}], to = right, tag = {tag});"));
        let receive = |at| {
            lines(format!(
                "recv!(comm, &mut got[{at}], from = left, tag = {tag});"
            ))
        };
        let (before, after) = if sends {
            (Vec::new(), [send(0), receive(0), receive(1)].concat())
        } else {
            ([send(0), send(1)].concat(), receive(0))
        };
        let (start, work) = (lines(format!("let t = {talker};\n{start}")), self.work());
        self.staged([before, start, work, lines(action), after])
    }

    pub(in crate::generate) fn guard_that_logs(&mut self) -> Vec<Node> {
        let mut body = Vec::new();
        for id in 0..self.any([2, 3]) {
            let note = format!("log.note({id})");
            body.extend(match self.below(7) {
                0 => lines(format!("let _held = {note};")),
                1 => self.pass(&format!("&out[{note}.pass(1)]"), "&mut g[0]"),
                2 => self.pass("&out[1]", &format!("&mut g[{note}.pass(1)]")),
                3 => self.pass(&format!("{note}.pass(&out)"), LAST_ROW),
                4 => {
                    let inner = [
                        lines(format!("let _held = {note};")),
                        self.pass("&out", "&mut got"),
                    ];
                    vec![Node::block("", [inner.concat(), self.work()].concat())]
                }
                5 => {
                    // Every row's guard has the same number, so the order of the rows does not show.
                    let row = format!(
                        "let _held = {note};
                         for j in any_order(0..n) {{ acc += bits(g[i * n + j]) * log.open(); }}"
                    );
                    [
                        self.pass("&out[0]", "&mut g[n]"),
                        self.either_order("0..m", &row),
                    ]
                    .concat()
                }
                _ => {
                    let row = "let _held = log.note(i);\nacc += bits(g[i * n]);";
                    let sweep = Node::block("for i in 0..m", lines(row));
                    [self.pass("&out", LAST_ROW), vec![sweep]].concat()
                }
            });
            body.extend(lines(self.any(["", "acc += log.open();", "log.note(9);"])));
        }
        let (start, end) = (
            lines("let log = Log::default();"),
            lines("acc += log.digest();"),
        );
        self.staged([start, vec![Node::block("", body)], end])
    }

    /// A temporary in the header of a `for` lives until the loop ends.
    pub(in crate::generate) fn header_temporary(&mut self) -> Vec<Node> {
        let (start, len, is_held) = match self.below(3) {
            0 if self.is_themed => (
                "",
                "mutex.lock().unwrap().len()",
                "mutex.try_lock().is_err()",
            ),
            1 => (
                "let log = Log::default();",
                "log.note(0).pass(n)",
                "log.open() > 0",
            ),
            _ => (
                "let lock = RefCell::new(vec![0_u8; n]);",
                "lock.borrow().len()",
                "lock.try_borrow_mut().is_err()",
            ),
        };
        let body = format!("acc += bits(g[i]) * (1 + u64::from({is_held}));");
        let sweep = match self.below(5) {
            0 => {
                let head = format!("for (i, _) in out.iter().enumerate().take({len})");
                vec![Node::block(head, lines(body))]
            }
            1 => {
                let inner = self.either_order(&format!("0..{len}"), &body);
                vec![Node::block("for _ in any_order(0..2)", inner)]
            }
            2 => self.either_order(
                &format!("0..{len}"),
                &format!("for _ in any_order(0..2) {{ {body} }}"),
            ),
            _ => self.either_order(&format!("0..{len}"), &body),
        };
        let pair = match self.below(4) {
            0 => Vec::new(),
            1 => self.pass("&out[0]", "&mut g[1]"),
            _ => self.pass("&out", LAST_ROW),
        };
        self.staged([
            lines(start),
            pair,
            sweep,
            lines(format!("acc += u64::from({is_held});")),
        ])
    }
}
