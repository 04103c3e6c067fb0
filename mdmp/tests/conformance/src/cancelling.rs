//! Cancelling receives.

use mdmp::persistent::start_all;
use mdmp::prelude::*;

use crate::harness::{Case, LARGE, case, ring, values};

/// A power of two, whose receive MPI is given ahead of its message.
const PREPOSTED: usize = 1 << 15;

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_later_message_goes_to_a_later_receive),
        case!(the_receives_round_it_keep_their_order),
        case!(a_race_loses_no_message).on(2..=2),
        case!(a_server_stops_listening).on(2..=4),
    ]
}

fn a_later_message_goes_to_a_later_receive(comm: &Comm) {
    let (left, right) = ring(comm);
    for len in [0, 1, LARGE, PREPOSTED] {
        let mut request = comm.recv_init::<f64>(len, left, 1).unwrap();
        request.output_mut().fill(-1.0);
        let listening = request.start();
        barrier!(comm);
        assert_eq!(listening.cancel(), None);
        barrier!(comm);
        let mut got = vec![0.0; len];
        send!(comm, &values(comm.rank(), 0, len), to = right, tag = 1);
        recv!(comm, &mut got, from = left, tag = 1);
        assert!(got == values(left, 0, len) && request.output() == vec![-1.0; len]);
        assert_eq!(request.status(), None);
    }
}

fn the_receives_round_it_keep_their_order(comm: &Comm) {
    let (left, right) = ring(comm);
    for len in [1, LARGE, PREPOSTED] {
        let [mut a, mut b, mut c] = [(); 3].map(|()| comm.recv_init::<f64>(len, left, 0).unwrap());
        let (a, b, c) = (a.start(), b.start(), c.start());
        assert_eq!(b.cancel(), None);
        barrier!(comm);
        (0..2).for_each(|nth| send!(comm, &values(comm.rank(), nth, len), to = right));
        assert!(c.wait() == values(left, 1, len) && a.cancel() == Some(&values(left, 0, len)[..]));
    }
}

fn a_race_loses_no_message(comm: &Comm) {
    for len in [1, PREPOSTED] {
        let mut request = comm.recv_init::<f64>(len, 1, 0).unwrap();
        for round in 0..60 {
            let sent = values(1, round, len);
            if comm.rank() == 1 {
                recv!(comm, &mut (), from = 0);
                send!(comm, &sent, to = 0);
                continue;
            }
            let listening = request.start();
            send!(comm, &(), to = 1);
            let began = comm.wtime();
            while comm.wtime() < began + 1e-7 * (round * round) as f64 {}
            let early = listening.cancel().map(<[f64]>::to_vec);
            assert!(early.unwrap_or_else(|| request.start().wait().to_vec()) == sent);
        }
    }
}

fn a_server_stops_listening(comm: &Comm) {
    if comm.rank() == 1 {
        send!(comm, &7_u32, to = 0, tag = 1);
        send!(comm, &(), to = 0, tag = 9);
    } else if comm.rank() == 0 {
        let mut requests = [0, 1, 2].map(|tag| comm.recv_init::<u32>(1, Any, tag).unwrap());
        let listening = start_all(&mut requests);
        recv!(comm, &mut (), from = 1, tag = 9);
        let heard = listening.cancel_all();
        assert_eq!(
            Vec::from_iter(heard.iter().map(|it| (it.0, it.1.output()[0]))),
            [(1, 7)]
        );
    }
}
