use mdmp::prelude::*;

fn read_inside(comm: &Comm, halo: &mut [f64; 4]) {
    comm.region(|r| {
        r.recv(halo, 1, 0);
        println!("{}", halo[0]);
    });
}

fn outlives_its_buffer(comm: &Comm) {
    comm.region(|r| {
        let mut halo = [0.0; 4];
        r.recv(&mut halo, 1, 0);
    });
}

fn main() {}
