//! Point-to-point steps. Each rank picks its own way to write the same transfers.

use mdmp::persistent::start_all;
use mdmp::prelude::*;

use super::{Sample, Step};

#[derive(Clone, Copy)]
struct Route {
    to: usize,
    from: usize,
    tag: u32,
}

/// Messages round the ring: a few of any length, or a burst of small ones.
pub fn shifts<T: Sample>(step: &Step<'_>) {
    let (mut random, rank, size) = (step.shared(), step.comm.rank(), step.comm.size());
    let is_burst = random.u8(..4) == 0;
    let count = random.usize(1..if is_burst { 300 } else { 6 });
    let distances = [random.usize(..size), random.usize(..size)];
    // Steps that are under way at once have different depths, and so different tags.
    let first_tag = 4 * step.depth + random.choice([0, 1 << 20, u32::MAX - 15]).unwrap();
    let (mut routes, mut out, mut wanted) = (Vec::new(), Vec::new(), Vec::new());
    for nth in 0..count {
        let distance = distances[usize::from(random.u8(..4) == 0)];
        let (to, from) = ((rank + distance) % size, (rank + size - distance) % size);
        let tag = first_tag + random.u32(..4);
        let lengths = [(); 2].map(|()| match is_burst && random.u8(..50) > 0 {
            true => random.usize(..4),
            false => step.len(&mut random, 1),
        });
        let message = |rank: usize| step.values::<T>(rank * count + nth, lengths[rank % 2]);
        routes.push(Route { to, from, tag });
        out.push(message(rank));
        wanted.push(message(from));
    }
    let mut inbox: Vec<_> = wanted
        .iter()
        .map(|it| vec![T::default(); it.len()])
        .collect();
    let ways = [plain, in_a_region, borrowed, copied, resized, persistent];
    ways[step.own().usize(..ways.len())](step, &routes, &out, &mut inbox);
    std::iter::zip(inbox, wanted).for_each(|(got, wanted)| step.check(&got, &wanted));
}

fn plain<T: Sample>(step: &Step<'_>, routes: &[Route], out: &[Vec<T>], inbox: &mut [Vec<T>]) {
    for (route, out) in routes.iter().zip(out) {
        send!(step.comm, out, to = route.to, tag = route.tag);
    }
    step.meanwhile();
    for (route, inbox) in routes.iter().zip(inbox) {
        recv!(step.comm, inbox, from = route.from, tag = route.tag);
    }
}

fn in_a_region<T: Sample>(step: &Step<'_>, routes: &[Route], out: &[Vec<T>], inbox: &mut [Vec<T>]) {
    let mut random = step.own();
    step.comm.region(|r| {
        for (route, inbox) in routes.iter().zip(inbox) {
            match random.u8(..8) {
                0 => r.recv_resize(inbox, route.from, route.tag),
                _ => r.recv(inbox, route.from, route.tag),
            }
        }
        for (route, out) in routes.iter().zip(out) {
            r.send(out, route.to, route.tag);
        }
        r.commit();
        step.meanwhile();
    });
}

#[mdmp::distributed]
fn borrowed<T: Sample>(step: &Step<'_>, routes: &[Route], out: &[Vec<T>], inbox: &mut [Vec<T>]) {
    let comm = step.comm;
    for (route, out) in routes.iter().zip(out) {
        send!(comm, out, to = route.to, tag = route.tag);
    }
    for (route, inbox) in routes.iter().zip(inbox.iter_mut()) {
        recv!(comm, inbox, from = route.from, tag = route.tag);
    }
    step.meanwhile();
}

#[mdmp::distributed]
fn copied<T: Sample>(step: &Step<'_>, routes: &[Route], out: &[Vec<T>], inbox: &mut [Vec<T>]) {
    let comm = step.comm;
    for (route, out) in routes.iter().zip(out) {
        send!(comm, &out.clone(), to = route.to, tag = route.tag);
    }
    for (nth, &Route { from, tag, .. }) in routes.iter().enumerate() {
        recv!(comm, &mut inbox[nth], from = from, tag = tag);
    }
    step.meanwhile();
}

#[mdmp::distributed]
fn resized<T: Sample>(step: &Step<'_>, routes: &[Route], out: &[Vec<T>], inbox: &mut [Vec<T>]) {
    let comm = step.comm;
    inbox.fill(Vec::new());
    for (route, out) in routes.iter().zip(out) {
        send!(comm, out, to = route.to, tag = route.tag);
    }
    for (route, inbox) in routes.iter().zip(inbox.iter_mut()) {
        recv!(comm, inbox, from = route.from, tag = route.tag, resize);
    }
    step.meanwhile();
}

fn persistent<T: Sample>(step: &Step<'_>, routes: &[Route], out: &[Vec<T>], inbox: &mut [Vec<T>]) {
    let (comm, mut requests) = (step.comm, Vec::new());
    for (route, inbox) in routes.iter().zip(&*inbox) {
        requests.push(
            comm.recv_init::<T>(inbox.len(), route.from, route.tag)
                .unwrap(),
        );
    }
    for (route, out) in routes.iter().zip(out) {
        let mut send = comm.send_init(out.len(), route.to, route.tag).unwrap();
        send.input_mut().copy_from_slice(out);
        requests.push(send);
    }
    let mut active = start_all(&mut requests);
    step.meanwhile();
    active.wait_any();
    active.wait_all();
    for (inbox, request) in inbox.iter_mut().zip(&requests) {
        inbox.copy_from_slice(request.output());
    }
}

/// One rank takes two messages from each, in whatever order they come.
pub fn wildcards(step: &Step<'_>) {
    let (comm, root) = (
        step.comm.duplicate(),
        step.shared().usize(..step.comm.size()),
    );
    let message = |rank: usize, tag: u32| {
        let stream = 2 * rank + tag as usize;
        step.values::<u64>(stream, step.len(&mut step.choices_of(stream), 2))
    };
    for tag in 0..2 {
        send!(comm, &message(comm.rank(), tag), to = root, tag = tag);
    }
    step.meanwhile();
    if comm.rank() == root {
        let (mut next, mut got) = (vec![0; comm.size()], Vec::<u64>::new());
        for _ in 0..2 * comm.size() {
            let (mut source, mut tag) = (0, 0);
            let probed = comm.probe(Any, Any);
            recv!(
                comm,
                &mut got,
                from = Any,
                tag = Any,
                source = &mut source,
                got_tag = &mut tag,
                resize
            );
            let found = (source, tag, got.len());
            assert!(probed.is_none_or(|it| (it.source, it.tag, it.len) == found));
            assert_eq!(tag, next[source]);
            next[source] += 1;
            step.check(&got, &message(source, tag));
        }
    }
}

/// Rows of a ring, each added to its two neighbours.
pub fn stencil(step: &Step<'_>) {
    #[mdmp::distributed]
    fn sweep(comm: &Comm, u: &mut [u64], v: &mut [u64], rows: usize, n: usize, tag: u32) {
        let size = comm.size();
        let (up, down) = ((comm.rank() + size - 1) % size, (comm.rank() + 1) % size);
        send!(comm, &u[n..2 * n], to = up, tag = tag);
        send!(comm, &u[rows * n..(rows + 1) * n], to = down, tag = tag + 1);
        recv!(comm, &mut u[..n], from = up, tag = tag + 1);
        recv!(comm, &mut u[(rows + 1) * n..], from = down, tag = tag);
        for i in any_order(1..=rows) {
            for k in i * n..(i + 1) * n {
                v[k - n] = u[k - n] ^ u[k].wrapping_add(u[k + n]);
            }
        }
    }
    let mut random = step.shared();
    let (rows, n) = (random.usize(1..6), step.len(&mut random, 4));
    let all = rows * step.comm.size();
    let row = |i: usize| step.values::<u64>((all + step.comm.rank() * rows + i - 1) % all, n);
    let whole: Vec<_> = (0..rows + 2).flat_map(row).collect();
    let (mut u, mut v) = (whole.clone(), vec![0; rows * n]);
    u[..n].fill(0);
    u[(rows + 1) * n..].fill(0);
    sweep(step.comm, &mut u, &mut v, rows, n, 4 * step.depth);
    let cell = |k: usize| whole[k] ^ whole[k + n].wrapping_add(whole[k + 2 * n]);
    step.check(&v, &(0..rows * n).map(cell).collect::<Vec<_>>());
}
