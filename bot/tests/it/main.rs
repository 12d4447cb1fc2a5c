//! The built binary, as its users meet it.

mod stack;
