//! Reads a trace back, as a viewer would.

use std::collections::HashMap;

use serde_json::Value;

use crate::harness::Outcome;

pub struct Timeline(Vec<Value>);

pub struct Arrow {
    pub ranks: (usize, usize),
    pub names: [String; 2],
    pub tag: Option<u64>,
    pub bytes: usize,
}

fn number(value: &Value) -> usize {
    value.as_u64().unwrap() as usize
}

fn time(event: &Value) -> f64 {
    event["ts"].as_f64().unwrap()
}

impl Timeline {
    pub fn read(outcome: &Outcome) -> Self {
        let text = std::fs::read_to_string(outcome.directory.path().join(super::FILE)).unwrap();
        assert!(!text.contains("</"));
        let Value::Array(events) =
            serde_json::from_str::<Value>(&text).unwrap()["traceEvents"].take()
        else {
            panic!("a trace holds a list of events");
        };
        Self(events)
    }

    fn of_phase(&self, phase: &str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |event| event["ph"] == phase)
    }

    pub fn count(&self, rank: usize, phase: &str) -> usize {
        let events = self.of_phase(phase);
        events.filter(|event| event["pid"] == rank).count()
    }

    /// The report with which this rank ended the job.
    pub fn failure(&self, rank: usize) -> &str {
        let is_failure = |event: &&Value| event["name"] == "failure" && event["pid"] == rank;
        let event = self.of_phase("i").find(is_failure).expect("a failure");
        event["args"]["report"].as_str().unwrap()
    }

    /// In the order of their sends on each rank. Every arrow and slice must have both its ends, in
    /// order, and the two ends of an arrow must describe the same message.
    pub fn whole_arrows(&self) -> Vec<Arrow> {
        let mut open = HashMap::new();
        for event in &self.0 {
            let slice = [&event["pid"], &event["tid"], &event["id2"]].map(Value::to_string);
            match event["ph"].as_str().unwrap() {
                "B" | "b" => assert_eq!(open.insert(slice, time(event)), None),
                "E" | "e" => assert!(open.remove(&slice).unwrap() < time(event)),
                _ => {}
            }
        }
        assert!(open.is_empty(), "{open:?}");

        let spot = |event: &Value| ["pid", "tid", "ts"].map(|field| event[field].to_string());
        let marks: HashMap<_, _> = self.of_phase("X").map(|it| (spot(it), it)).collect();
        let mut heads: HashMap<_, _> = (self.of_phase("f"))
            .map(|head| (head["id"].to_string(), marks[&spot(head)]))
            .collect();
        assert_eq!(2 * heads.len(), marks.len());
        let arrow = |tail| {
            let (send, id) = (marks[&spot(tail)], tail["id"].to_string());
            let receive = heads.remove(&id).expect("an arrow has a head");
            assert!(time(send) < time(receive), "{send} {receive}");
            for field in ["tag", "bytes"] {
                assert_eq!(send["args"][field], receive["args"][field]);
            }
            Arrow {
                ranks: (number(&send["pid"]), number(&receive["pid"])),
                names: [send, receive].map(|it| it["name"].as_str().unwrap().to_owned()),
                tag: send["args"]["tag"].as_u64(),
                bytes: number(&send["args"]["bytes"]),
            }
        };
        self.of_phase("s").map(arrow).collect()
    }
}
