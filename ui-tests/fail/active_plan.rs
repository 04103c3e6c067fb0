use mdmp::prelude::*;

fn outlives_its_buffers(comm: &Comm) -> mdmp::Result<f64> {
    let active = {
        let mut sum = comm.allreduce_init::<f64>(1, Sum, &mdmp::Hints::new())?;
        sum.start()
    };
    Ok(active.wait()[0])
}

fn main() {}
