//! Plans Carina pull requests and applies them on merge.
