//! State, planning and applying.
