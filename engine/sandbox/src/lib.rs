//! A simulated Cloud Control, driven by the resource schemas.
