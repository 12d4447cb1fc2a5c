//! Evaluates a directory of .crn files into a checked resource graph.
