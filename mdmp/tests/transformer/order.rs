//! Arguments are evaluated once and where written, and messages keep their order.

use std::sync::Mutex;

use mdmp::prelude::*;

use crate::Ring;

struct Courier<'a>(&'a Comm, usize);

impl Courier<'_> {
    fn post(&self, value: usize) {
        send!(self.0, &value, to = self.1);
    }
}

fn idle(data: &[usize]) -> usize {
    std::hint::black_box(data.len())
}

same! {
    fn an_index_or_a_peer_changes_in_the_window(comm, ring) -> [usize; 4] {
        ring.post(comm, 2, 1);
        let (mut u, mut at, mut peer) = ([0; 4], 0, ring.left);
        recv!(comm, &mut u[at], from = peer);
        at += 2;
        recv!(comm, &mut u[at..=at], from = peer);
        (at, peer) = (1, 99);
        u[at] = peer;
        u
    }

    fn an_argument_has_a_side_effect(comm, ring) -> (Vec<char>, [usize; 3]) {
        ring.post(comm, 2, 1);
        let (mut u, mut log) = ([0; 3], Vec::new());
        let mut note = |what: char, value: usize| {
            log.push(what);
            value
        };
        recv!(comm, &mut u[note('i', 0)], tag = note('t', 0) as u32, from = note('p', ring.left));
        note('w', idle(&[]));
        recv!(comm, &mut u[note('j', 2)], from = note('q', ring.left));
        assert_eq!(log, ['t', 'p', 'i', 'w', 'q', 'j']);
        (log, u)
    }

    fn an_index_is_valid_only_after_a_check(comm, ring) -> usize {
        let (u, at) = (vec![7; 1], ring.rank);
        idle(&u);
        if at >= u.len() {
            return 0;
        }
        send!(comm, &u[at..=at], to = ring.rank - at);
        let mut back = 0;
        recv!(comm, &mut back, from = 0);
        back
    }

    fn a_method_sends_before_the_function_does(comm, ring) -> [usize; 4] {
        fn relay(courier: &Courier, comm: &Comm, second: &[usize], to: usize) {
            #[mdmp::distributed]
            fn annotated(courier: &Courier, comm: &Comm, second: &[usize], to: usize) {
                courier.post(3);
                send!(comm, second, to = to);
            }
            annotated(courier, comm, second, to);
        }
        let (courier, second) = (Courier(comm, ring.right), vec![2 + ring.rank; 1]);
        courier.post(1);
        send!(comm, &second, to = ring.right);
        relay(&courier, comm, &second, ring.right);
        let mut got = [0; 4];
        for i in 0..4 {
            recv!(comm, &mut got[i], from = ring.left);
        }
        assert_eq!(got, [1, 2 + ring.left, 3, 2 + ring.left]);
        got
    }

    fn a_received_buffer_is_sent_on(comm, ring) -> [usize; 6] {
        ring.post(comm, 1, 2);
        let mut u = [0; 6];
        recv!(comm, &mut u[..2], from = ring.left);
        idle(&[]);
        send!(comm, &u[1..3], to = ring.right);
        recv!(comm, &mut u[4..], from = ring.left);
        u
    }

    fn receives_overlap_in_one_slice(comm, ring) -> Vec<usize> {
        ring.post(comm, 8, 2);
        let mut u = vec![0; 8];
        recv!(comm, &mut u[..2], from = ring.left);
        recv!(comm, &mut u[1..3], from = ring.left);
        let second = u[2];
        for at in 3..6 {
            recv!(comm, &mut u[at + 1..at + 3], from = ring.left);
            recv!(comm, &mut u[at..at + 2], from = ring.left);
        }
        u.push(second);
        u
    }

    fn wildcards_report_at_the_wait(comm, ring) -> (usize, u32, Vec<usize>) {
        send!(comm, &[ring.rank, 1], to = ring.right, tag = 9);
        let (mut who, mut tag, mut got, mut stale) = (99, 0, Vec::new(), vec![vec![1]; 2]);
        recv!(comm, &mut got, from = Any, tag = Any, source = &mut who, got_tag = &mut tag, resize);
        for i in 0..2 {
            recv!(comm, &mut stale[i], from = None, resize);
        }
        let sender = who;
        got.push(stale[1].len());
        (sender, tag, got)
    }

    fn collectives_depend_on_each_other(comm, ring) -> (usize, Vec<usize>, usize) {
        let (mut sum, mut all, mut most, weight) = (0, vec![0; comm.size()], ring.rank, ring.left / 9 + 2);
        allreduce!(comm, &(ring.rank + 1), &mut sum, op = Sum);
        allreduce!(comm, &mut most, op = |a: usize, b: usize| a * weight + b);
        allgather!(comm, &sum, &mut all);
        sum += 1;
        bcast!(comm, &mut all[..1], root = 0);
        (sum, all, most)
    }
}

#[test]
fn ranks_take_turns_by_passing_a_token() {
    fn append(file: &Mutex<Vec<usize>>, rank: usize) {
        std::thread::sleep(std::time::Duration::from_millis(8 - 2 * rank as u64));
        file.lock().unwrap().push(rank);
    }
    #[mdmp::distributed]
    fn in_turn(comm: &Comm, file: &Mutex<Vec<usize>>, rank: usize) {
        let (mut token, next) = (0_u8, Some(rank + 1).filter(|&next| next < comm.size()));
        recv!(comm, &mut token, from = rank.checked_sub(1));
        append(file, rank);
        send!(comm, &1_u8, to = next);
    }
    let file = Mutex::new(Vec::new());
    mdmp::run_threads(4, |comm| in_turn(comm, &file, comm.rank()));
    assert_eq!(*file.lock().unwrap(), [0, 1, 2, 3]);
}

#[mdmp::test(ranks = [1])]
#[should_panic = "the check spoke first"]
#[mdmp::distributed]
fn a_start_that_would_panic_is_not_hoisted(comm: &Comm) {
    fn check(_: usize) {
        panic!("the check spoke first");
    }
    let (u, at, rank) = ([1, 2], std::hint::black_box(5), Ring::new(comm).rank);
    check(at);
    send!(comm, &u[at], to = 0, tag = 1);
    send!(comm, &u, to = rank - 1, tag = 2);
    send!(comm, &u, to = at, tag = 3);
}

#[test]
fn the_order_of_iterations_does_not_depend_on_when_a_message_arrives() {
    fn slowly(value: usize) -> usize {
        std::thread::sleep(std::time::Duration::from_millis(10));
        value
    }
    #[mdmp::distributed]
    fn two_loops(comm: &Comm, cells: &[usize]) -> Vec<usize> {
        let (mut u, mut order, mut sum) = (vec![1usize; 8], Vec::new(), 0);
        recv!(comm, &mut u[4..5], from = 0);
        for i in any_order(0..cells.len()) {
            sum += slowly(u[cells[i]]);
        }
        for i in any_order(0..8) {
            sum += u[i];
            order.push(i);
        }
        order.push(sum);
        order
    }
    let run = |delay| {
        mdmp::run_threads(2, move |comm| {
            if comm.rank() == 1 {
                return two_loops(comm, &[0, 1, 6, 7]);
            }
            std::thread::sleep(std::time::Duration::from_millis(delay));
            send!(comm, &[5usize], to = 1);
            Vec::new()
        })
    };
    assert_eq!(run(0), run(200));
}
