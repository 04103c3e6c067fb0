//! Random index arithmetic, against the same arithmetic in Rust's own integer types.

use fastrand::Rng;

use super::{Ask, Footprint, Node, Op, Operand, Span};

/// The nodes before the arithmetic: three variables, a loop's position and its counter.
const START: [Op; 5] = [
    Op::Ask(0, Ask::Value, &[]),
    Op::Ask(1, Ask::Value, &[]),
    Op::Ask(2, Ask::Value, &[]),
    Op::Position(0),
    Op::Cast(3, 0),
];

fn random_ops(rng: &mut Rng) -> Vec<Op> {
    let mut ops = START.to_vec();
    for _ in 0..rng.usize(1..6) {
        // The position is a `usize`, whatever the type of the rest.
        let mut node = || {
            Some(rng.u16(..ops.len() as Node))
                .filter(|&it| it != 3)
                .unwrap_or(4)
        };
        let (a, b) = (node(), node());
        let kinds = [
            Op::Add,
            Op::Sub,
            Op::Mul,
            Op::Div,
            Op::Rem,
            Op::RemEuclid,
            Op::SaturatingSub,
            Op::Min,
            Op::Max,
        ];
        ops.push(kinds[rng.usize(..kinds.len())](a, b));
    }
    ops
}

macro_rules! check {
    ($($name:ident: $type:ty),*) => {$(
        #[test]
        fn $name() {
            // What a release build computes, unless it panics.
            let run = |ops: &[Op], variables: [$type; 3], counter: $type| {
                let mut values = [&variables[..], &[counter, counter]].concat();
                for &op in &ops[START.len()..] {
                    let at = |node: Node| values[usize::from(node)];
                    values.push(match op {
                        Op::Add(a, b) => at(a).wrapping_add(at(b)),
                        Op::Sub(a, b) => at(a).wrapping_sub(at(b)),
                        Op::Mul(a, b) => at(a).wrapping_mul(at(b)),
                        Op::Div(a, b) => at(a).checked_div(at(b))?,
                        Op::Rem(a, b) => at(a).checked_rem(at(b))?,
                        Op::RemEuclid(a, b) => at(a).checked_rem_euclid(at(b))?,
                        Op::SaturatingSub(a, b) => at(a).saturating_sub(at(b)),
                        Op::Min(a, b) => at(a).min(at(b)),
                        Op::Max(a, b) => at(a).max(at(b)),
                        _ => unreachable!(),
                    });
                }
                values.pop()
            };
            let (mut rng, mut known) = (Rng::with_seed(2), 0);
            for _ in 0..5000 {
                let ops = random_ops(&mut rng);
                let len = rng.u8(1..40);
                let mut variable = || match rng.u8(..4) {
                    0 => <$type>::MAX - <$type>::try_from(rng.u8(..3)).unwrap(),
                    _ => rng.i8(-5..30) as $type,
                };
                let variables = [<$type>::try_from(len).unwrap(), variable(), variable()];
                let operands = variables.each_ref().map(|it| Operand::of(it));
                let Some(span) = Footprint::new(&ops, Some(&operands)).bounds_of(ops.len() - 1) else {
                    continue;
                };
                known += 1;
                for value in (0..variables[0]).filter_map(|counter| run(&ops, variables, counter)) {
                    let is_inside = i64::try_from(i128::try_from(value).unwrap()).is_ok_and(|it| span.or(Span::of(it)) == span);
                    assert!(is_inside, "{value} is outside {span:?}: {ops:?} of {variables:?}");
                }
            }
            assert!(known > 2000, "only {known} had bounds");
        }
    )*};
}

check!(bounds_hold_in_u8: u8, bounds_hold_in_i16: i16, bounds_hold_in_u32: u32, bounds_hold_in_i64: i64, bounds_hold_in_usize: usize);
