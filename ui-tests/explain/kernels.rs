use mdmp::prelude::*;

type Rows = [Vec<f64>];

#[mdmp::distributed]
pub fn columns(comm: &Comm, u: &mut Rows, v: &mut Rows, n: usize) {
    for i in 1..=n {
        recv!(comm, &mut u[i][0], from = 1);
    }
    for i in any_order(1..=n) {
        for j in any_order(1..=n) {
            v[i][j] = u[i][j - 1];
        }
    }
}

#[mdmp::distributed]
pub fn inner_loop_in_order(comm: &Comm, u: &mut Rows, v: &mut Rows, n: usize) {
    for i in 1..=n {
        recv!(comm, &mut u[i][0], from = 1);
    }
    for i in any_order(1..=n) {
        for j in 1..=n {
            v[i][j] = u[i][j - 1];
        }
    }
}

#[mdmp::distributed]
pub fn unpacked(comm: &Comm, u: &mut [f64], v: &mut [f64], inbox: &mut [f64], n: usize) {
    recv!(comm, inbox, from = 1);
    u[..n].copy_from_slice(inbox);
    for k in any_order(n..n * n) {
        v[k] = u[k - n];
    }
}

#[mdmp::distributed]
pub fn trailing(comm: &Comm, u: &[f64], v: &mut [f64], n: usize) {
    for k in any_order(n..n * n) {
        v[k] = u[k - n];
    }
    send!(comm, &v[n..2 * n], to = 1);
    recv!(comm, &mut v[..n], from = 1);
}

#[mdmp::distributed]
pub fn waited_already(comm: &Comm, u: &mut [f64], v: &mut [f64], n: usize) {
    recv!(comm, &mut u[..n], from = 1);
    wait!(comm);
    for k in any_order(n..n * n) {
        v[k] = u[k - n];
    }
}

#[mdmp::distributed]
pub fn leaves_early(comm: &Comm, u: &mut [f64], v: &mut [f64], n: usize) {
    recv!(comm, &mut u[..n], from = 1);
    for k in any_order(n..n * n) {
        if v[k] < 0.0 {
            break;
        }
        v[k] = u[k - n];
    }
}
