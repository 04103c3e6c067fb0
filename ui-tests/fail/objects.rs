use mdmp::prelude::*;

fn main() {
    mdmp::run(|comm| {
        let (mut name, mut limit) = (String::new(), Some(1_u32));
        bcast!(comm, &mut name, root = 0);
        bcast!(comm, &mut limit, root = 0);
        bcast!(comm, &mut name, root = 0, resize, object);
    });
}
