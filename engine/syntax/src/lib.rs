//! Parses .crn text into a lossless tree.
