//! Resource types, derived from CloudFormation schemas.
//!
//! A [`Catalog`] hands out [`ResourceType`]s. Everything public here speaks the user's language:
//! snake_case fields, tags as a map, enums as API values. Only the conversions to and from Cloud
//! Control's JSON know AWS's spellings.

mod adoption;
mod advice;
mod arns;
mod aws;
mod bundle;
mod cache;
mod catalog;
mod data;
mod duplicates;
mod empty_values;
mod enums;
mod facts;
mod identifiers;
mod kinds;
mod listing;
mod lower;
mod names;
pub mod object;
mod origins;
mod outline;
mod parts;
mod patch;
mod paths;
mod pattern;
mod ranges;
mod read_back;
mod regions;
mod resource;
mod scalar;
mod search;
mod shape;
mod source;
mod wire;

pub use advice::advice;
pub(crate) use arns::ArnTemplate;
pub use arns::{OmittedArn, Whereabouts};
pub use aws::{BucketSetting, DataSource, IdentifierError, Translation};
pub use bundle::{BundleFiles, build_bundle, bundle_origin};
pub use cache::SchemaCache;
pub use catalog::{Catalog, Lookup};
pub use data::{Attributes, Data, deserialize_attributes};
pub use enums::{EnumMiss, EnumShape, EnumValue, Openness, Resolved, Written};
pub use facts::{Condition, Duplicate, Hazard, InlineElement, InlineList, Origin, Remaking, Stakes, Switch};
pub use identifiers::{Handle, HandleKind, is_arn_of_elsewhere};
pub use kinds::{Fit, StringKind};
pub use listing::{ListInputs, Listing};
pub use names::{ProviderKind, TypeName, TypeNameError, nearest, singular, snake};
pub use outline::{outline, rules_of, type_of};
pub use patch::PatchOperation;
pub use paths::{PathCursor, PathPattern, PathSet, PathStep};
pub use pattern::Pattern;
pub use ranges::{AddressRange, Cidr};
pub use read_back::{ReadBack, same_in_policy};
pub use regions::{DEFAULT_REGION, REGIONS, UnlistedRegion, partition_of, region_enum, unlisted_region, url_suffix_of};
pub use resource::{Handler, Handlers, ReadInputs, ResourceType, Unserved};
pub use scalar::{Bounds, FloatShape, Format, IntShape, StringShape, Violation};
pub use search::{Search, SearchObstacle};
pub use shape::{Additions, DocumentShape, Field, FieldSpelling, ListShape, MapShape, Shape, Struct, StructId};
pub use source::Source;
pub use wire::remove_covered;
