//! The Cloud Control provider and the S3 backend.
