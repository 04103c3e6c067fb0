use mdmp::prelude::*;

#[mdmp::distributed]
pub fn stopped(comm: &Comm, u: &mut [f64], order: &[usize], cell: &std::cell::RefCell<f64>) {
    let mut token = 0_u8;
    recv!(comm, &mut token, from = 1);
    log(comm);
    recv!(comm, &mut u[..4], from = 1);
    for &i in order {
        u[i] += 1.0;
    }
    recv!(comm, &mut *cell.borrow_mut(), from = 1);
    recv!(comm, &mut u[..4], from = 1);
    for i in 1..order.len() {
        u[i + 4] = u[i];
    }
}

fn log(_comm: &Comm) {}
