//! All that the engine knows of the type of a message's elements.

/// FNV-1a over a name and the fingerprints of its parts: the same in every build.
pub const fn fingerprint(name: &str, parts: &[u32]) -> u32 {
    const PRIME: u32 = 0x0100_0193;
    let mut hash: u32 = 0x811c_9dc5;
    let mut i = 0;
    while i < name.len() {
        hash = (hash ^ name.as_bytes()[i] as u32).wrapping_mul(PRIME);
        i += 1;
    }
    i = 0;
    while i < parts.len() {
        hash = (hash.rotate_left(13) ^ parts[i]).wrapping_mul(PRIME);
        i += 1;
    }
    hash
}

/// A bit that no datatype's fingerprint has. It marks the runtime's own collectives, so that no
/// choice of types makes one of the program's match them.
pub(crate) const RESERVED: u32 = 1 << 31;

/// Says whether some bytes are all values of a type.
type Validate = fn(&[u8]) -> bool;

/// Describes a *scalar*: a number, a struct, or the innermost item of an array.
///
/// The *length* of a message is in bytes. Where the scalar has no size, it counts scalars instead.
pub struct Datatype {
    /// Stands for the name and the size. The two sides of a message must have the same.
    pub fingerprint: u32,
    /// In bytes.
    pub size: usize,
    /// For reports.
    pub name: fn() -> &'static str,
    /// Present where received bytes must be checked before they count as values.
    pub(crate) validate: Option<Validate>,
    /// The datatype of messages that only say how many of these there are.
    counted: Option<&'static Self>,
}

/// By address: a datatype may have copies, so this suits a cache but not a check.
impl PartialEq for Datatype {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Datatype {
    /// That of the engine's own messages.
    pub const BYTE: &Self = &Self::new(1, &Self::count_of(0, 1, || "u8"), None);

    /// A scalar of `size` bytes. `counted` is [`Self::count_of`] it.
    pub const fn new(size: usize, counted: &'static Self, validate: Option<Validate>) -> Self {
        Self {
            fingerprint: fingerprint("", &[counted.fingerprint]) & !RESERVED,
            size,
            name: counted.name,
            validate: if size > 0 { validate } else { None },
            counted: Some(counted),
        }
    }

    /// A datatype of no size, whose messages tell a number of some scalar.
    pub const fn count_of(identity: u32, size: usize, name: fn() -> &'static str) -> Self {
        Self {
            fingerprint: fingerprint("#", &[identity, size as u32]) & !RESERVED,
            size: 0,
            name,
            validate: None,
            counted: None,
        }
    }

    pub(crate) fn counted(&'static self) -> &'static Self {
        self.counted.unwrap_or(self)
    }

    /// Whether these bytes are values.
    #[inline]
    pub fn admits(&self, bytes: &[u8]) -> bool {
        self.validate.is_none_or(|is_valid| is_valid(bytes))
    }

    /// The number of scalars in a message of length `len`.
    pub fn count(&self, len: usize) -> usize {
        len / self.size.max(1)
    }

    /// The bytes that a message of length `len` occupies.
    #[inline]
    pub(crate) fn bytes(&self, len: usize) -> usize {
        if self.size == 0 { 0 } else { len }
    }
}
