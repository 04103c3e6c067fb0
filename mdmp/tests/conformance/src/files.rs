//! NumPy's and VTK's files. `files.py` writes and reads their other side with those libraries themselves.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use fastrand::Rng;
use mdmp::grid::Layout;
use mdmp::prelude::*;
use mdmp::{Element, io};
use nalgebra::Matrix2x3;
use ndarray::{Array3, ShapeBuilder};
use num_complex::Complex;

use crate::elements::Species;
use crate::harness::{Case, case};

const SHAPE: [usize; 3] = [5, 4, 3];

pub fn cases() -> Vec<Case> {
    vec![
        case!(any_layout_reads_what_any_other_wrote),
        case!(a_field_takes_several_rounds).on(2..=3),
        case!(numpy_and_vtk_read_what_is_written).on(3..=3),
        case!(what_numpy_writes_is_read).on(2..=2),
        case!(a_link_is_followed_even_to_a_new_file).on(2..=2),
        case!(a_failed_write_keeps_the_old_file).on(2..=2),
    ]
}

/// Runs `body` with an empty folder, whose name is one that MPI-IO could take amiss.
fn in_a_folder(comm: &Comm, body: impl FnOnce(&Path)) {
    let folder = (comm.rank() == 0).then(|| {
        tempfile::Builder::new()
            .prefix("12:30 é")
            .tempdir()
            .unwrap()
    });
    let mut path = folder
        .as_ref()
        .map_or(PathBuf::new(), |it| it.path().to_owned());
    bcast!(comm, &mut path, root = 0, object);
    body(&path);
    barrier!(comm);
}

fn python(comm: &Comm, task: &str, folder: &Path) {
    if comm.rank() == 0 {
        let program = std::env::var("MDMP_TEST_PYTHON").unwrap_or_else(|_| "python3".to_owned());
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/files.py");
        let status = Command::new(program)
            .args([script, task])
            .current_dir(folder)
            .env_remove("LD_PRELOAD")
            .status();
        assert!(
            status.unwrap().success(),
            "{script} needs numpy and vtk, which scripts/test installs"
        );
    }
    barrier!(comm);
}

fn number([i, j, k]: [isize; 3]) -> f64 {
    (1_000_000 * i + 1000 * j + k) as f64
}

fn filled<T: Copy>(grid: &Layout<3>, outside: T, of: impl Fn(f64) -> T) -> Vec<T> {
    let mut field = vec![outside; grid.len()];
    grid.indices()
        .for_each(|at| field[grid.offset(at)] = of(number(at)));
    field
}

fn random_layout(comm: &Comm, shape: [usize; 3], random: &mut Rng) -> Layout<3> {
    let (mut order, mut parts) = ([0, 1, 2], [1; 3]);
    random.shuffle(&mut order);
    parts[random.usize(..3)] = comm.size();
    let builder = Layout::builder(comm, shape)
        .order(order)
        .halo([(); 3].map(|()| random.usize(..2)));
    if random.bool() {
        builder.parts(parts)
    } else {
        builder
    }
    .build()
    .unwrap()
}

fn round_trip(comm: &Comm, shape: [usize; 3], random: &mut Rng, path: &Path) {
    let [from, to] = [(); 2].map(|()| random_layout(comm, shape, random));
    from.write_npy(path, &filled(&from, -1.0, |it| it)).unwrap();
    let [x, y, z] = shape.map(usize::cast_signed);
    let cells = (0..x * y * z).flat_map(|n| number([n / z / y, n / z % y, n % z]).to_ne_bytes());
    assert!(comm.rank() > 0 || fs::read(path).unwrap().ends_with(&Vec::from_iter(cells)));
    let mut field = vec![-2.0; to.len()];
    to.read_npy(path, &mut field).unwrap();
    assert!(field == filled(&to, -2.0, |it| it));
}

fn any_layout_reads_what_any_other_wrote(comm: &Comm) {
    let mut random = Rng::with_seed(1);
    in_a_folder(comm, |folder| {
        for _ in 0..12 {
            let shape = [(); 3].map(|()| random.usize(1..7));
            round_trip(comm, shape, &mut random, &folder.join("u.npy"));
        }
    });
}

fn a_field_takes_several_rounds(comm: &Comm) {
    in_a_folder(comm, |folder| {
        round_trip(
            comm,
            [2, 730, 729],
            &mut Rng::with_seed(comm.size() as u64),
            &folder.join("u.npy"),
        )
    });
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Particle {
    alive: bool,
    at: [f64; 2],
    r#type: Species,
    größe: (char, Complex<f32>),
}

fn particle(n: usize) -> Particle {
    let (x, r#type) = (n as f64, [Species::Electron, Species::Alpha][n % 2]);
    Particle {
        alive: n.is_multiple_of(3),
        at: [x, -x],
        r#type,
        größe: ('é', Complex::new(1.0, n as f32)),
    }
}

fn matrix(x: f64) -> Matrix2x3<f64> {
    Matrix2x3::from_fn(|row, column| x + (3 * row + column) as f64 / 8.0)
}

fn numpy_and_vtk_read_what_is_written(comm: &Comm) {
    let grid = Layout::builder(comm, SHAPE)
        .halo([1; 3])
        .order([1, 2, 0])
        .build()
        .unwrap();
    let (u, flow) = (
        filled(&grid, 0.0, |it| it),
        filled(&grid, [0.0; 3], |it| [it as f32, 1.0, 2.0]),
    );
    in_a_folder(comm, |folder| {
        grid.write_npy(folder.join("u.npy"), &u).unwrap();
        grid.write_npy(folder.join("view.npy"), &grid.view_with_halo(&u))
            .unwrap();
        grid.write_npy(
            folder.join("matrix.npy"),
            &filled(&grid, matrix(0.0), matrix),
        )
        .unwrap();
        let part = Vec::from_iter([0..4, 4..4, 4..7][comm.rank()].clone().map(particle));
        io::write_npy(comm, folder.join("particles.npy"), &part).unwrap();
        io::write_npy::<u8>(comm, folder.join("empty.npy"), &[]).unwrap();
        for step in 0..2 {
            let image = grid
                .vtk()
                .origin([1.0, 2.0, 3.0])
                .spacing([0.5, 0.25, 1e-9])
                .time(0.1 * f64::from(step));
            let image = image.field("<u> & \"é\"", &u).field("flow", &flow);
            image
                .write(folder.join(format!("step_{step}.vti")))
                .unwrap();
        }
        python(comm, "check", folder);
    });
}

fn what_numpy_writes_is_read(comm: &Comm) {
    let grid = Layout::builder(comm, SHAPE)
        .halo([1, 0, 1])
        .build()
        .unwrap();
    in_a_folder(comm, |folder| {
        python(comm, "write", folder);
        for form in ["1", "2", "3"]
            .map(|version| ["Cl", "Cb", "Fl", "Fb"].map(|it| version.to_owned() + it))
            .as_flattened()
        {
            let (mut u, mut matrices) = (vec![-1.0; grid.len()], vec![matrix(-1.0); grid.len()]);
            grid.read_npy(folder.join(format!("u{form}.npy")), &mut u)
                .unwrap();
            grid.read_npy(folder.join(format!("matrix{form}.npy")), &mut matrices)
                .unwrap();
            assert!(
                u == filled(&grid, -1.0, |it| it)
                    && matrices == filled(&grid, matrix(-1.0), matrix),
                "{form}"
            );
        }
        let mut columns = Array3::from_elem(
            grid.view_with_halo(&vec![(); grid.len()]).raw_dim().f(),
            -1.0,
        );
        grid.read_npy(folder.join("u1Cl.npy"), &mut columns)
            .unwrap();
        assert_eq!(columns, grid.view_with_halo(&filled(&grid, -1.0, |it| it)));

        let own = Vec::from_iter([0..4, 4..7][comm.rank()].clone().map(particle));
        assert_eq!(
            io::read_npy_evenly::<Particle>(comm, folder.join("particles.npy")).unwrap(),
            own
        );
        let mut rows = vec![[0_i32; 2]; 1 + comm.rank()];
        io::read_npy(comm, folder.join("rows.npy"), &mut rows).unwrap();
        assert_eq!(rows, [&[[0, 1]][..], &[[2, 3], [4, 5]]][comm.rank()]);

        for (name, cause) in [
            ("missing.npy", "No such file"),
            ("", "not a regular file"),
            ("single.npy", "it holds '<f4', but f64 is '<f8'"),
            ("pickled.npy", "it holds '|O'"),
            (
                "turned.npy",
                "the shape [3, 4, 5], where [5, 4, 3] is needed",
            ),
            ("short.npy", "cut short: it has 607 of its 608 bytes"),
            ("headless.npy", "header is cut short"),
            ("nothing.npy", "not a .npy file"),
            ("archive.npz", "a .npz archive"),
            ("damaged.npy", "header is damaged"),
            ("deep.npy", "nests too deeply"),
            ("vast.npy", "shape overflows"),
        ] {
            let mut u = vec![-1.0; grid.len()];
            assert_refused(comm, grid.read_npy(folder.join(name), &mut u), cause);
            assert!(u.iter().all(|&it| it == -1.0));
        }
        assert_refused(
            comm,
            io::read_npy_evenly::<Species>(comm, folder.join("stray.npy")).map(drop),
            "no valid",
        );
    });
}

#[track_caller]
fn assert_refused(comm: &Comm, outcome: mdmp::Result<()>, cause: &str) {
    let (error, mut all) = (outcome.unwrap_err().to_string(), Vec::new());
    allgather!(comm, &error, &mut all, object);
    assert!(
        error.contains(cause) && error.contains("files.rs:") && all.iter().all(|it| *it == error),
        "{all:?}"
    );
}

fn a_link_is_followed_even_to_a_new_file(comm: &Comm) {
    in_a_folder(comm, |folder| {
        let link = folder.join("link.npy");
        if comm.rank() == 0 {
            std::os::unix::fs::symlink("real.npy", &link).unwrap();
        }
        for value in [1_u8, 2] {
            io::write_npy(comm, &link, &[value]).unwrap();
            assert_eq!(
                io::read_npy_evenly::<u8>(comm, folder.join("real.npy")).unwrap(),
                [value]
            );
        }
        assert!(link.is_symlink());
    });
}

fn a_failed_write_keeps_the_old_file(comm: &Comm) {
    let grid = Layout::builder(comm, SHAPE).build().unwrap();
    let u = vec![1.0; grid.len()];
    in_a_folder(comm, |folder| {
        let path = folder.join("u.npy");
        grid.write_npy(&path, &u).unwrap();
        let old = fs::read(&path).unwrap();
        assert_refused(
            comm,
            grid.write_npy(&path, &u[comm.rank()..]),
            "the field of rank 1 has",
        );
        assert_refused(
            comm,
            grid.write_npy(folder.join(["u.npy", "v.npy"][comm.rank()]), &u),
            "disagree on the path",
        );
        assert_refused(
            comm,
            grid.write_npy(folder.join("no/u.npy"), &u),
            "No such file",
        );
        assert_refused(comm, grid.write_npy(folder, &u), "not a regular file");
        assert_refused(
            comm,
            io::write_npy(comm, &path, &[1_u128]),
            "cannot hold u128",
        );
        assert_refused(
            comm,
            grid.vtk().field("u", &u).field("u", &u).write(&path),
            "given twice",
        );
        assert_refused(
            comm,
            grid.vtk().time(comm.rank() as f64).write(&path),
            "disagree on the fields",
        );
        assert!(fs::read(&path).unwrap() == old && fs::read_dir(folder).unwrap().count() == 1);
    });
}
