//! Collectives beside the MPI library's own.

use std::ffi::{c_char, c_int, c_void};

use mdmp::persistent::Persistent;
use mdmp::prelude::*;
use mdmp::{CollectiveEngine, Hints};
use mpi::collective::SystemOperation;
use mpi::ffi;
use mpi::request::scope;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{AsRaw, Communicator, CommunicatorCollectives, Root};

use crate::harness::{Bench, Job, Setting, Times, digest};

/// rsmpi has no persistent collectives, so this baseline calls the library itself.
struct LibrarySum {
    request: ffi::MPI_Request,
    /// The input and the output, which MPI holds pointers to.
    cells: *mut [f64; 2],
}

impl LibrarySum {
    fn new(world: &SimpleCommunicator) -> Self {
        type Init = unsafe extern "C" fn(
            *const f64,
            *mut f64,
            c_int,
            ffi::MPI_Datatype,
            ffi::MPI_Op,
            ffi::MPI_Comm,
            ffi::MPI_Info,
            *mut ffi::MPI_Request,
        ) -> c_int;
        unsafe extern "C" {
            fn dlsym(library: *mut c_void, symbol: *const c_char) -> Option<Init>;
        }
        let cells = Box::into_raw(Box::new([0.0; 2]));
        // SAFETY: both names have this signature, and the cells live until the request is freed.
        unsafe {
            let names = [c"MPI_Allreduce_init", c"MPIX_Allreduce_init"].into_iter();
            let mut found = names.filter_map(|name| dlsym(std::ptr::null_mut(), name.as_ptr()));
            let init = found
                .next()
                .expect("the library has persistent collectives");
            let (input, mut request) = (cells.cast::<f64>(), ffi::RSMPI_REQUEST_NULL);
            let (double, sum, info) = (ffi::RSMPI_DOUBLE, ffi::RSMPI_SUM, ffi::RSMPI_INFO_NULL);
            init(
                input,
                input.add(1),
                1,
                double,
                sum,
                world.as_raw(),
                info,
                &raw mut request,
            );
            Self { request, cells }
        }
    }

    fn sum(&mut self, part: f64) -> f64 {
        // SAFETY: the cells are touched only while the request is inactive.
        unsafe {
            (*self.cells)[0] = part;
            ffi::MPI_Start(&raw mut self.request);
            ffi::MPI_Wait(&raw mut self.request, ffi::RSMPI_STATUS_IGNORE);
            (*self.cells)[1]
        }
    }
}

impl Drop for LibrarySum {
    fn drop(&mut self) {
        // SAFETY: the request is inactive, and the cells came from a box.
        unsafe {
            ffi::MPI_Request_free(&raw mut self.request);
            drop(Box::from_raw(self.cells));
        }
    }
}

struct Small {
    value: f64,
    library: LibrarySum,
    auto: Persistent<f64>,
    native: Persistent<f64>,
}

/// Each sum feeds the next, as in a solver.
fn iterate(value: &mut f64, steps: usize, mut sum: impl FnMut(f64) -> f64) {
    for _ in 0..steps {
        *value = 0.5 * sum(*value) + 1.0;
    }
}

fn sum_by_directive(comm: &Comm, part: f64) -> f64 {
    let mut total = 0.0;
    allreduce!(comm, &part, &mut total, op = Sum);
    total
}

fn sum_by_request(request: &mut Persistent<f64>, part: f64) -> f64 {
    request.input_mut()[0] = part;
    request.start().wait()[0]
}

fn native(comm: &Comm) -> Comm {
    let native = comm.duplicate();
    native.set_hints(&Hints::new().engine(CollectiveEngine::Native));
    native
}

/// Prints both figures, against a target that either of them may meet.
fn ratio_or_excess(times: &Times, name: &str, baseline: &str, at_most: f64) {
    let ratio = times.paired([name, baseline], |[ours, theirs]| ours / theirs)[1];
    let excess = times.paired([name, baseline], |[ours, theirs]| (ours - theirs) * 1e9)[1];
    times.verdict(
        &format!("{name} / {baseline} = {ratio:.3}, or {excess:+.0} ns"),
        Some((
            format!("at most {at_most} or +100 ns"),
            ratio <= at_most || excess <= 100.0,
        )),
    );
}

pub fn small(bench: &Bench) {
    let (comm, world) = (bench.comm, bench.world());
    let (native, steps) = (
        native(comm),
        if bench.setting == Setting::Tcp {
            200
        } else {
            4000
        },
    );
    let request = |comm: &Comm| {
        comm.allreduce_init(1, Sum, &Hints::new())
            .expect("one element")
    };
    let blocking = |part: f64| {
        let mut total = 0.0;
        world.all_reduce_into(&part, &mut total, SystemOperation::sum());
        total
    };
    let nonblocking = |part: f64| {
        let mut total = 0.0;
        scope(|scope| {
            let request =
                world.immediate_all_reduce_into(scope, &part, &mut total, SystemOperation::sum());
            request.wait_without_status();
        });
        total
    };
    let times = bench.compare(
        &mut Small {
            value: 0.0,
            library: LibrarySum::new(world),
            auto: request(comm),
            native: request(&native),
        },
        &Job {
            title: "Sum of one f64".to_owned(),
            steps,
            repeats: 41,
            seconds: 0.0,
            reset: &|it| it.value = comm.rank() as f64,
            answer: &|it| it.value.to_bits(),
            variants: &[
                ("MPI_Allreduce", &|it| {
                    iterate(&mut it.value, steps, blocking)
                }),
                ("MPI_Iallreduce", &|it| {
                    iterate(&mut it.value, steps, nonblocking)
                }),
                ("MPI_Allreduce_init", &|it| {
                    iterate(&mut it.value, steps, |part| it.library.sum(part))
                }),
                ("allreduce!", &|it| {
                    iterate(&mut it.value, steps, |part| sum_by_directive(comm, part))
                }),
                ("allreduce_init", &|it| {
                    iterate(&mut it.value, steps, |part| {
                        sum_by_request(&mut it.auto, part)
                    })
                }),
                ("allreduce!, native", &|it| {
                    iterate(&mut it.value, steps, |part| sum_by_directive(&native, part))
                }),
                ("allreduce_init, native", &|it| {
                    iterate(&mut it.value, steps, |part| {
                        sum_by_request(&mut it.native, part)
                    })
                }),
            ],
            partial: &[],
        },
    );
    times.ratio("allreduce!", "MPI_Iallreduce", Some(0.85));
    ratio_or_excess(&times, "allreduce!", "MPI_Allreduce", 1.25);
    ratio_or_excess(&times, "allreduce_init", "MPI_Allreduce_init", 1.1);
    times.ratio("allreduce!, native", "allreduce!", None);
    times.ratio("allreduce_init, native", "allreduce_init", None);
}

/// A name, the blocking MPI call, and the directive. Each takes an input and an output as long.
type Large = (
    &'static str,
    fn(&SimpleCommunicator, &[f64], &mut [f64]),
    fn(&Comm, &[f64], &mut [f64]),
);

const LARGE: [Large; 4] = [
    (
        "allreduce",
        |world, input, output| world.all_reduce_into(input, output, SystemOperation::sum()),
        |comm, input, output| allreduce!(comm, input, output, op = Sum),
    ),
    (
        "bcast",
        |world, _, output| world.process_at_rank(0).broadcast_into(output),
        |comm, _, output| bcast!(comm, output, root = 0),
    ),
    (
        "allgather",
        |world, input, output| {
            world.all_gather_into(&input[..input.len() / world.size() as usize], output)
        },
        |comm, input, output| allgather!(comm, &input[..input.len() / comm.size()], output),
    ),
    (
        "alltoall",
        |world, input, output| world.all_to_all_into(input, output),
        |comm, input, output| alltoall!(comm, input, output),
    ),
];

pub fn large(bench: &Bench) {
    let (comm, world) = (bench.comm, bench.world());
    let native = native(comm);
    // A payload whose length is no power of two takes another path, so one such size is shown too.
    let sizes = [
        ("1 MiB", 1 << 20, Some(1.1)),
        ("1.2 MB", 1_200_000, None),
        ("32 MiB", 32 << 20, Some(1.1)),
    ];
    for (size, bytes, target) in sizes {
        let (steps, repeats) = if bytes < 1 << 22 { (10, 41) } else { (1, 21) };
        let input: Vec<_> = (comm.rank()..).take(bytes / 8).map(|i| i as f64).collect();
        for (name, library, directive) in LARGE {
            let times = bench.compare(
                &mut input.clone(),
                &Job {
                    title: format!("{name} with an output of {size}"),
                    steps,
                    repeats,
                    seconds: 0.0,
                    reset: &|output| output.copy_from_slice(&input),
                    answer: &|output| digest(output),
                    variants: &[
                        ("MPI", &|output| {
                            (0..steps).for_each(|_| library(world, &input, output))
                        }),
                        ("mdmp", &|output| {
                            (0..steps).for_each(|_| directive(comm, &input, output))
                        }),
                        ("mdmp, native", &|output| {
                            (0..steps).for_each(|_| directive(&native, &input, output))
                        }),
                    ],
                    partial: &[],
                },
            );
            times.ratio("mdmp", "MPI", target);
            times.ratio("mdmp, native", "mdmp", None);
        }
    }
}
