//! Resource types, derived from CloudFormation schemas.
