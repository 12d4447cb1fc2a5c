//! Keeps secrets out of state, plans and messages.
//!
//! A value from `secret()` goes to AWS in clear, and AWS may give it back in a read or an error. So a read is marked
//! before it is used, what is marked is hashed before it is stored or shown, and messages are redacted.

mod hash;
mod mark;
mod redact;

pub use hash::digest_of;
pub(crate) use hash::{Digests, SecretHasher};
pub(crate) use mark::{Agreement, mark_answer, mark_secrets};
pub(crate) use redact::Redactor;
