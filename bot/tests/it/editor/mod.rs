//! `fmt` and `lsp`.

mod completion;
mod desk;
mod diagnostics;
mod fmt;
mod navigation;
