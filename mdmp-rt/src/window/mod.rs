//! What generated code needs between a start and its wait.
/// Tells `#[distributed]` that a loop's iterations may run in any order. It returns its argument.
///
/// The attribute then runs last the iterations that need a message, so that the others hide its
/// journey. The order never depends on timing, so runs repeat exactly. A loop that can exit early
/// keeps its order.
///
/// ```
/// # use mdmp_rt::__private::any_order;
/// let mut squares = [0; 4];
/// for i in any_order(0..4) {
///     squares[i] = i * i;
/// }
/// assert_eq!(squares, [0, 1, 4, 9]);
/// ```
#[inline]
pub fn any_order<R: IntoIterator>(range: R) -> R {
    range
}
