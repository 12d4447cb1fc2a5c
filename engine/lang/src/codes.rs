//! The kinds of mistake that loading finds.

use crate::Code;

pub const FILE: Code = Code("file");
pub const SYNTAX: Code = Code("syntax");
pub const LIMIT: Code = Code("limit");
/// A declaration or block where the language does not allow it.
pub const MISPLACED: Code = Code("misplaced");
pub const UNDEFINED: Code = Code("undefined");
pub const DUPLICATE: Code = Code("duplicate");
pub const UNUSED: Code = Code("unused");
pub const CYCLE: Code = Code("cycle");
pub const TYPE: Code = Code("type");
pub const CALL: Code = Code("call");
/// A value that is needed while loading, and comes later.
pub const NOT_KNOWN: Code = Code("not-known");
pub const NO_VALUE: Code = Code("no-value");
pub const INTERPOLATION: Code = Code("interpolation");
pub const FALLBACK: Code = Code("fallback");
/// Its fix gives today's spelling, and never changes a plan.
pub const OLDER_SPELLING: Code = Code("older-spelling");
pub const UNKNOWN_TYPE: Code = Code("unknown-type");
pub const UNKNOWN_ATTRIBUTE: Code = Code("unknown-attribute");
/// It may be newer than this release.
pub const UNKNOWN_REGION: Code = Code("unknown-region");
/// CloudFormation's `{{resolve:...}}`.
pub const DYNAMIC_REFERENCE: Code = Code("dynamic-reference");
pub const MISSING_ATTRIBUTE: Code = Code("missing-attribute");
pub const DEPRECATED: Code = Code("deprecated");
pub const READ_ONLY: Code = Code("read-only");
pub const INVALID_VALUE: Code = Code("invalid-value");
/// New code would not reach what runs it.
pub const STALE_CODE: Code = Code("stale-code");
pub const MODULE: Code = Code("module");
pub const REQUIREMENT: Code = Code("requirement");
pub const PROVIDER: Code = Code("provider");
pub const BACKEND: Code = Code("backend");
pub const UPSTREAM: Code = Code("upstream");
pub const DIRECTIVE: Code = Code("directive");
pub const WAIT: Code = Code("wait");
pub const STATE_BLOCK: Code = Code("state-block");
