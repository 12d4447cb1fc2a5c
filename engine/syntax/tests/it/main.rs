mod errors;
mod formatting;
mod properties;
mod shapes;
mod strings;
