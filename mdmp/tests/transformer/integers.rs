//! Indices whose arithmetic is not that of unbounded numbers.

use std::num::Wrapping;

use mdmp::prelude::*;

/// Makes a test of each loop, which reads the received `u[$cell]` through `u[$index]`.
macro_rules! reads {
    ($($name:ident: $cell:literal, for $i:ident in ($($range:tt)*) [$($index:tt)*];)*) => {
        same! {$(
            fn $name(comm, ring) -> [usize; 2] {
                let (mut u, mut sums) = (vec![0; 1000], [0; 2]);
                ring.post(comm, 2, 1);
                recv!(comm, &mut u[$cell], from = ring.left);
                for $i in $($range)* {
                    sums[0] += u[$($index)*];
                }
                recv!(comm, &mut u[$cell], from = ring.left);
                for $i in any_order($($range)*) {
                    sums[1] += u[$($index)*];
                }
                assert!(0 < sums[0] && sums[0] < sums[1], "a stale cell: {sums:?}");
                sums
            }
        )*}
    };
}

type Byte = u8;

const BACK: [i8; 2] = [-1, 0];

reads! {
    a_cast_truncates: 3, for i in (200..300_usize) [i as u8 as usize];
    a_cast_to_an_alias_truncates: 3, for i in (200..300_usize) [i as Byte as usize];
    a_cast_drops_the_sign: 254, for i in (-5..5_i8) [i as u8 as usize];
    a_cast_makes_a_sign: 2, for i in (100..140_usize) [(i as i8 as isize + 128) as usize];
    a_cast_extends_the_sign: 9, for i in (-3..3_i32) [(i as usize).wrapping_add(10)];
    a_table_is_cast_without_its_sign: 260, for i in (0..9_usize) [i + BACK[0] as u8 as usize];
    a_wide_number_is_truncated: 5, for i in (0..9_u64) [(i + (1 << 32)) as u32 as usize];
    a_sum_wraps: 4, for i in (100..200_u8) [i.wrapping_add(100) as usize];
    a_difference_wraps: 255, for i in (0..50_u8) [usize::from(i.wrapping_sub(1))];
    a_product_wraps: 44, for i in (50..110_u8) [i.wrapping_mul(3) as usize];
    an_operator_wraps: 4, for i in (100..200_u8) [(Wrapping(i) + Wrapping(100)).0 as usize];
    a_signed_sum_wraps: 255, for i in (0..50_u8) [i.wrapping_add_signed(-1) as usize];
    a_sum_saturates: 255, for i in (200..250_u8) [i.saturating_add(100) as usize];
    a_signed_difference_passes_zero: 7, for i in (0..9_i32) [(i.saturating_sub(5) + 10) as usize];
    a_shift_loses_bits: 0, for i in (100..140_u8) [(i << 1) as usize];
    a_complement_is_narrow: 250, for i in (0..20_u8) [!i as usize];
    a_remainder_is_negative: 7, for i in (-9..0_i32) [(i % 4 + 10) as usize];
    a_quotient_rounds_towards_zero: 10, for i in (-9..-2_i32) [(i / 4 + 10) as usize];
    a_float_keeps_its_fraction: 5, for i in (0..2_usize) [(i as f64 / 2.0 * 10.0) as usize];
    a_float_saturates: 0, for i in (1..9_usize) [(i as f64 - 20.0) as usize];
    a_range_ends_at_the_greatest_number: 255, for i in (0..=u8::MAX) [i as usize];
    a_range_spans_its_type: 255, for i in (i8::MIN..=i8::MAX) [(i as i32 + 128) as usize];
}
