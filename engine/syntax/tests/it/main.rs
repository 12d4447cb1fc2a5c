mod errors;
mod properties;
mod shapes;
mod strings;
