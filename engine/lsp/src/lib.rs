//! The language server. Its diagnostics are `validate`'s own. Everything else is read from the trees and
//! the schemas, so that it works while a file is half typed. It has no way to reach a cloud.

mod completion;
mod definition;
mod diagnostics;
mod document;
mod hover;
mod scope;
mod server;
mod workspace;

pub use server::{Error, serve};
