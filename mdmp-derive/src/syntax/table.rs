//! The shape of every directive. A new one is a row here and a wrapper in `mdmp`.

/// A named argument that takes a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    To,
    From,
    Tag,
    Source,
    GotTag,
    Op,
    Root,
    Counts,
    SendCounts,
    RecvCounts,
    GotCounts,
}

/// How a key's value reaches the runtime.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Passing {
    /// An argument of the call's constructor.
    Argument,
    /// A slice that a builder method copies at once.
    Copied,
    /// A `&mut` that a builder method keeps, and that the wait writes.
    Written,
}

impl Key {
    pub fn name(self) -> &'static str {
        match self {
            Self::To => "to",
            Self::From => "from",
            Self::Tag => "tag",
            Self::Source => "source",
            Self::GotTag => "got_tag",
            Self::Op => "op",
            Self::Root => "root",
            Self::Counts => "counts",
            Self::SendCounts => "send_counts",
            Self::RecvCounts => "recv_counts",
            Self::GotCounts => "got_counts",
        }
    }

    pub fn passing(self) -> Passing {
        match self {
            Self::To | Self::From | Self::Tag | Self::Op | Self::Root => Passing::Argument,
            Self::Counts | Self::SendCounts | Self::RecvCounts => Passing::Copied,
            Self::Source | Self::GotTag | Self::GotCounts => Passing::Written,
        }
    }

    pub fn is_required(self) -> bool {
        self.passing() == Passing::Argument && self != Self::Tag
    }
}

/// Directives that the attribute treats alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Send,
    Recv,
    Collective,
    Exchange,
    Barrier,
    Wait,
}

pub struct Form {
    pub name: &'static str,
    pub family: Family,
    /// How many buffers it may take.
    pub buffers: &'static [usize],
    /// The constructor's arguments come first, in its order.
    pub keys: &'static [Key],
    pub resizes: bool,
    /// The arguments of a typical use, for error messages.
    pub usage: &'static str,
}

impl Form {
    /// Whether it is a put or a get. Those move like a send and a receive, but match no message and
    /// never start early.
    pub fn is_one_sided(&self) -> bool {
        matches!(self.name, "put" | "get")
    }

    /// Whether it takes the flag `object`.
    pub fn takes_objects(&self) -> bool {
        matches!(
            self.name,
            "send" | "recv" | "bcast" | "gather" | "allgather" | "scatter"
        )
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        FORMS.iter().find(|form| form.name == name)
    }
}

macro_rules! forms {
    ($($name:ident: $family:ident, $buffers:expr, [$($key:ident),*], $resizes:expr, $usage:expr;)*) => {
        const FORMS: &[Form] = &[$(Form {
            name: stringify!($name),
            family: Family::$family,
            buffers: &$buffers,
            keys: &[$(Key::$key),*],
            resizes: $resizes,
            usage: $usage,
        }),*];
    };
}

forms! {
    send: Send, [1], [To, Tag], false, "comm, &buf, to = peer";
    recv: Recv, [1], [From, Tag, Source, GotTag], true, "comm, &mut buf, from = peer";
    put: Send, [1], [To], false, "heap, &buf, to = handle";
    get: Recv, [1], [From], false, "heap, &mut buf, from = handle";
    bcast: Collective, [1], [Root], true, "comm, &mut buf, root = 0";
    reduce: Collective, [1, 2], [Op, Root], false, "comm, &part, &mut total, op = Sum, root = 0";
    allreduce: Collective, [1, 2], [Op], false, "comm, &part, &mut total, op = Sum";
    scan: Collective, [1, 2], [Op], false, "comm, &part, &mut prefix, op = Sum";
    exscan: Collective, [1, 2], [Op], false, "comm, &part, &mut prefix, op = Sum";
    reduce_scatter: Collective, [2], [Op, Counts], false, "comm, &all, &mut part, op = Sum";
    gather: Collective, [2], [Root, Counts, GotCounts], true, "comm, &part, &mut all, root = 0";
    allgather: Collective, [1, 2], [Counts, GotCounts], true, "comm, &part, &mut all";
    scatter: Collective, [2], [Root, Counts], true, "comm, &all, &mut part, root = 0";
    alltoall: Collective, [1, 2], [SendCounts, RecvCounts, GotCounts], true, "comm, &out, &mut inbox";
    exchange: Exchange, [1, 2], [], false, "plan, &src, &mut dst";
    barrier: Barrier, [0], [], false, "comm";
    wait: Wait, [0], [], false, "comm";
}
