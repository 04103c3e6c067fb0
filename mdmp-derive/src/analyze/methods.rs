//! What the standard library's and ndarray's method names promise.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// Returns a size, and reads no element.
    Length,
    /// Makes a number from numbers.
    Arithmetic,
    /// On a grid's layout it only reads, and returns numbers. On anything else it may do anything.
    Locates,
    /// Reads its receiver, and returns a copy.
    Copies,
    /// Reads its receiver, and returns something that borrows nothing.
    Summarises,
    /// Reads its receiver, and may return a borrow of it, at once.
    Lends,
    /// Returns at once, with a borrow of its receiver or a wrapper around it.
    Adapts,
    /// May write its receiver, and returns something that borrows nothing.
    Consumes,
    /// Orders every transfer.
    Fence,
    Unknown,
}

/// When a container's method that is named like a length may be the program's own, and read cells.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Doubt {
    UnlessArray,
    Always,
}

impl Doubt {
    pub fn about(name: &str) -> Option<Self> {
        match name {
            "nrows" | "ncols" | "dim" => Some(Self::UnlessArray),
            "rank" | "size" => Some(Self::Always),
            _ => None,
        }
    }
}

impl Method {
    pub fn named(name: &str) -> Self {
        match name {
            "len" | "is_empty" | "nrows" | "ncols" | "dim" | "rank" | "size" => Self::Length,
            "min"
            | "max"
            | "clamp"
            | "abs"
            | "abs_diff"
            | "signum"
            | "pow"
            | "powi"
            | "powf"
            | "sqrt"
            | "exp"
            | "ln"
            | "sin"
            | "cos"
            | "tanh"
            | "mul_add"
            | "recip"
            | "floor"
            | "ceil"
            | "round"
            | "div_ceil"
            | "rem_euclid"
            | "is_multiple_of"
            | "is_nan"
            | "is_finite"
            | "to_bits"
            | "checked_add"
            | "checked_sub"
            | "checked_mul"
            | "saturating_add"
            | "saturating_sub"
            | "wrapping_add"
            | "wrapping_sub"
            | "wrapping_mul"
            | "wrapping_add_signed"
            | "cast_signed"
            | "cast_unsigned" => Self::Arithmetic,
            "offset" | "strides" | "owned" => Self::Locates,
            "clone" | "to_vec" | "to_owned" => Self::Copies,
            "contains" | "to_string" | "dot" | "sum" | "product" => Self::Summarises,
            "iter" | "first" | "last" | "get" | "chunks" | "chunks_exact" | "windows"
            | "split_at" | "as_ref" | "is_some" | "is_none" | "is_ok" | "is_err" | "rows"
            | "columns" | "outer_iter" | "axis_iter" | "indexed_iter" | "par_iter"
            | "par_chunks" | "par_chunks_exact" => Self::Lends,
            "iter_mut"
            | "into_iter"
            | "chunks_mut"
            | "chunks_exact_mut"
            | "split_at_mut"
            | "outer_iter_mut"
            | "axis_iter_mut"
            | "rows_mut"
            | "columns_mut"
            | "par_iter_mut"
            | "par_chunks_mut"
            | "par_chunks_exact_mut"
            | "into_par_iter"
            | "get_mut"
            | "enumerate"
            | "zip"
            | "rev"
            | "skip"
            | "take"
            | "step_by"
            | "copied"
            | "cloned"
            | "flatten"
            | "filter"
            | "then_some"
            | "unwrap"
            | "unwrap_or"
            | "expect" => Self::Adapts,
            "count" | "any" | "all" | "position" | "for_each" | "fill" | "copy_from_slice"
            | "copy_within" | "assign" | "clear" => Self::Consumes,
            "wtime" | "as_mpi" | "abort" => Self::Fence,
            _ => Self::Unknown,
        }
    }

    /// Whether, on standard types, the method of this name is the standard one.
    pub fn is_standard(name: &str) -> bool {
        let others = [
            "map",
            "fold",
            "collect",
            "push",
            "extend",
            "extend_from_slice",
            "resize",
            "swap",
            "neighbor",
        ];
        match Self::named(name) {
            Self::Fence => false,
            Self::Unknown => others.contains(&name),
            // Slices often get one from a trait of the program's.
            _ => name != "dot" && !name.contains("par_"),
        }
    }

    /// Whether a method of this name takes nothing but counts, such as a length.
    pub fn takes_counts(name: &str) -> bool {
        let name = name.strip_prefix("par_").unwrap_or(name);
        let name = name.strip_suffix("_mut").unwrap_or(name);
        [
            "split_at",
            "chunks",
            "chunks_exact",
            "windows",
            "skip",
            "take",
            "step_by",
        ]
        .contains(&name)
    }

    /// Whether a vector's method of this name leaves the type of its elements to be inferred.
    pub fn is_about_capacity(name: &str) -> bool {
        [
            "reserve",
            "reserve_exact",
            "shrink_to_fit",
            "truncate",
            "clear",
        ]
        .contains(&name)
    }

    /// Whether it may take long, or reach a communicator.
    pub fn is_work(self) -> bool {
        !matches!(
            self,
            Self::Length | Self::Arithmetic | Self::Lends | Self::Adapts
        )
    }
}
