//! Objects as text. Without the feature `serde`, only strings are objects.
//!
//! The format is RON, since it keeps every value whole. The binary formats either cannot read untagged enums and
//! flattened structs, or else turn `Some(None)` into `None` in silence.

/// What `object` can send.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent as an object",
    note = "it must implement `serde::Serialize`, and mdmp needs its feature `serde`"
)]
pub trait Encode {
    fn encode(&self, text: &mut String) -> Result<(), String>;
}

/// What `object` can receive.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be received as an object",
    note = "it must implement `serde::Deserialize` without borrowing, and mdmp needs its feature `serde`"
)]
pub trait Decode: Sized {
    fn decode(text: &str) -> Result<Self, String>;
}

#[cfg(feature = "serde")]
mod any {
    use super::{Decode, Encode};

    /// A value may nest about half as deep, which a thread's stack can take.
    const LEVELS: usize = 256;

    fn options() -> ron::Options {
        ron::Options::default().with_recursion_limit(LEVELS)
    }

    #[diagnostic::do_not_recommend]
    impl<T: serde::Serialize + ?Sized> Encode for T {
        fn encode(&self, text: &mut String) -> Result<(), String> {
            options()
                .to_writer(text, self)
                .map_err(|error| error.to_string())
        }
    }

    #[diagnostic::do_not_recommend]
    impl<T: serde::de::DeserializeOwned> Decode for T {
        fn decode(text: &str) -> Result<Self, String> {
            options()
                .from_str(text)
                .map_err(|error| error.code.to_string())
        }
    }
}

#[cfg(not(feature = "serde"))]
mod strings {
    use super::{Decode, Encode};

    impl Encode for str {
        fn encode(&self, text: &mut String) -> Result<(), String> {
            text.push_str(self);
            Ok(())
        }
    }

    impl Encode for String {
        fn encode(&self, text: &mut String) -> Result<(), String> {
            self.as_str().encode(text)
        }
    }

    impl<T: Encode + ?Sized> Encode for &T {
        fn encode(&self, text: &mut String) -> Result<(), String> {
            T::encode(self, text)
        }
    }

    impl Decode for String {
        fn decode(text: &str) -> Result<Self, String> {
            Ok(text.to_owned())
        }
    }
}
