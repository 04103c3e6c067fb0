//! Measures what the attribute adds to `cargo check`. Run it on an idle machine:
//! `cargo run -p mdmp-ui-tests --example compile_cost`.

use std::fmt::Write;
use std::time::Instant;

use mdmp_ui_tests::Project;

const ROUNDS: usize = 3;

/// Four kinds of function that a solver has.
const FUNCTIONS: [&str; 4] = [
    "(comm: &Comm, u: &mut Vec<f64>, v: &mut Vec<f64>, rows: usize, n: usize) -> f64 {
        let up = comm.rank().checked_sub(1);
        let down = Some(comm.rank() + 1).filter(|&r| r < comm.size());
        for _ in 0..1000 {
            send!(comm, &u[n..2 * n], to = up);
            send!(comm, &u[rows * n..(rows + 1) * n], to = down);
            recv!(comm, &mut u[..n], from = up);
            recv!(comm, &mut u[(rows + 1) * n..], from = down);
            for i in any_order(1..=rows) {
                for j in 1..n - 1 {
                    let k = i * n + j;
                    v[k] = 0.25 * (u[k - 1] + u[k + 1] + u[k - n] + u[k + n]);
                }
            }
            std::mem::swap(u, v);
        }
        let mut heat: f64 = u[n..(rows + 1) * n].iter().sum();
        allreduce!(comm, &mut heat, op = Sum);
        heat
    }",
    "(comm: &Comm, out: &[f64], halo: &mut [f64], field: &mut [f64], peer: usize) {
        send!(comm, out, to = peer);
        recv!(comm, halo, from = peer);
        for x in field.iter_mut() { *x = x.sqrt(); }
        field[0] += halo.iter().sum::<f64>();
    }",
    "(comm: &Comm, r: &[f64], w: &[f64], q: &mut [f64]) -> f64 {
        let mut dot: f64 = r.iter().zip(w).map(|(a, b)| a * b).sum();
        allreduce!(comm, &mut dot, op = Sum);
        for i in 1..q.len() - 1 { q[i] = 2.0 * w[i] - w[i - 1] - w[i + 1]; }
        dot.sqrt()
    }",
    "(comm: &Comm, out: &[Vec<f64>], inbox: &mut [Vec<f64>], peers: &[usize], x: &mut [f64]) {
        for (d, peer) in peers.iter().enumerate() {
            send!(comm, &out[d], to = peer);
            recv!(comm, &mut inbox[d], from = peer);
        }
        x.iter_mut().for_each(|x| *x *= 0.5);
        x[0] = inbox.iter().map(|face| face[0]).sum();
    }",
];

fn many(kinds: &[&str]) -> String {
    let function = |(i, kind)| format!("ATTRIBUTE pub fn f{i}{kind}\n");
    kinds
        .iter()
        .cycle()
        .take(200)
        .enumerate()
        .map(function)
        .collect()
}

fn long(directives: usize) -> String {
    let mut body = String::new();
    for i in 0..directives / 2 {
        let _ = write!(
            body,
            "let mut a{i} = vec![0.0; n]; send!(comm, &u[{i}..n], to = 1);
             recv!(comm, &mut a{i}, from = 1); v.fill(1.0); v[0] = a{i}[0];\n"
        );
    }
    format!("ATTRIBUTE pub fn f(comm: &Comm, u: &[f64], v: &mut [f64], n: usize) {{ {body} }}")
}

fn deep(blocks: usize) -> String {
    let open = |i| format!("recv!(comm, &mut u[{i}], from = 1); if n > {i} {{ v.fill(1.0);\n");
    let body = (0..blocks).map(open).collect::<String>() + &"}".repeat(blocks);
    format!("ATTRIBUTE pub fn f(comm: &Comm, u: &mut [f64], v: &mut [f64], n: usize) {{ {body} }}")
}

/// A long function as codes have them: values of unknown types, calls, branches, loops and messages.
fn mixed(lines: usize) -> String {
    let part = |i: usize| {
        let last = i.saturating_sub(1);
        format!(
            "let scale{i} = s.weight(n) * dt;
             let mut part{i} = s.make(scale{last} + scale{i});
             send!(comm, &u[n..2 * n], to = peer, tag = {i});
             recv!(comm, &mut u[..n], from = peer, tag = {i});
             if s.is_due({i}) {{ s.absorb(&mut part{i}, &part{last}); }}
             for k in any_order(n..v.len()) {{ v[k] = u[k - n] + scale{i} * u[k]; }}
             let mut total{i} = part{i}.iter().sum::<f64>();
             allreduce!(comm, &mut total{i}, op = Sum);
             s.absorb(&mut part{i}, v);
             u.swap_with_slice(v); dt = total{i};\n"
        )
    };
    let body: String = (1..=lines / 10).map(part).collect();
    format!(
        "pub trait S {{
             fn weight(&self, n: usize) -> f64; fn make(&mut self, x: f64) -> Vec<f64>;
             fn is_due(&self, step: usize) -> bool; fn absorb(&mut self, a: &mut [f64], b: &[f64]);
         }}
         ATTRIBUTE pub fn f(comm: &Comm, s: &mut dyn S, u: &mut [f64], v: &mut [f64], n: usize, peer: usize) -> f64 {{
             let (scale0, part0, mut dt) = (0.0, s.make(0.0), 1.0); {body} dt
         }}"
    )
}

/// Each value may borrow from all before it.
fn chained(lets: usize) -> String {
    let link = |i: usize| format!("let a{} = a{i}.next(&a{});\n", i + 1, i.saturating_sub(1));
    let body: String = (0..lets).map(link).collect();
    format!(
        "pub struct A; impl A {{ fn next(&self, _: &A) -> A {{ A }} }}
         ATTRIBUTE pub fn f(comm: &Comm, a0: A, u: &mut [f64]) -> A {{ recv!(comm, u, from = 1); {body} a{lets} }}"
    )
}

/// Ordinary code, which sets problems up.
const ORDINARY: &[&str] = &[
    include_str!("../../examples/cg/matrix.rs"),
    include_str!("../../examples/lbm/vortex.rs"),
];

/// The multigrid example, which is little but kernels that call an exchange.
const KERNELS: &[&str] = &[
    include_str!("../../examples/mg/border.rs"),
    include_str!("../../examples/mg/charges.rs"),
    include_str!("../../examples/mg/cycle.rs"),
    include_str!("../../examples/mg/grid.rs"),
    include_str!("../../examples/mg/kernels.rs"),
];

/// Copies of some files, each as one module.
fn modules(files: &[&str], copies: usize) -> String {
    let is_item = |line: &&str| {
        !["//!", "use ", "#[mdmp::"]
            .iter()
            .any(|it| line.starts_with(it))
    };
    let items: Vec<_> = files
        .iter()
        .flat_map(|it| it.lines())
        .filter(is_item)
        .collect();
    let items = items.join("\n");
    let imports = "use std::{f64::consts::TAU, ops::Range}; use mdmp::{Managed, grid::{Halo, Layout}, prelude::*};";
    (0..copies)
        .map(|i| format!("ATTRIBUTE pub mod m{i} {{ {imports}\n{items}\n}}\n"))
        .collect()
}

fn source(items: &str, attribute: &str) -> String {
    format!(
        "use mdmp::prelude::*;\n{}",
        items.replace("ATTRIBUTE", attribute)
    )
}

/// The shortest time of a check, in seconds, for the plain form and the annotated one.
fn times(project: &Project, items: &str, arguments: &[&str]) -> ([f64; 2], usize) {
    let (mut best, mut size) = ([f64::MAX; 2], 0);
    for _ in 0..ROUNDS {
        for (best, attribute) in best.iter_mut().zip(["", "#[mdmp::distributed]"]) {
            project.write(&source(items, attribute));
            let start = Instant::now();
            let printed = project.cargo(arguments, "0");
            assert!(printed.is_ok, "{}", printed.err);
            *best = best.min(start.elapsed().as_secs_f64());
            size = printed.out.split_whitespace().map(str::len).sum();
        }
    }
    (best, size)
}

fn main() {
    let project = Project::new("cost", 2024, "mdmp");
    println!("cargo check of 200 functions");
    for (name, kinds) in [
        ("four kinds", &FUNCTIONS[..]),
        ("stencils only", &FUNCTIONS[..1]),
    ] {
        let ([plain, annotated], _) = times(&project, &many(kinds), &["check"]);
        println!(
            "  {name:<16} {plain:.2} s plain, {annotated:.2} s annotated: {:.2}x",
            annotated / plain
        );
    }
    println!("cargo check of 20 modules");
    for (name, files) in [("ordinary code", ORDINARY), ("kernels", KERNELS)] {
        let ([plain, annotated], _) = times(&project, &modules(files, 20), &["check"]);
        println!("  {name:<16} {plain:.2} s plain, {annotated:.2} s annotated");
    }
    println!("cargo check of one function");
    let mixed = [500, 1000, 2000].map(|count| (format!("{count} mixed lines"), mixed(count)));
    let chained = [1000, 2000].map(|count| (format!("{count} chained lets"), chained(count)));
    for (name, item) in mixed.iter().chain(&chained) {
        let ([plain, annotated], _) = times(&project, item, &["check"]);
        println!("  {name:<18} {plain:.2} s plain, {annotated:.2} s annotated");
    }
    println!("expansion of one function");
    let long = [250, 500, 1000].map(|count| (format!("{count} directives"), long(count)));
    let deep = [12, 25, 50].map(|count| (format!("{count} nested blocks"), deep(count)));
    for (name, item) in long.iter().chain(&deep) {
        let expand = ["rustc", "--profile=check", "--", "-Zunpretty=expanded"];
        let ([plain, annotated], size) = times(&project, item, &expand);
        println!(
            "  {name:<16} {plain:.2} s plain, {annotated:.2} s annotated, {} kB",
            size / 1000
        );
    }
}
